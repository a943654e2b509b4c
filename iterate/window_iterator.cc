module;

#include <cstdint>

#include "tensor/status_macros.h"

module weft.iterate.window_iterator;

namespace weft {

absl::Status WindowIterator::Refusal(const Window& window, const Coordinates& first,
                                     const Coordinates& last) {
  WEFT_RETURN_IF_ERROR(window.Validate());
  const Shape counts = window.counts();
  const auto refuse = [&](const auto&... expected) {
    return absl::InvalidArgumentError(
        absl::StrCat("first is ", first, " and last is ", last, "; expected ", expected...));
  };
  if (!counts.Contains(first) || !counts.Contains(last)) {
    return refuse("both within the window's ", counts, " steps");
  }
  for (int axis = 3; axis < kMaxRank; ++axis) {
    if (first[axis] != last[axis]) return refuse("them to agree on axis ", axis);
  }
  return refuse("them in that order");
}

absl::Status WindowIterator::SetStep(int axis, int64_t step) {
  if (axis < 0 || axis > 2 || step < 1) {
    return absl::InvalidArgumentError(absl::StrCat("step is ", step, " on axis ", axis,
                                                   "; expected a positive step on axis 0, 1 or 2"));
  }
  window_[axis].step = step;
  return absl::OkStatus();
}

}  // namespace weft
