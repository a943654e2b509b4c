// The way into and out of f32, for operators that compute in it. It lets one set of kernels serve
// every type, and fusing makes the extra stages cheap.
module;

#include <string_view>

export module weft.ops.image.floats;

export import weft.ops.image.operator_support;

export namespace weft::image_ops {

// The same values and the same border.
Image<float> AsFloats(std::string_view name, const AnyImage& in);

// To u8, u16 or s16 with halves rounded upward, or unchanged for f32.
AnyImage RoundedTo(DataType type, const Image<float>& in);

// The border for the result of a filter along one axis, such that filtering it along the other
// gives what one 2-D filter would. `gain` is the sum of the first filter's weights.
Border BorderAfter(const AnyImage& in, double gain);

}  // namespace weft::image_ops
