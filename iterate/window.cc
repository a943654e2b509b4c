module;

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

module weft.iterate.window;

import weft.iterate.executor;

namespace weft {
namespace {

constexpr WindowAxis kInvalidAxis{.start = 0, .end = 0, .step = 0};

WindowAxis Narrowed(__int128 start, __int128 end, __int128 step) {
  const WindowAxis axis{static_cast<int64_t>(start), static_cast<int64_t>(end),
                        static_cast<int64_t>(step)};
  return axis.start == start && axis.end == end && axis.step == step ? axis : kInvalidAxis;
}

__int128 DivideDown(__int128 value, int64_t divisor) {
  return value / divisor - (value % divisor < 0);
}

}  // namespace

absl::Status Window::Validate(std::string_view name) const {
  for (const WindowAxis& axis : axes_) {
    if (axis.step < 1 || (axis.count() == 0 && axis.end != axis.start)) {
      return absl::InvalidArgumentError(absl::StrCat(
          name, " is ", *this, "; expected positive steps, and lengths from 0 to 2^63 - 1"));
    }
  }
  return counts().Validate(name);
}

bool Window::FitsIn(const Shape& shape) const {
  const Shape steps = counts();
  if (steps.empty()) return true;
  Coordinates last;
  for (int axis = 0; axis < kMaxRank; ++axis) last[axis] = steps[axis] - 1;
  return shape.Contains(PositionOf({})) && shape.Contains(PositionOf(last));
}

Window Window::Shifted(int axis, int64_t offset) const {
  const auto [start, end, step] = axes_[axis];
  Window window = *this;
  window[axis] = Narrowed(__int128{start} + offset, __int128{end} + offset, step);
  return window;
}

Window Window::Scaled(int axis, int64_t numerator, int64_t denominator) const {
  const auto [start, end, step] = axes_[axis];
  const auto down = [&](__int128 value) { return DivideDown(value * numerator, denominator); };
  const auto up = [&](__int128 value) { return -down(-value); };
  Window window = *this;
  window[axis] = numerator < 1 || denominator < 1 || end < start
                     ? kInvalidAxis
                     : Narrowed(down(start), end == start ? down(start) : up(end), up(step));
  return window;
}

Window Window::BroadcastTo(const Shape& shape) const {
  Window window = *this;
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (shape[axis] == 1 && axes_[axis].count() > 0) window[axis] = {};
  }
  return window;
}

absl::StatusOr<Window> Window::Collapsed(const Shape& shape, int count, int first) const {
  first = std::clamp(first, 0, shape.rank());
  const int slowest = first + std::clamp(count, 0, shape.rank() - first) - 1;
  if (slowest <= first) return *this;
  const WindowAxis& outer = axes_[slowest];
  bool consecutive = shape.Validate().ok() && outer.step == 1 && outer.start >= 0 &&
                     outer.start <= outer.end && outer.end <= shape[slowest];
  for (int axis = first; axis < slowest; ++axis) {
    consecutive &= axes_[axis] == WindowAxis{0, shape[axis]};
  }
  if (!consecutive) {
    return absl::InvalidArgumentError(absl::StrCat("window is ", *this,
                                                   "; expected consecutive elements on axes ",
                                                   first, " to ", slowest, " of shape ", shape));
  }
  const int64_t inner = shape.element_count(first, slowest);
  Window window;
  std::copy(axes_, axes_ + first, window.axes_);
  window[first] = {outer.start * inner, outer.end * inner};
  std::copy(axes_ + slowest + 1, axes_ + kMaxRank, window.axes_ + first + 1);
  return window;
}

Window Window::Split(int axis, int64_t index, int64_t pieces) const {
  const WindowAxis& whole = axes_[axis];
  const int64_t count = whole.count();
  const auto boundary = [&](int64_t piece) {
    const int64_t steps = SplitPoint(count, pieces, piece);
    return steps == count ? whole.end : whole[steps];
  };
  const bool exists = index >= 0 && index < pieces;
  Window window = *this;
  window[axis].start = exists ? boundary(index) : whole.end;
  window[axis].end = exists ? boundary(index + 1) : whole.end;
  return window;
}

std::string ToString(const WindowAxis& axis) {
  std::string text = absl::StrCat("[", axis.start, ", ", axis.end, ")");
  if (axis.step != 1) absl::StrAppend(&text, " by ", axis.step);
  return text;
}

std::string ToString(const Window& window) {
  int rank = kMaxRank;
  while (rank > 1 && window[rank - 1] == WindowAxis{}) --rank;
  std::string text = ToString(window[0]);
  for (int axis = 1; axis < rank; ++axis) absl::StrAppend(&text, " x ", window[axis]);
  return text;
}

}  // namespace weft
