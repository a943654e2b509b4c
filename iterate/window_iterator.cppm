module;

#include <concepts>
#include <cstdint>

export module weft.iterate.window_iterator;

export import weft.iterate.window;
import weft.iterate.loop;

export namespace weft {

// Walks a run of a window's points in reading order, so its first and last rows may be partial.
// That lets work be dealt out evenly however few rows there are. It can be used any number of
// times.
class WindowIterator {
 public:
  // The run from `first` to `last`, both included, each given as a number of steps along each axis.
  // They must be points of the window, in that order, and agree on axes 3 and up.
  [[gnu::always_inline]] static inline absl::StatusOr<WindowIterator> Create(
      const Window& window, const Coordinates& first, const Coordinates& last) {
    bool valid = true;
    bool in_order = true;
#pragma unroll
    for (int axis = 0; axis < kMaxRank; ++axis) {
      const int64_t count = window[axis].count();
      valid &= first[axis] >= 0 && first[axis] < count && last[axis] >= 0 && last[axis] < count;
      valid &= axis < 3 || first[axis] == last[axis];
      if (first[axis] != last[axis]) in_order = first[axis] < last[axis];
    }
    // The copies leave the arguments free to stay in registers.
    if (!valid || !in_order) return Refusal(Window(window), Coordinates(first), Coordinates(last));
    return WindowIterator(window, window.PositionOf(first), window.PositionOf(last));
  }

  // The coordinates of the two ends.
  inline const Coordinates& start_position() const { return first_; }
  inline const Coordinates& end_position() const { return last_; }

  // Changes the step on axis 0, 1 or 2, also from within a callback. The ends stay where they are:
  // the walk stops before it would pass the last.
  absl::Status SetStep(int axis, int64_t step);

  // Calls `visit(coordinates)` at each point of the run. Before the first row of each plane, and
  // before each row that spans other columns than the one above, it calls
  // `on_new_row_size(x_begin, x_end)`. `x_end` is exclusive, and never past the window's end.
  template <std::invocable<int64_t, int64_t> OnNewRowSize, std::invocable<const Coordinates&> Visit>
  [[gnu::always_inline]] inline void Iterate3D(OnNewRowSize on_new_row_size, Visit visit) const {
    for (int64_t z = first_[2];; z += window_[2].step) {
      WalkPlane(z, on_new_row_size, visit);
      if (last_[2] - z < window_[2].step) return;
    }
  }

  // The same for the part of the run that lies in its first plane.
  template <std::invocable<int64_t, int64_t> OnNewRowSize, std::invocable<const Coordinates&> Visit>
  [[gnu::always_inline]] inline void Iterate2D(OnNewRowSize on_new_row_size, Visit visit) const {
    WalkPlane(first_[2], on_new_row_size, visit);
  }

 private:
  inline WindowIterator(const Window& window, const Coordinates& first, const Coordinates& last)
      : window_(window),
        first_(first),
        last_(last),
        last_x_end_(last[0] + window[0].LengthAt(last[0])) {}

  static absl::Status Refusal(const Window& window, const Coordinates& first,
                              const Coordinates& last);

  template <class OnNewRowSize, class Visit>
  [[gnu::always_inline]] inline void WalkPlane(int64_t z, OnNewRowSize& on_new_row_size,
                                               Visit& visit) const {
    const Coordinates first = first_;
    const int64_t last_y = z == last_[2] ? last_[1] : window_[1].end - 1;
    int64_t y = z == first[2] ? first[1] : window_[1].start;
    while (true) {
      // The rows from y that span the same columns: a partial one, or all the full ones.
      const bool ends_short = z == last_[2] && last_x_end_ != window_[0].end;
      const int64_t begin = z == first[2] && y == first[1] ? first[0] : window_[0].start;
      const int64_t end = ends_short && y == last_y ? last_x_end_ : window_[0].end;
      const bool full = begin == window_[0].start && end == window_[0].end;
      const int64_t y_end = !full ? y + 1 : ends_short ? last_y : last_y + 1;
      on_new_row_size(begin, end);

      const WindowAxis rows{y, y_end, window_[1].step};
      const auto at = [&](int axis) { return WindowAxis{first[axis], first[axis] + 1}; };
      ForEach(Window({begin, end, window_[0].step}, rows, {z, z + 1}, at(3), at(4), at(5)),
              [&](const Coordinates& point) { [[clang::always_inline]] visit(point); });
      y = rows[rows.count() - 1];
      if (last_y - y < rows.step) return;
      y += rows.step;
    }
  }

  Window window_;
  Coordinates first_;
  Coordinates last_;
  int64_t last_x_end_;
};

}  // namespace weft
