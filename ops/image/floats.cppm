// The way into and out of f32, for operators that compute in it. It lets one set of kernels serve
// every type, and fusing makes the extra stages cheap.
module;

#include <string_view>

#include "kernel/inline.h"

export module weft.ops.image.floats;

export import weft.ops.image.operator_support;
import weft.kernel.math;

export namespace weft::image_ops {

// The same values and the same border.
Image<float> AsFloats(std::string_view name, const AnyImage& in);

// To u8, u16 or s16 with halves rounded upward, or unchanged for f32.
AnyImage RoundedTo(DataType type, const Image<float>& in);

// a * b + c. What becomes an integer is not fused, since only then is it the same on every back
// end.
template <bool kFused>
WEFT_INLINE auto MulAddIf(const auto& a, const auto& b, const auto& c) {
  if constexpr (kFused) {
    return MulAdd(a, b, c);
  } else {
    return a * b + c;
  }
}

// The border for the result of a filter along one axis, such that filtering it along the other
// gives what one 2-D filter would. `gain` is the sum of the first filter's weights.
Border BorderAfter(const AnyImage& in, double gain);

}  // namespace weft::image_ops
