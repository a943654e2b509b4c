module;

#include <algorithm>
#include <cstdint>

#include "tensor/status_macros.h"

module weft.iterate.loop;

namespace weft {

absl::Status CheckWindow(const Window& window, const Shape& shape) {
  WEFT_RETURN_IF_ERROR(window.Validate());
  if (window.FitsIn(shape)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("window is ", window, "; expected it to lie within shape ", shape));
}

Geometry SampledGeometry(const Geometry& parent, const Window& window) {
  Geometry child{window.counts(), parent.strides, parent.layout};
  for (int axis = 0; axis < parent.shape.rank(); ++axis) {
    child.shape.Set(axis, child.shape[axis]);
    if (child.shape[axis] > 1 && !child.shape.empty()) child.strides[axis] *= window[axis].step;
  }
  return child;
}

bool NextPlane(const Window& window, Coordinates& at) {
  for (int axis = 2; axis < kMaxRank; ++axis) {
    if (window[axis].end - at[axis] > window[axis].step) {
      at[axis] += window[axis].step;
      return true;
    }
    at[axis] = window[axis].start;
  }
  return false;
}

void ParallelFor(const Window& window, absl::FunctionRef<void(const Window&)> task) {
  const Shape counts = window.counts();
  if (counts.empty()) return;
  // Spare pieces let the threads that finish first take over from one that was held up.
  const int64_t wanted = Concurrency() == 1 ? 1 : 4 * Concurrency();
  int axis = kMaxRank - 1;
  for (int finer = axis - 1; finer >= 0 && counts[axis] < wanted; --finer) {
    if (counts[finer] > counts[axis]) axis = finer;
  }
  const int64_t pieces = std::min(wanted, counts[axis]);
  ParallelFor(pieces, [&](int64_t index) { task(window.Split(axis, index, pieces)); });
}

}  // namespace weft
