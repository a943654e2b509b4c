// Convolution on the CPU: pack a layer once, and run it on any number of inputs.
//
//   auto block = weft::Pack(weft::Separable{
//       .depthwise = {.weights = {taps}, .sliding = {.pads = weft::Pads::Same()}},
//       .pointwise = {.weights = {matrix}, .activation = weft::Activation::Relu6()}});
//   absl::Status status = block->Run(input, output);
//
// See docs/convolution.md.
module;

#include <memory>

export module weft.ops.conv.convolution;

export import weft.reference.spec.convolution;

export namespace weft {

// A layer or a block with its own copy of the weights, arranged for the instruction set that was
// active when it was packed. Several threads may run one at once.
class PackedConvolution {
 public:
  // `spec` is what Describe gave. Pack calls both.
  static absl::StatusOr<PackedConvolution> Create(const ConvolutionSpec& spec);

  PackedConvolution(PackedConvolution&&) noexcept;
  PackedConvolution& operator=(PackedConvolution&&) noexcept;
  ~PackedConvolution();

  // Gives output shapes and checks arguments, without running.
  inline const ConvolutionSignature& signature() const { return signature_; }

  // The views may have any strides, and either layout as long as they agree. The output must not
  // overlap the input. After a thread's first call this allocates nothing.
  absl::Status Run(const AnyView& input, const AnyView& output) const;

  // For a layer with Residual::kArgument. The residual may be the output itself.
  absl::Status Run(const AnyView& input, const AnyView& residual, const AnyView& output) const;

 private:
  struct Stages;

  PackedConvolution(const ConvolutionSignature& signature, std::unique_ptr<const Stages> stages);
  absl::Status RunWith(const AnyView& input, const AnyView* residual, const AnyView& output) const;

  ConvolutionSignature signature_;
  std::unique_ptr<const Stages> stages_;
};

// Checks a layer or a block and copies its weights, so the caller's may then be freed.
template <ConvolutionLayer L>
absl::StatusOr<PackedConvolution> Pack(const L& layer) {
  const absl::StatusOr<ConvolutionSpec> spec = Describe(layer);
  if (!spec.ok()) return spec.status();
  return PackedConvolution::Create(*spec);
}

}  // namespace weft
