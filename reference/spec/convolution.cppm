// Every layer and block in one checked form, from which each back end packs its own weights.
module;

#include <cstdint>
#include <vector>

export module weft.reference.spec.convolution;

export import weft.reference.spec.rescale;
export import weft.reference.spec.signature;

export namespace weft {

// The most weights that one layer may have.
inline constexpr int64_t kMaxWeights = 1 << 28;

// The arithmetic of an 8-bit stage. For output channel o:
//
//   sum = bias[o] + the sum of (input - input_zero) * weight, over the taps inside the input
//   sum += Rescaler::Of(residual_scales[o])(residual - residual_zero), if there is a residual
//   output = clamp(Rescaler::Of(scales[o])(sum) + output_zero, min, max)
//   output = table[output & 255], if there is a table
struct IntegerStage {
  std::vector<int16_t> weights;  // Less their zero point, so within [-255, 255].
  std::vector<int32_t> bias;
  std::vector<float> scales;
  std::vector<float> residual_scales;
  std::vector<int32_t> bounds;  // No input takes a channel's |sum| past this.
  std::vector<uint8_t> table;   // The bytes of 256 outputs, or none.
  int32_t input_zero = 0;
  int32_t residual_zero = 0;
  int32_t output_zero = 0;
  int32_t min = 0;
  int32_t max = 0;
};

// One layer. It has either `weights` and `bias`, or `integer`.
struct ConvolutionStage {
  bool depthwise = false;
  // Whether it has the signature's kernel and sliding. The others work pixel by pixel.
  bool slides = false;
  XY kernel = 1;
  int64_t input_channels = 0;
  int64_t output_channels = 0;
  std::vector<float> weights = {};
  std::vector<float> bias = {};
  Activation activation = {};
  IntegerStage integer = {};

  // How many input channels each output channel sees.
  constexpr int64_t depth() const { return depthwise ? 1 : input_channels; }
  // Of a depthwise stage: how many output channels come from each input channel.
  constexpr int64_t multiplier() const { return output_channels / input_channels; }

  // Where a weight is, in `weights` or `integer.weights`. `input` is below depth().
  constexpr int64_t WeightIndex(int64_t row, int64_t column, int64_t input, int64_t output) const {
    return ((row * kernel.x + column) * depth() + input) * output_channels + output;
  }
};

// One to three stages, of which at most one slides. Only the last takes the residual.
struct ConvolutionSpec {
  ConvolutionSignature signature;
  std::vector<ConvolutionStage> stages;
};

// Checks a layer and copies its weights. An 8-bit layer whose sums could pass 32 bits is refused.
absl::StatusOr<ConvolutionSpec> Describe(const Depthwise& layer);
absl::StatusOr<ConvolutionSpec> Describe(const Pointwise& layer);
absl::StatusOr<ConvolutionSpec> Describe(const Conv2d& layer);
absl::StatusOr<ConvolutionSpec> Describe(const Separable& block);
absl::StatusOr<ConvolutionSpec> Describe(const InvertedResidual& block);

// Depthwise, Pointwise, Conv2d, Separable or InvertedResidual.
template <class L>
concept ConvolutionLayer = requires(const L& layer) { Describe(layer); };

// The size of what `layer` makes of `input`. A packed layer's signature() answers this at no cost.
template <ConvolutionLayer L>
absl::StatusOr<FeatureShape> OutputShape(const L& layer, const FeatureShape& input) {
  const absl::StatusOr<ConvolutionSpec> spec = Describe(layer);
  if (!spec.ok()) return spec.status();
  return spec->signature.OutputShape(input);
}

}  // namespace weft

namespace weft {

// The fields that the kinds of layer have between them.
struct LayerFields {
  const char* name;
  const Weights& weights;
  const AnyView& bias;
  const Activation& activation;
  const Quantized* quantized;
  const Sliding* sliding = nullptr;     // Null for a pointwise layer.
  const int64_t* multiplier = nullptr;  // Null unless it is depthwise.
  Residual residual = Residual::kNone;
};

// Turns the raw 8-bit weights and the bias in `stage.integer` into its whole arithmetic.
// `residual` is null if there is none.
absl::Status CompleteIntegerStage(const LayerFields& layer, const UniformQuantization* residual,
                                  ConvolutionStage& stage);

}  // namespace weft
