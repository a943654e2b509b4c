// Sets of evenly spaced coordinates to loop over. A window is a small value that allocates nothing.
module;

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>

export module weft.iterate.window;

export import weft.tensor.region;

export namespace weft {

// The positions start, start + step, ... below `end`. The last step may be a partial one. With a
// step below 1 it is invalid, and has no positions.
struct WindowAxis {
  int64_t start = 0;
  int64_t end = 1;
  int64_t step = 1;

  // The number of positions.
  constexpr int64_t count() const {
    return empty() ? 0 : step == 1 ? end - start : (end - start - 1) / step + 1;
  }
  constexpr bool empty() const {
    // In this form it folds away for an axis that is known to have one position.
    const uint64_t length = static_cast<uint64_t>(end) - static_cast<uint64_t>(start);
    return end <= start || length > INT64_MAX || step < 1;
  }

  // The position after `steps` steps.
  constexpr int64_t operator[](int64_t steps) const { return start + steps * step; }

  // How much of the step at `position` lies before the end: all of it, except in a partial step.
  constexpr int64_t LengthAt(int64_t position) const {
    return end - position < step ? end - position : step;
  }

  friend constexpr bool operator==(const WindowAxis&, const WindowAxis&) = default;
};

// One WindowAxis for each axis. It is a forward range of Coordinates, with axis 0 fastest; ForEach
// visits the same points in a form that vectorises.
class Window {
 public:
  class iterator;
  class SliceRange;

  // The single point (0, 0, ...).
  constexpr Window() = default;

  // `Window({0, 640, 16}, {0, 480})`. Axes left out have the one position 0.
  constexpr explicit Window(WindowAxis x, WindowAxis y = {}, WindowAxis z = {}, WindowAxis w = {},
                            WindowAxis v = {}, WindowAxis u = {})
      : axes_{x, y, z, w, v, u} {}

  // Every element of a shape or of a region, such as a tensor's valid one.
  static constexpr Window Of(const Shape& shape) { return Of(Region{{}, shape}); }
  static constexpr Window Of(const Region& region) {
    const auto span = [&](int axis) {
      return WindowAxis{region.anchor[axis], region.anchor[axis] + region.shape[axis]};
    };
    return Window(span(0), span(1), span(2), span(3), span(4), span(5));
  }

  constexpr const WindowAxis& operator[](int axis) const { return axes_[axis]; }
  constexpr WindowAxis& operator[](int axis) { return axes_[axis]; }

  // Refuses a step below 1, an end before its start, and a count that overflows.
  absl::Status Validate(std::string_view name = "window") const;

  // The number of positions on each axis.
  constexpr Shape counts() const {
    Shape counts{1};
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if (const int64_t count = axes_[axis].count(); count != 1) counts.Set(axis, count);
    }
    return counts;
  }
  constexpr int64_t size() const { return counts().element_count(); }
  [[gnu::always_inline]] constexpr bool empty() const {
    bool any_empty = false;
#pragma unroll
    for (const WindowAxis& axis : axes_) any_empty |= axis.empty();
    return any_empty;
  }

  // The coordinates reached by so many steps along each axis.
  [[gnu::always_inline]] constexpr Coordinates PositionOf(Coordinates steps) const {
#pragma unroll
    for (int axis = 0; axis < kMaxRank; ++axis) steps[axis] = axes_[axis][steps[axis]];
    return steps;
  }

  // Whether every point is an element of a tensor of this shape.
  bool FitsIn(const Shape& shape) const;

  // The same start and end with another step.
  constexpr Window WithStep(int axis, int64_t step) const {
    Window window = *this;
    window[axis].step = step;
    return window;
  }

  // Moved by `offset` along `axis`. The result is invalid if it overflows.
  Window Shifted(int axis, int64_t offset) const;

  // With one axis multiplied by numerator / denominator, as for a resampled tensor. The start
  // rounds down, and the end and the step up. The result is invalid unless both terms are positive.
  Window Scaled(int axis, int64_t numerator, int64_t denominator = 1) const;

  // The window for an operand of this shape: it stays at 0 on each axis whose extent is 1.
  Window BroadcastTo(const Shape& shape) const;

  // The same points in `shape.Collapsed(count, first)`. It is an error unless they are consecutive
  // there: the merged axes need step 1, and all but the slowest must cover `shape`.
  absl::StatusOr<Window> Collapsed(const Shape& shape, int count, int first = 0) const;

  // Piece `index` of `pieces` along `axis`. Pieces differ by at most one step, the longer ones
  // first. One that gets no step, or whose index is out of range, is empty.
  Window Split(int axis, int64_t index, int64_t pieces) const;

  // The windows that keep the first `rank` axes and take one position of each other: rows for rank
  // 1, planes for rank 2.
  [[gnu::always_inline]] constexpr SliceRange Slices(int rank) const;

  [[gnu::always_inline]] constexpr iterator begin() const;
  constexpr std::default_sentinel_t end() const { return {}; }

  friend constexpr bool operator==(const Window&, const Window&) = default;

 private:
  WindowAxis axes_[kMaxRank];
};

// Gives each point of a window in turn. It is written so as to live in registers.
class Window::iterator {
 public:
  using value_type = Coordinates;
  using difference_type = std::ptrdiff_t;

  constexpr iterator() = default;
  [[gnu::always_inline]] constexpr explicit iterator(const Window& window)
      : window_(window), width_(window[0].count()), done_(window.empty()) {
#pragma unroll
    for (int axis = 1; axis < kMaxRank; ++axis) row_[axis] = window[axis].start;
  }

  [[gnu::always_inline]] constexpr Coordinates operator*() const {
    return {window_[0][column_], row_[1], row_[2], row_[3], row_[4], row_[5]};
  }

  [[gnu::always_inline]] constexpr iterator& operator++() {
    if (++column_ != width_) [[likely]]
      return *this;
    column_ = 0;
    if (HasNext(1)) [[likely]] {
      row_[1] += window_[1].step;
    } else if (HasNext(2) || HasNext(3) || HasNext(4) || HasNext(5)) [[unlikely]] {
      iterator copy = *this;
      copy.NextPlane();
      row_ = copy.row_;
      row_[1] = window_[1].start;
    } else {
      done_ = true;
    }
    return *this;
  }
  constexpr iterator operator++(int) {
    const iterator before = *this;
    ++*this;
    return before;
  }

  constexpr bool operator==(const iterator& other) const {
    return done_ == other.done_ && (done_ || **this == *other);
  }
  constexpr bool operator==(std::default_sentinel_t) const { return done_; }

 private:
  [[gnu::always_inline]] constexpr bool HasNext(int axis) const {
    return window_[axis].end - row_[axis] > window_[axis].step;
  }

  // Out of line, or the compiler would set up four more nested loops round every small one.
  [[gnu::noinline]] constexpr void NextPlane() {
    int axis = 2;
    for (; !HasNext(axis); ++axis) row_[axis] = window_[axis].start;
    row_[axis] += window_[axis].step;
  }

  Window window_;
  Coordinates row_;
  int64_t column_ = 0;
  int64_t width_ = 0;
  bool done_ = true;
};

// A forward range of windows.
class Window::SliceRange {
 public:
  class iterator {
   public:
    using value_type = Window;
    using difference_type = std::ptrdiff_t;

    constexpr iterator() = default;
    [[gnu::always_inline]] constexpr iterator(const Window& window, int rank)
        : window_(window), rank_(rank) {
      Window corners = window;
#pragma unroll
      for (int axis = 0; axis < kMaxRank; ++axis) {
        if (axis < rank) corners[axis] = {0, window[axis].empty() ? 0 : 1};
      }
      corner_ = Window::iterator(corners);
    }

    [[gnu::always_inline]] constexpr Window operator*() const {
      Window slice = window_;
#pragma unroll
      for (int axis = 0; axis < kMaxRank; ++axis) {
        const int64_t start = (*corner_)[axis];
        if (axis >= rank_) slice[axis] = {start, start + 1};
      }
      return slice;
    }

    [[gnu::always_inline]] constexpr iterator& operator++() {
      ++corner_;
      return *this;
    }
    constexpr iterator operator++(int) {
      const iterator before = *this;
      ++corner_;
      return before;
    }

    constexpr bool operator==(const iterator& other) const { return corner_ == other.corner_; }
    constexpr bool operator==(std::default_sentinel_t end) const { return corner_ == end; }

   private:
    Window window_;
    Window::iterator corner_;
    int rank_ = 0;
  };

  [[gnu::always_inline]] constexpr SliceRange(const Window& window, int rank)
      : first_(window, rank) {}

  constexpr iterator begin() const { return first_; }
  constexpr std::default_sentinel_t end() const { return {}; }

 private:
  iterator first_;
};

constexpr Window::iterator Window::begin() const { return iterator(*this); }
constexpr Window::SliceRange Window::Slices(int rank) const { return {*this, rank}; }

// "[0, 640) by 16".
std::string ToString(const WindowAxis& axis);

// "[0, 640) by 16 x [0, 480)". Trailing axes with the one position 0 are left out.
std::string ToString(const Window& window);

}  // namespace weft
