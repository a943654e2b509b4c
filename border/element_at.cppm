module;

#include <cstdint>

export module weft.border.element_at;

export import weft.border.mode;
export import weft.tensor.concepts;
import weft.tensor.convert;
import weft.tensor.data_type;

export namespace weft {

// The element at `at`, which may be any distance outside the accessor on its two spatial axes. The
// border starts beyond the accessor's margin, if it has one. An undefined border reads as a
// constant one. The other coordinates must be in range.
template <ReadableAccessor A>
constexpr ValueOf<A> ElementAt(const A& accessor, Coordinates at, const Border& border) {
  const Shape shape = accessor.shape();
  const Padding margin = MarginOf(accessor);
  const auto resolve = [&](int axis, int64_t before, int64_t after) {
    int64_t from_edge = 0;
    if (__builtin_add_overflow(at[axis], before, &from_edge)) from_edge = INT64_MAX;
    const int64_t index = BorderIndex(border.mode, from_edge, before + shape[axis] + after);
    at[axis] = index - before;
    return index != kNoElement;
  };
  const LayoutAxes axes = AxesOf(LayoutOf(accessor));
  if (resolve(axes.x, margin.left, margin.right) && resolve(axes.y, margin.top, margin.bottom)) {
    return accessor[at];
  }
  if constexpr (Element<ValueOf<A>>) {
    return ConvertElement<ValueOf<A>>(border.value);
  } else {
    return static_cast<ValueOf<A>>(border.value);
  }
}

}  // namespace weft
