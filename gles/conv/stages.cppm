// A layer's weights and per-channel constants on the GPU, and the shader code that ends a stage:
// bias, residual, requantising and activation.
module;

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

export module weft.gles.conv.stages;

export import weft.gles.conv.quads;
export import weft.reference.spec.convolution;

export namespace weft::gles::internal {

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

// What follows a stage's sum, as bits of `ending`. Integers are always clamped, whatever these say.
// A float meets no infinite bound, which keeps a NaN, and which GLSL has no sure way to make.
enum Ending { kHasMin = 1, kHasMax = 2, kHardSwish = 4 };

// What a dispatch needs to know of a stage whose constants are on the GPU.
struct PackedStage {
  bool depthwise;
  bool slides;
  XY kernel;
  int64_t input_channels;
  int64_t output_channels;
  // Of a dense stage: the quads that it sums over, those of each tap in turn and then zeros.
  int64_t depth_quads = 0;
  int ending = 0;
  bool shifts_left = false;  // Some Rescaler of it does.
  StageWords words = {};
};

// The stages of a layer or a block, and the one buffer that holds their constants.
struct PackedStages {
  std::vector<PackedStage> stages;
  Buffer constants;
};

// Uploads the constants. It refuses a stage whose loops would be too long for a shader.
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
};

// Submits the shader that ends with `pieces`, which live for ever. It has the `settings` as macros,
// and may use the feature maps, the depthwise stage's `kKernel`, `kStride` and `kDilation`,
// `Weight(at)`, `Bias(stage, quad)`, `Finish(stage, quad, sum)`, `FinishLast(quad, sum,
// residual_pixel)` and `Tap`. The last piece and the settings must determine the rest.
absl::Status Launch(const Pass& pass, std::initializer_list<std::string_view> pieces,
                    std::initializer_list<Setting> settings, const Groups& groups);

}  // namespace weft::gles::internal
