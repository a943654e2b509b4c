export module weft.gles.conv.dense;

export import weft.gles.conv.stages;
export import weft.gles.conv.tiles;

export namespace weft::gles::internal {

// Runs a stage that mixes channels, together with the depthwise stage that feeds it, if any.
absl::Status RunDense(Pass& pass, const ConvolutionTiles& tiles);

}  // namespace weft::gles::internal
