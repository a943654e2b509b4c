export module weft.gles.conv.inverted;

export import weft.gles.conv.choice;
export import weft.gles.conv.stages;

export namespace weft::gles::internal {

// Runs a pass that has all three stages of an inverted residual.
absl::Status RunInverted(Pass& pass, const InvertedWork& work, const InvertedTile& tile);

}  // namespace weft::gles::internal
