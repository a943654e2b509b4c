module;

#include <algorithm>
#include <cstdint>

module weft.border.valid_region;

namespace weft {

Region Intersection(const Region& a, const Region& b) {
  Region both;
  for (int axis = 0; axis < kMaxRank; ++axis) {
    both.anchor[axis] = std::max(a.anchor[axis], b.anchor[axis]);
    const int64_t end = std::min(a.anchor[axis] + a.shape[axis], b.anchor[axis] + b.shape[axis]);
    const int64_t extent = std::max<int64_t>(end - both.anchor[axis], 0);
    if (axis < std::max(a.shape.rank(), b.shape.rank()) || extent != 1)
      both.shape.Set(axis, extent);
  }
  return both;
}

Region ValidRegionAfterFilter(const Geometry& input, const Region& valid, const Padding& reach,
                              const Border& border) {
  if (valid.shape.empty()) return valid;
  Region region = valid;
  const auto shrink = [&](int axis, int64_t margin_before, int64_t margin_after,
                          int64_t reach_before, int64_t reach_after) {
    const int64_t extent = input.shape[axis];
    const int64_t whole = margin_before + extent + margin_after;
    int64_t first = valid.anchor[axis];
    int64_t end = first + valid.shape[axis];
    // The pixels that can be relied on, counted from the start of the margin.
    const int64_t good_first = first == 0 ? 0 : margin_before + first;
    const int64_t good_end = end == extent ? whole : margin_before + end;
    // How many pixels in a row are good, from `start` in `direction`, up to `most`.
    const auto good_run = [&](int64_t start, int64_t direction, int64_t most) {
      for (int64_t run = 0; run < most; ++run) {
        const int64_t index = BorderIndex(border.mode, start + run * direction, whole);
        const bool good = index == kNoElement ? border.mode == BorderMode::kConstant
                                              : index >= good_first && index < good_end;
        if (!good) return run;
        if (run > 3 * whole) break;  // Every border repeats by now.
      }
      return most;
    };
    const int64_t lost_before =
        reach_before - good_run(margin_before + first - 1, -1, reach_before);
    const int64_t lost_after = reach_after - good_run(margin_before + end, 1, reach_after);
    first += std::min(lost_before, end - first);
    end -= std::min(lost_after, end - first);
    region.anchor[axis] = first;
    if (end - first != valid.shape[axis]) region.shape.Set(axis, end - first);
  };
  const LayoutAxes axes = AxesOf(input.layout);
  shrink(axes.x, input.margin.left, input.margin.right, reach.left, reach.right);
  shrink(axes.y, input.margin.top, input.margin.bottom, reach.top, reach.bottom);
  return region;
}

Region ValidRegionAfterFilter(const TensorInfo& input, const Padding& reach, const Border& border) {
  return ValidRegionAfterFilter({input.shape(), input.strides(), input.layout()},
                                input.valid_region(), reach, border);
}

}  // namespace weft
