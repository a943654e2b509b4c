module;

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

module weft.tensor.shape;

namespace weft {

absl::StatusOr<Shape> Shape::FromExtents(std::span<const int64_t> extents) {
  if (extents.size() > kMaxRank) {
    return absl::InvalidArgumentError(
        absl::StrCat("extents has ", extents.size(), " axes; expected at most ", kMaxRank));
  }
  Shape shape;
  for (const int64_t extent : extents) shape.Set(shape.rank(), extent);
  WEFT_RETURN_IF_ERROR(shape.Validate());
  return shape;
}

absl::Status Shape::Validate(std::string_view name) const {
  int64_t count = 1;
  for (int axis = 0; axis < rank_; ++axis) {
    if (extents_[axis] < 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(name, " is ", *this, "; expected no negative extent"));
    }
    // Zeros are left out, so that every partial product of a valid shape fits as well.
    if (__builtin_mul_overflow(count, std::max<int64_t>(extents_[axis], 1), &count)) {
      return absl::InvalidArgumentError(
          absl::StrCat(name, " is ", *this, ", whose element count overflows 64 bits"));
    }
  }
  return absl::OkStatus();
}

Shape Shape::Collapsed(int count, int first) const {
  first = std::clamp(first, 0, rank_);
  const int last = first + std::clamp(count, 0, rank_ - first);
  if (last - first < 2) return *this;
  Shape collapsed = *this;
  collapsed.extents_[first] = element_count(first, last);
  for (int axis = first + 1; axis < last; ++axis) collapsed = collapsed.Without(first + 1);
  return collapsed;
}

Shape Shape::Without(int axis) const {
  if (axis < 0 || axis >= rank_) return *this;
  Shape rest{1};
  for (int from = 0, to = 0; from < rank_; ++from) {
    if (from != axis) rest.Set(to++, extents_[from]);
  }
  return rest;
}

absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b) {
  if (a.rank() == 0) return b;
  if (b.rank() == 0) return a;
  Shape both;
  for (int axis = 0; axis < std::max(a.rank(), b.rank()); ++axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) {
      return absl::InvalidArgumentError(absl::StrCat("shapes ", a, " and ", b, " differ on axis ",
                                                     axis, "; expected equal extents, or a 1"));
    }
    both.Set(axis, a[axis] == 1 ? b[axis] : a[axis]);
  }
  WEFT_RETURN_IF_ERROR(both.Validate("the broadcast shape"));
  return both;
}

absl::Status ExpectShape(std::string_view name, const Shape& actual, const Shape& expected) {
  if (actual.Matches(expected)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(name, " has shape ", actual, "; expected ", expected));
}

std::string ToString(const Shape& shape) {
  if (shape.rank() == 0) return "()";
  std::string text = absl::StrCat(shape[0]);
  for (int axis = 1; axis < shape.rank(); ++axis) absl::StrAppend(&text, "x", shape[axis]);
  return text;
}

}  // namespace weft
