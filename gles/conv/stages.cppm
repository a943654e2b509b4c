// A layer's weights and per-channel constants on the GPU, and the shader code that ends a stage:
// bias, residual, requantising and activation.
module;

#include <cstdint>
#include <string>
#include <vector>

export module weft.gles.conv.stages;

export import weft.gles.conv.quads;
export import weft.reference.spec.convolution;

export namespace weft::gles::internal {

// A dense stage's weights lie in panels of this many output quads, each [input channel][quad].
inline constexpr int kPanelQuads = 8;

// A stage as two ivec4 uniforms. Positions count quads of weights in the buffer of constants.
struct StageWords {
  int32_t weights_at = 0;
  int32_t channels_at = 0;
  int32_t table_at = 0;
  int32_t input_zero = 0;
  int32_t min = 0;  // For floats these two hold the bits.
  int32_t max = 0;
  int32_t output_zero = 0;
  int32_t residual_zero = 0;
};

// Integers are always clamped, and count as plain. Floats with no bounds are not, to keep a NaN.
enum class Ending { kPlain, kClamp, kHardSwish };

struct PackedStage {
  bool depthwise;
  bool slides;
  XY kernel;
  int64_t input_channels;
  int64_t output_channels;
  // Of a dense stage: the quads that it sums over, those of each tap in turn and then zeros.
  int64_t depth_quads = 0;
  Ending ending = Ending::kPlain;
  StageWords words = {};
};

struct PackedStages {
  std::vector<PackedStage> stages;
  Buffer constants;
};

absl::StatusOr<PackedStages> PackStages(const ConvolutionSpec& spec, const Context& context);

// The uniforms of a convolution shader.
struct ConvolutionWords {
  FeatureWords features;
  MapWords residual;  // With no channels if there is none.
  StageWords first;   // The depthwise stage that feeds the last one, if any.
  StageWords last;
  StageWords expansion;  // The pointwise stage that feeds the depthwise one, if any.
};

// One dispatch: a stage, perhaps fed directly by a depthwise one, and that by a pointwise one.
struct Pass {
  const PackedStage* expansion;
  const PackedStage* feeder;
  const PackedStage& stage;
  const Buffer& constants;
  const AnyView& input;
  const AnyView& residual;  // The input again, if there is none.
  const AnyView& output;
  ConvolutionWords words;
  int64_t batches;

  // The macro ENDINGS: those of the three stages, as digits in base 3.
  inline int endings() const {
    const auto digit = [](const PackedStage* of) { return of ? static_cast<int>(of->ending) : 0; };
    return digit(expansion) * 9 + digit(feeder) * 3 + digit(&stage);
  }
};

// Declares the feature maps, `Weight(at)`, `Bias(stage, quad)`, `Finish(stage, quad, sum)` and
// `FinishLast(quad, sum, residual_pixel)`. It also needs the macros ENDINGS, ADDS and
// RESIDUAL_LOADS.
std::string DeclareStages();

absl::Status Launch(const Pass& pass, const Program& program, const Groups& groups);

}  // namespace weft::gles::internal
