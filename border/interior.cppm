// Keeps borders out of inner loops, by finding the points at which a stencil needs none.
//
// A stencil's `reach` is how many pixels it reads on each side of a point. In a window with steps,
// it must include the rest of the step.
module;

#include <array>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

export module weft.border.interior;

export import weft.border.bordered;
export import weft.iterate.window;
import weft.border.element_at;
import weft.iterate.loop;

namespace weft {

// The coordinates [first, end) on each axis.
struct Bounds {
  Coordinates first;
  Coordinates end;
};

constexpr Bounds SidesOf(const Padding& padding, Layout layout) {
  return {FeatureCoordinates(layout, 0, 0, padding.top, padding.left),
          FeatureCoordinates(layout, 0, 0, padding.bottom, padding.right)};
}

// What can be read on the first three axes, among which are the spatial ones.
template <class A>
[[gnu::always_inline]] constexpr Bounds BoundsOf(const A& input) {
  const Shape shape = input.shape();
  const auto [before, after] = SidesOf(MarginOf(input), LayoutOf(input));
  return {{-before[0], -before[1], -before[2]},
          {shape[0] + after[0], shape[1] + after[1], shape[2] + after[2]}};
}

[[gnu::always_inline]] constexpr Window InteriorOf(Window window, const Bounds& bounds,
                                                   const Padding& reach, Layout layout) {
  const auto [before, after] = SidesOf(reach, layout);
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    if (axis == AxesOf(layout).channel) continue;
    WindowAxis& span = window[axis];
    // The first position that is not below `limit`, or else the end.
    const auto from = [&](int64_t limit) {
      const int64_t steps = WindowAxis{span.start, limit, span.step}.count();
      return steps < span.count() ? span[steps] : span.end;
    };
    span.start = from(bounds.first[axis] + before[axis]);
    span.end = from(bounds.end[axis] - after[axis]);
  }
  return window;
}

// What `interior` leaves of `window` before or after it on `cut`, within it on the slower axes.
[[gnu::always_inline]] constexpr Window EdgeOf(const Window& window, const Window& interior,
                                               int cut, bool after) {
  Window edge = window;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    if (axis > cut) edge[axis] = interior[axis];
    if (axis == cut && !after) edge[axis].end = interior[axis].start;
    if (axis == cut && after) edge[axis].start = interior[axis].end;
  }
  return edge;
}

// A border along one axis, for positions less than one extent outside. That near, every mode is a
// straight line on each side, so it takes no branch and no division.
class NearBorder {
 public:
  constexpr NearBorder(BorderMode mode, int64_t first, int64_t end) : first_(first), end_(end) {
    const int64_t overlap = mode == BorderMode::kReflect101;
    const bool reflects = mode == BorderMode::kReflect || overlap != 0;
    const bool wraps = mode == BorderMode::kWrap;
    slope_ = reflects ? -1 : wraps;
    before_ = reflects ? 2 * first - 1 + overlap : wraps ? end - first : first;
    after_ = reflects ? 2 * end - 1 - overlap : wraps ? first - end : end - 1;
  }

  constexpr bool Covers(const WindowAxis& axis, int64_t before, int64_t after) const {
    const int64_t extent = end_ - first_;
    return axis.start >= first_ && axis.end <= end_ && before < extent && after < extent;
  }
  constexpr int64_t operator()(int64_t position) const {
    const int64_t stand_in = (position < first_ ? before_ : after_) + slope_ * position;
    return static_cast<uint64_t>(position - first_) < static_cast<uint64_t>(end_ - first_)
               ? position
               : stand_in;
  }

 private:
  int64_t first_;
  int64_t end_;
  int64_t slope_ = 0;
  int64_t before_ = 0;
  int64_t after_ = 0;
};

// What Bordered reads, near the edge only. Without kAlongRows, axis 0 must stay inside.
template <class A, bool kAlongRows>
struct NearBordered {
  using value_type = ValueOf<A>;

  constexpr Shape shape() const { return accessor.shape(); }
  constexpr Layout layout() const { return LayoutOf(accessor); }

  [[gnu::always_inline]] constexpr value_type operator[](const Coordinates& at) const {
    const Coordinates inside{
        kAlongRows ? axes[0](at[0]) : at[0], axes[1](at[1]), axes[2](at[2]), at[3], at[4], at[5]};
    const value_type value = accessor[inside];
    const int64_t moved = (inside[0] ^ at[0]) | (inside[1] ^ at[1]) | (inside[2] ^ at[2]);
    return is_constant && moved != 0 ? constant : value;
  }
  [[gnu::always_inline]] constexpr value_type operator()(std::integral auto... indices) const {
    return (*this)[{indices...}];
  }

  const A& accessor;
  std::array<NearBorder, 3> axes;  // The one of the channels never comes into play.
  bool is_constant;
  value_type constant;
};

// The loop for images smaller than the stencil, and windows that leave them. Its arguments are
// copies, so that the caller's stay in registers.
template <class In, class Function>
[[gnu::noinline]] void ForEachFar(Window window, In in,
                                  Function function) {  // NOLINT(performance-*)
  for (const Coordinates at : window) function(std::as_const(in), at);
}

}  // namespace weft

export namespace weft {

// Five windows that together have each point of another once. Any may be empty.
struct InteriorAndEdges {
  Window interior;
  std::array<Window, 4> edges;  // Top and bottom at full width, then left and right.
};

// Splits `window` into the points whose stencil lies within `input` and its margin, and the rest.
template <ReadableAccessor A>
constexpr InteriorAndEdges SplitAtEdges(const Window& window, const A& input,
                                        const Padding& reach) {
  const Window interior = InteriorOf(window, BoundsOf(input), reach, LayoutOf(input));
  const auto edge = [&](int cut, bool after) { return EdgeOf(window, interior, cut, after); };
  const LayoutAxes axes = AxesOf(LayoutOf(input));
  return {interior,
          {edge(axes.y, false), edge(axes.y, true), edge(axes.x, false), edge(axes.x, true)}};
}

// Calls `function(in, coordinates)` once at each point of `window`, the interior first. `in` is an
// accessor for the pixels within `reach` of that point. It is `input` itself in the interior, and
// applies `border` at the edges, which an undefined border leaves out.
//
//   ForEachWithBorder(window, image, Padding::All(1), border, [=](const auto& in, Coordinates at) {
//     out[at] = in(at[0] + 1, at[1]) - in(at[0] - 1, at[1]);
//   });
template <ReadableAccessor A, class Function>
  requires std::invocable<Function&, const Held<const A&>&, const Coordinates&> &&
           std::invocable<Function&, const Bordered<Held<const A&>>&, const Coordinates&>
[[gnu::always_inline]] inline void ForEachWithBorder(const Window& window, const A& input,
                                                     const Padding& reach, const Border& border,
                                                     Function function) {
  const Held<const A&> direct = input;
  const Bounds bounds = BoundsOf(direct);
  const Window interior = InteriorOf(window, bounds, reach, LayoutOf(direct));
  const auto along = [&](int axis) {
    return NearBorder(border.mode, bounds.first[axis], bounds.end[axis]);
  };
  using In = std::remove_cvref_t<decltype(direct)>;
  const NearBordered<In, true> near{direct,
                                    {along(0), along(1), along(2)},
                                    border.mode == BorderMode::kConstant,
                                    BorderValue<ValueOf<A>>(border)};

  const bool undefined = border.mode == BorderMode::kUndefined;
  const Bounds sides = SidesOf(reach, LayoutOf(direct));
  const auto covers = [&](int axis) {
    return near.axes[axis].Covers(window[axis], sides.first[axis], sides.end[axis]);
  };
  if (!undefined && !(covers(0) && covers(1) && covers(2))) [[unlikely]] {
    return ForEachFar(window, Bordered(input, border), std::move(function));
  }

  ForEach(interior, [&](const Coordinates& at) { [[clang::always_inline]] function(direct, at); });
  if (undefined) return;

  // Lines whose own axis stays inside need the border only where they start, and vectorise too.
  const NearBordered<In, false> across{direct, near.axes, near.is_constant, near.constant};
  Window lines = window;
  lines[0] = interior[0];
#pragma nounroll
  for (int side = 0; side < 4; ++side) {
    ForEach(EdgeOf(lines, interior, 2 - side / 2, side % 2),
            [&](const Coordinates& at) { [[clang::always_inline]] function(across, at); });
  }

  // What is left is the ends of all lines, a few columns which are taken one at a time.
#pragma nounroll
  for (int side = 0; side < 2; ++side) {
    const WindowAxis ends = side == 0
                                ? WindowAxis{window[0].start, interior[0].start, window[0].step}
                                : WindowAxis{interior[0].end, window[0].end, window[0].step};
    const WindowAxis y = window[1];
    ForEachRow(Window({}, ends, window[2], window[3], window[4], window[5]), [&](Coordinates at) {
      at[0] = at[1];
#pragma clang loop vectorize(disable) unroll(disable)
      for (int64_t steps = 0, count = y.count(); steps < count; ++steps) {
        at[1] = y[steps];
        [[clang::always_inline]] function(near, std::as_const(at));
      }
    });
  }
}

}  // namespace weft
