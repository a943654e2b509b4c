export module weft.gles.conv.depthwise;

export import weft.gles.conv.stages;
export import weft.gles.conv.tiles;

export namespace weft::gles::internal {

// Runs a depthwise stage by itself.
absl::Status RunDepthwise(Pass& pass, const ConvolutionTiles& tiles);

}  // namespace weft::gles::internal
