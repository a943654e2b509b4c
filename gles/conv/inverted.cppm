export module weft.gles.conv.inverted;

export import weft.gles.conv.stages;
export import weft.gles.conv.tiles;

export namespace weft::gles::internal {

// Runs a pass that has all three stages of an inverted residual.
absl::Status RunInverted(Pass& pass, const InvertedTile& tile);

}  // namespace weft::gles::internal
