module;

#include <cstdint>

export module weft.border.element_at;

export import weft.border.mode;
export import weft.tensor.concepts;
import weft.tensor.convert;
import weft.tensor.data_type;

export namespace weft {

// A constant border's value as a T.
template <class T>
constexpr T BorderValue(const Border& border) {
  if constexpr (Element<T>) {
    return ConvertElement<T>(border.value);
  } else {
    return static_cast<T>(border.value);
  }
}

// The element at `at`, which may be any distance outside the accessor on its two spatial axes. The
// border starts beyond the accessor's margin, if it has one. An undefined border reads as a
// constant one. The other coordinates must be in range.
template <ReadableAccessor A>
[[gnu::always_inline]] constexpr ValueOf<A> ElementAt(const A& accessor, const Coordinates& at,
                                                      const Border& border) {
  const Layout layout = LayoutOf(accessor);
  const Shape shape = accessor.shape();
  const Padding margin = MarginOf(accessor);
  const auto resolve = [&](int64_t& position, int64_t before, int64_t extent, int64_t after) {
    if (position >= -before && position < extent + after) [[likely]]
      return true;
    int64_t from_edge = 0;
    if (__builtin_add_overflow(position, before, &from_edge)) from_edge = INT64_MAX;
    const int64_t index = BorderIndex(border.mode, from_edge, before + extent + after);
    position = index - before;
    return index != kNoElement;
  };
  // In planar order the spatial axes have fixed numbers, and so can stay in registers.
  Coordinates planar = Relaid(at, layout, Layout::kNchw);
  const Coordinates size = Relaid(Coordinates{shape[0], shape[1], shape[2]}, layout, Layout::kNchw);
  if (resolve(planar[0], margin.left, size[0], margin.right) &&
      resolve(planar[1], margin.top, size[1], margin.bottom)) {
    return accessor[Relaid(planar, Layout::kNchw, layout)];
  }
  return BorderValue<ValueOf<A>>(border);
}

}  // namespace weft
