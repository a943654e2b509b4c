// Tensors as text, which is also how GoogleTest shows them.
module;

#include <string>

export module weft.tensor.print;

export import weft.tensor.concepts;
import weft.tensor.data_type;

namespace weft {

std::string PrintElements(DataType type, const Shape& shape, Layout layout,
                          absl::FunctionRef<long double(const Coordinates&)> element);

// "u8 3x2 NCHW [[1, 2, 3], [4, 5, 6]]", with axis 0 innermost. Of an axis with more than 8
// elements, the first and last 3 are shown; past 512 values the rest is left out.
export template <ReadableAccessor A>
  requires Element<ValueOf<A>>
std::string ToString(const A& accessor) {
  return PrintElements(kDataTypeOf<ValueOf<A>>, accessor.shape(), LayoutOf(accessor),
                       [&](const Coordinates& at) -> long double {
                         const ValueOf<A> value = accessor[at];
                         return value;
                       });
}

}  // namespace weft
