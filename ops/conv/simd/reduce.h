#ifndef WEFT_OPS_CONV_SIMD_REDUCE_H_
#define WEFT_OPS_CONV_SIMD_REDUCE_H_

// The kernels of pooling and softmax.

#include <cstddef>
#include <cstdint>

namespace weft::conv {

// kSum is the int32_t in which bytes are summed.
enum class Value : uint8_t { kFloat, kSigned, kUnsigned, kSum };

// `count` lines of `length` values each, `pitch` bytes apart.
struct Lines {
  const std::byte* data;
  int64_t pitch;
  int64_t count;
  int64_t length;
  Value type;
};

// Repeats a fold along an axis, with its totals one after another.
struct Repeats {
  int64_t count = 1;
  int64_t pitch = 0;
};

// Writes the sum or the largest of the lines' values at each place, as floats or as kSum. If it
// `continues`, the totals that are there already count too. Up to kFoldSlack after them are
// overwritten.
inline constexpr int64_t kFoldSlack = 16;
void Fold(const Lines& lines, Repeats repeats, bool largest, bool continues, std::byte* totals);

// Divides what Fold gave, and stores it as `type`. Bytes round to nearest, with ties to even.
void Divide(const std::byte* totals, int64_t length, int64_t divisor, Value type,
            std::byte* output);

// Writes exp(scale * x) over its sum, as dense lines. The sum runs along each line or, with
// `across`, over the same place in every line.
void Normalize(const Lines& lines, bool across, float scale, float* output);

}  // namespace weft::conv

#endif  // WEFT_OPS_CONV_SIMD_REDUCE_H_
