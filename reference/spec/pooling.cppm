// The layers without weights: pooling and softmax.
module;

#include <cstdint>
#include <optional>

export module weft.reference.spec.pooling;

export import weft.reference.spec.sliding;

export namespace weft {

// The most pixels in one pooling window, so that 8-bit sums fit 32 bits.
inline constexpr int64_t kMaxPoolingArea = 1 << 23;

// What a window is reduced to: the mean of its pixels, or the largest.
enum class PoolingKind : uint8_t { kAverage, kMax };

// Reduces each window of each channel, in f32, s8 or u8. The output has the input's quantisation.
//
// Padding takes no part: an average divides by the number of real pixels, and an 8-bit one rounds
// to nearest with ties to even. Every window must therefore hold a pixel, so each pad must be
// smaller than the window, and kCeil takes no step that would start beyond the input.
struct Pooling {
  PoolingKind kind = PoolingKind::kAverage;
  std::optional<XY> window = {};  // By default the whole map, which gives one pixel.
  XY stride = 1;
  Pads pads = {};
  SizeRounding rounding = SizeRounding::kFloor;
};

// A pooling's course over one input, with the default window worked out.
struct PoolingPlan : SlidingPlan {
  XY window;
};

// The size of what `pooling` makes of `input`. It refuses the same sizes as a run does.
absl::StatusOr<FeatureShape> OutputShape(const Pooling& pooling, const FeatureShape& input);

// Checks the types, shapes and layouts of a pooling's arguments.
absl::StatusOr<PoolingPlan> PlanPooling(const Pooling& pooling, const Operand& input,
                                        const Operand& output);

// The same for a softmax, which turns the channels x of each pixel into exp(scale * x) over their
// sum. The input is f32, s8 or u8 and the output f32. `scale` must be positive and finite.
absl::StatusOr<FeatureShape> PlanSoftmax(const Operand& input, const Operand& output, float scale);

}  // namespace weft
