#ifndef WEFT_OPS_CONV_SIMD_LINES_H_
#define WEFT_OPS_CONV_SIMD_LINES_H_

// What the kernels of pooling and softmax read.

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

}  // namespace weft::conv

#endif  // WEFT_OPS_CONV_SIMD_LINES_H_
