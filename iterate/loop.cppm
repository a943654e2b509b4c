// Loops over a window, on one thread or on all.
module;

#include <concepts>
#include <cstdint>
#include <utility>

#include "tensor/status_macros.h"

export module weft.iterate.loop;

export import weft.iterate.executor;
export import weft.iterate.window;
export import weft.tensor.subview;
export import weft.tensor.view;

namespace weft {

absl::Status CheckWindow(const Window& window, const Shape& shape);

// The geometry of a window's points in `parent`, given that they fit there.
Geometry SampledGeometry(const Geometry& parent, const Window& window);

// Moves `at` to the window's next position on axes 2 and up, or returns false after the last.
bool NextPlane(const Window& window, Coordinates& at);

// Whether CheckWindow would pass, in the usual case. It is quick enough for the smallest loop.
[[gnu::always_inline]] inline bool PlainlyFits(const Window& window, const Shape& shape) {
  bool fits = true;
#pragma unroll
  for (int axis = 0; axis < kMaxRank; ++axis) {
    const WindowAxis& span = window[axis];
    fits &=
        (span.start >= 0) & (span.start <= span.end) & (span.end <= shape[axis]) & (span.step > 0);
  }
  return fits;
}

}  // namespace weft

export namespace weft {

// Calls `function(coordinates)` at the first point of each row of `window`, in order.
template <std::invocable<const Coordinates&> Function>
[[gnu::always_inline]] inline void ForEachRow(const Window& window, Function function) {
  if (window.empty()) return;
  const int64_t x = window[0].start;
  const WindowAxis y = window[1];
  const int64_t height = y.count();
  // Known beforehand, this spares a slice or an image the loop over planes.
  bool one_plane = true;
#pragma unroll
  for (int axis = 2; axis < kMaxRank; ++axis) {
    one_plane &= window[axis].end - window[axis].start <= window[axis].step;
  }
  Coordinates plane{0, 0, window[2].start, window[3].start, window[4].start, window[5].start};
  while (true) {
    for (int64_t row = 0; row < height; ++row) {
      const Coordinates at{x, y[row], plane[2], plane[3], plane[4], plane[5]};
      [[clang::always_inline]] function(at);
    }
    if (one_plane) [[likely]]
      return;
    // The copies leave the originals free to stay in registers.
    Coordinates next = plane;
    if (!NextPlane(Window(window), next)) return;
    plane = next;
  }
}

// Calls `function(coordinates)` at each point of `window`, axis 0 fastest, on the calling thread.
//
// Capture views by value. For all the compiler knows, a byte stored through a view that was
// captured by reference may change that view, and then the loop is not vectorised.
template <std::invocable<const Coordinates&> Function>
[[gnu::always_inline]] inline void ForEach(const Window& window, Function function) {
  const WindowAxis x = window[0];
  const int64_t width = x.count();
  ForEachRow(window, [&](Coordinates at) {
    // With the step known to be 1, the loop vectorises.
    if (x.step == 1) [[likely]] {
      for (; at[0] < x.end; ++at[0]) [[clang::always_inline]]
        function(std::as_const(at));
    } else {
      for (int64_t steps = 0; steps < width; ++steps) {
        at[0] = x[steps];
        [[clang::always_inline]] function(std::as_const(at));
      }
    }
  });
}

// Calls `function(a[at], b[at], ...)` at each point of `window`, in the same order, once the window
// is known to fit every accessor. To move through each at its own pace, give it to Sample first.
template <class Function, ReadableAccessor... A>
  requires(sizeof...(A) > 0) &&
          std::invocable<Function&, decltype(std::declval<A&>()[Coordinates{}])...>
[[gnu::always_inline]] inline absl::Status ForEachElement(const Window& window, Function function,
                                                          A&&... accessors) {
  if (!(PlainlyFits(window, accessors.shape()) && ...)) [[unlikely]] {
    for (const Shape& shape : {Shape(accessors.shape())...}) {
      WEFT_RETURN_IF_ERROR(CheckWindow(Window(window), shape));
    }
  }
  const auto walk = [&](Held<A&>... held) {
    ForEach(window, [&](const Coordinates& at) { function(held[at]...); });
  };
  [[clang::always_inline]] walk(accessors...);
  return absl::OkStatus();
}

// The elements of `x` at the points of `window`, as a view of shape `window.counts()`, with no
// copy.
template <Viewable X>
absl::StatusOr<StridedViewType<X>> Sample(X&& x, const Window& window) {
  const StridedViewType<X> view = x.view();
  const Geometry& parent = view.geometry();
  WEFT_RETURN_IF_ERROR(CheckWindow(window, parent.shape));
  return view.Rebased(window.empty() ? 0 : ByteOffset(window.PositionOf({}), parent.strides),
                      SampledGeometry(parent, window));
}

// Cuts `window` into pieces that cover each point once, and calls `task(piece)` for each on the
// calling thread's executor. It cuts the slowest axis that has enough steps, and no piece is empty.
void ParallelFor(const Window& window, absl::FunctionRef<void(const Window&)> task);

}  // namespace weft
