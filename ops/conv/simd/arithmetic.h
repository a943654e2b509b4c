#ifndef WEFT_OPS_CONV_SIMD_ARITHMETIC_H_
#define WEFT_OPS_CONV_SIMD_ARITHMETIC_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace weft::conv {

// What one 32-bit lane of an operand holds. In each form a lane of inputs and a lane of weights are
// multiplied and summed into a lane of results, so one kernel serves all three.
enum class Form : uint8_t {
  kFloat,
  kPairs,  // Two 16-bit integers. It is exact where the 8-bit multiply-add would saturate.
  kQuads,  // Four bytes.
};

// x86's 8-bit multiply-add saturates each sum of two products at 16 bits, which weights of this
// magnitude cannot reach.
inline constexpr int kSmallWeight = 64;

inline constexpr int64_t kLaneBytes = 4;

constexpr int64_t ValuesPerLane(Form form) { return int64_t{1} << static_cast<int>(form); }

constexpr int64_t OutputBytes(Form form) { return form == Form::kFloat ? kLaneBytes : 1; }

#ifdef __aarch64__
inline constexpr bool kIsArm = true;
#else
inline constexpr bool kIsArm = false;
#endif

// Whether the kernels multiply 8-bit inputs as signed bytes, which the dot products decide.
inline constexpr bool kSignedInputs = kIsArm;

// Where value `slot` of the weights' lane of pairs at `offset` is kept. Arm multiplies half a
// vector at a time, so there each half has one value of every lane.
constexpr int64_t PlaceOfHalf(int64_t offset, int64_t slot) {
  return kIsArm ? offset - offset % 16 / 2 + 8 * slot : offset + 2 * slot;
}

// Where a vector of channels starts. The last is moved back, if it can be, to end with them.
constexpr int64_t FirstChannel(int64_t lanes, int64_t channels, int64_t vector) {
  return std::max<int64_t>(std::min(vector * lanes, channels - lanes), 0);
}

// The vectors that start each block of packed weights.
enum Header : uint8_t { kBias, kScale, kResidualScale, kHeaderVectors };

// How sums become outputs, apart from what depends on the channel.
struct Epilogue {
  float min = 0;
  float max = 0;
  bool hard_swish = false;
  bool clamps = false;  // Whether the bounds, these or those below, are inside the type's range.

  // These describe 8-bit outputs as they are stored. So is the residual.
  bool is_signed = false;
  int16_t zero = 0;
  int16_t low = 0;
  int16_t high = 0;
  int16_t residual_zero = 0;
};

// `count` runs of `length` bytes, and where each goes. Nothing between the runs is touched.
struct Runs {
  const std::byte* from;
  int64_t from_pitch;
  std::byte* to;
  int64_t to_pitch;
  int64_t count;
  int64_t length;
};

// Memory that will be needed soon, and that a kernel fetches little by little while it computes.
struct Lookahead {
  const std::byte* next = nullptr;
  int64_t bytes = 0;
};

// The instruction set in use.
struct Machine {
  int64_t lanes;
  int64_t panel_vectors;  // The width of the matrix kernel's tile.
  bool has_quads;
  bool has_dot_products;  // Without them, quads need small weights.
};

}  // namespace weft::conv

#endif  // WEFT_OPS_CONV_SIMD_ARITHMETIC_H_
