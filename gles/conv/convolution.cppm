// Convolution on the GPU, with the layers and the results of the CPU's. See docs/convolution.md.
module;

#include <memory>
#include <utility>

#include "tensor/status_macros.h"

export module weft.gles.conv.convolution;

export import weft.gles.conv.tiles;
export import weft.gles.view;
export import weft.reference.spec.convolution;

export namespace weft::gles {

// A layer or a block whose weights are on the GPU. It can be moved but not copied.
class PackedConvolution {
 public:
  PackedConvolution();
  PackedConvolution(PackedConvolution&& other) noexcept;
  PackedConvolution& operator=(PackedConvolution&& other) noexcept;
  ~PackedConvolution();

  // What Pack does with a layer that has been described.
  static absl::StatusOr<PackedConvolution> Create(const ConvolutionSpec& spec,
                                                  const Context& context);

  // Gives output shapes and validates arguments, without running.
  inline const ConvolutionSignature& signature() const { return signature_; }

  // Submits the layer without waiting for it. The views have any strides and either layout, and the
  // output may not overlap the input. NHWC with channels in multiples of four is fastest.
  absl::Status Run(const AnyView& input, const AnyView& output) const;

  // The same for a layer with Residual::kArgument. The residual may be the output itself.
  absl::Status Run(const AnyView& input, const AnyView& residual, const AnyView& output) const;

  // Applies to later runs.
  inline void set_tiles(const ConvolutionTiles& tiles) { tiles_ = tiles; }

 private:
  struct Weights;

  absl::Status Submit(const AnyView& input, const AnyView* addend, const AnyView& output) const;

  ConvolutionSignature signature_;
  ConvolutionTiles tiles_;
  std::unique_ptr<const Weights> weights_;
};

}  // namespace weft::gles

export namespace weft {

// Checks a layer or a block and copies its weights to the GPU, once for any number of runs.
template <ConvolutionLayer L>
absl::StatusOr<gles::PackedConvolution> Pack(const L& layer, const gles::Context& context) {
  WEFT_ASSIGN_OR_RETURN(const ConvolutionSpec spec, Describe(layer));
  return gles::PackedConvolution::Create(spec, context);
}

}  // namespace weft
