// Keeps borders out of inner loops, by finding the points at which a stencil needs none.
//
// A stencil's `reach` is how many pixels it reads on each side of a point. In a window with steps,
// it must include the rest of the step.
module;

#include <array>
#include <concepts>
#include <cstdint>

export module weft.border.interior;

export import weft.border.bordered;
export import weft.iterate.window;
import weft.iterate.loop;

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
  const LayoutAxes axes = AxesOf(LayoutOf(input));
  const Padding margin = MarginOf(input);
  const Shape shape = input.shape();
  InteriorAndEdges parts{.interior = window, .edges = {}};
  const auto cut = [&](int axis, int64_t first, int64_t end, Window& before, Window& after) {
    WindowAxis& inner = parts.interior[axis];
    // The first position that is not below `limit`, or else the end.
    const auto from = [&](int64_t limit) {
      const int64_t steps = WindowAxis{inner.start, limit, inner.step}.count();
      return steps < inner.count() ? inner[steps] : inner.end;
    };
    before = after = parts.interior;
    inner.start = before[axis].end = from(first);
    inner.end = after[axis].start = from(end);
  };
  cut(axes.y, reach.top - margin.top, shape[axes.y] + margin.bottom - reach.bottom, parts.edges[0],
      parts.edges[1]);
  cut(axes.x, reach.left - margin.left, shape[axes.x] + margin.right - reach.right, parts.edges[2],
      parts.edges[3]);
  return parts;
}

// Calls `function(in, coordinates)` once at each point of `window`, in no particular order. `in`
// reads `input` directly in the interior and through `border` at the edges, which an undefined
// border leaves out.
//
//   ForEachWithBorder(window, image, Padding::All(1), border, [=](const auto& in, Coordinates at) {
//     out[at] = in(at[0] + 1, at[1]) - in(at[0] - 1, at[1]);
//   });
template <ReadableAccessor A, class Function>
  requires std::invocable<Function&, const Held<const A&>&, const Coordinates&> &&
           std::invocable<Function&, const Bordered<Held<const A&>>&, const Coordinates&>
inline void ForEachWithBorder(const Window& window, const A& input, const Padding& reach,
                              const Border& border, Function function) {
  const auto walk = [&](const Window& part, const auto& in) {
    ForEach(part, [&](const Coordinates& at) { [[clang::always_inline]] function(in, at); });
  };
  const Held<const A&> direct = input;
  const InteriorAndEdges parts = SplitAtEdges(window, direct, reach);
  [[clang::always_inline]] walk(parts.interior, direct);
  if (border.mode == BorderMode::kUndefined) return;
  const Bordered bordered(input, border);
  for (const Window& edge : parts.edges) [[clang::always_inline]]
    walk(edge, bordered);
}

}  // namespace weft
