#ifndef WEFT_OPS_CONV_SIMD_ARITHMETIC_H_
#define WEFT_OPS_CONV_SIMD_ARITHMETIC_H_

#include <algorithm>
#include <cstdint>

namespace weft::conv {

// What one 32-bit lane of an operand holds. In each form a lane of inputs and a lane of weights are
// multiplied and summed into a lane of results, so one kernel serves all three.
enum class Form : uint8_t {
  kFloat,
  kPairs,  // Two 16-bit integers. It is exact where the 8-bit multiply-add would saturate.
  kQuads,  // Four bytes, for the dot-product instructions.
};

inline constexpr int64_t kLaneBytes = 4;

constexpr int64_t ValuesPerLane(Form form) { return int64_t{1} << static_cast<int>(form); }

constexpr int64_t OutputBytes(Form form) { return form == Form::kFloat ? kLaneBytes : 1; }

// Whether the kernels multiply 8-bit inputs as signed bytes, which the dot products decide.
#ifdef __aarch64__
inline constexpr bool kSignedInputs = true;
#else
inline constexpr bool kSignedInputs = false;
#endif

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

  // 8-bit results are worked out as signed bytes, and then have the bits of `flip` inverted.
  int8_t zero = 0;
  int8_t low = 0;
  int8_t high = 0;
  int8_t flip = 0;
  int8_t residual_zero = 0;  // The residual is stored like the output.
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
};

}  // namespace weft::conv

#endif  // WEFT_OPS_CONV_SIMD_ARITHMETIC_H_
