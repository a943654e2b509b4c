// How a kernel moves over a feature map, and the size of the map that results.
module;

#include <cstdint>
#include <string>
#include <string_view>

export module weft.reference.spec.sliding;

export import weft.tensor.data_type;
export import weft.tensor.geometry;

export namespace weft {

// The most that a kernel's side, a stride, a dilation or a pad may be.
inline constexpr int64_t kMaxSlidingStep = 1 << 14;
// The most that a feature map's width or height may be.
inline constexpr int64_t kMaxFeatureExtent = 1 << 30;

// A number for each spatial axis. A single number stands for both.
struct XY {
  constexpr XY(int64_t both) : x(both), y(both) {}
  constexpr XY(int64_t along_x, int64_t along_y) : x(along_x), y(along_y) {}

  int64_t x;
  int64_t y;

  friend constexpr bool operator==(const XY&, const XY&) = default;
};

// The pixels of real zero that a kernel sees round its input. They occupy no memory.
struct Pads {
  // None: the kernel stays inside the input.
  static constexpr Pads Valid() { return {}; }
  // As few as make the output ceil(input / stride) long, an odd one going right or below. This is
  // TensorFlow's SAME; PyTorch's `padding=n` is All(n).
  static constexpr Pads Same() { return {.same = true}; }
  // The same on every side.
  static constexpr Pads All(int64_t pixels) { return {pixels, pixels, pixels, pixels}; }

  int64_t top = 0;
  int64_t right = 0;
  int64_t bottom = 0;
  int64_t left = 0;
  bool same = false;  // Work the four out from each input's size.
};

// What becomes of a last step that the padded input has no room for.
enum class SizeRounding : uint8_t {
  kFloor,  // It is left out.
  kCeil,   // It is taken, over further padding.
};

// Tap i of output x reads input `x * stride - left pad + i * dilation`, and likewise along y. Each
// output extent is round((input + both pads - (kernel - 1) * dilation - 1) / stride) + 1.
struct Sliding {
  XY stride = 1;
  XY dilation = 1;
  Pads pads = {};
  SizeRounding rounding = SizeRounding::kFloor;
};

// What validation needs to know of an argument, on any back end.
struct Operand {
  DataType type;
  const Geometry& geometry;
};

// A kernel's course over one input.
struct SlidingPlan {
  FeatureShape input;
  FeatureShape output;
  // How far the taps reach outside the input on each side, counting what kCeil adds.
  Padding pads;
  // The part of `pads` that holds a parent's pixels, which are read in place of zeros.
  Padding margin;
};

// Refuses a kernel, stride, dilation or pad that is out of range. `name` starts the message.
absl::Status ValidateSliding(std::string_view name, XY kernel, const Sliding& sliding);

// The size of the feature map in `geometry`, which must have at most four axes.
absl::StatusOr<FeatureShape> FeatureShapeOf(std::string_view name, const Geometry& geometry);

// Fails if the kernel is larger than the padded input. The output has the input's channels.
absl::StatusOr<SlidingPlan> PlanSliding(XY kernel, const Sliding& sliding,
                                        const FeatureShape& input, const Padding& margin = {});

// Refuses an argument that is not a feature map of this type, size and layout.
absl::Status ExpectFeatureMap(std::string_view name, const Operand& operand, DataType type,
                              const FeatureShape& size, Layout layout);

// "3x5".
std::string ToString(XY value);

}  // namespace weft
