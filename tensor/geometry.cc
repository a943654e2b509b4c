module;

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

module weft.tensor.geometry;

namespace weft {
namespace {

// The lowest and highest coordinate that may be read on an axis.
struct Reach {
  int64_t first;
  int64_t last;
};

Reach ReachOf(const Geometry& geometry, int axis) {
  const LayoutAxes axes = AxesOf(geometry.layout);
  const Padding& margin = geometry.margin;
  const int64_t last = geometry.shape[axis] - 1;
  if (axis == axes.x) return {-margin.left, last + margin.right};
  if (axis == axes.y) return {-margin.top, last + margin.bottom};
  return {0, last};
}

// A margin can lie along the height of a shape whose rank is too low to have one.
int AxesInUse(const Geometry& geometry) { return std::max(geometry.shape.rank(), 3); }

// The bytes reached along the axes whose stride `counts`.
template <class Predicate>
ByteRange SpanAlong(const Geometry& geometry, int64_t element_size, Predicate counts) {
  ByteRange span{0, element_size};
  for (int axis = 0; axis < AxesInUse(geometry); ++axis) {
    const int64_t stride = geometry.strides[axis];
    if (!counts(stride)) continue;
    const auto [first, last] = ReachOf(geometry, axis);
    span.begin += std::min(first * stride, last * stride);
    span.end += std::max(first * stride, last * stride);
  }
  return span;
}

// Axes whose strides are multiples of `period` do not move an address modulo `period`. If what the
// other axes reach falls in different parts of the period, the views cannot meet.
bool DisjointModulo(int64_t period, const Footprint& a, const Footprint& b) {
  if (period == 0) return false;
  const auto moves = [period](int64_t stride) { return stride % period != 0; };
  const ByteRange in_a = SpanAlong(a.geometry, a.element_size, moves);
  const ByteRange in_b = SpanAlong(b.geometry, b.element_size, moves);
  int64_t gap = (b.address + in_b.begin - a.address - in_a.begin) % period;
  if (gap < 0) gap += period;
  return gap >= in_a.size() && in_b.size() <= period - gap;
}

[[gnu::cold]] absl::Status Invalid(std::string_view name, const Geometry& geometry,
                                   std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat(name, " is ", geometry, why));
}

}  // namespace

absl::Status Geometry::Validate(std::string_view name, int64_t element_size) const {
  WEFT_RETURN_IF_ERROR(shape.Validate(name));
  if ((margin.top | margin.right | margin.bottom | margin.left) < 0) {
    return Invalid(name, *this, "; expected no negative margin");
  }
  const LayoutAxes axes = AxesOf(layout);
  const int64_t alignment = element_size & -element_size;
  int64_t bytes = 0;
  bool overflow = __builtin_mul_overflow(shape.element_count(), element_size, &bytes);
  int64_t span = element_size;
  for (int axis = 0; axis < AxesInUse(*this); ++axis) {
    int64_t steps = std::max<int64_t>(shape[axis] - 1, 0);
    if (axis == axes.x || axis == axes.y) {
      overflow |= __builtin_add_overflow(steps, axis == axes.x ? margin.left : margin.top, &steps);
      overflow |=
          __builtin_add_overflow(steps, axis == axes.x ? margin.right : margin.bottom, &steps);
    }
    if (steps == 0) continue;
    if ((strides[axis] & (alignment - 1)) != 0) {
      return Invalid(name, *this,
                     absl::StrCat("; expected strides that are multiples of ", alignment));
    }
    overflow |= __builtin_mul_overflow(strides[axis], strides[axis] < 0 ? -steps : steps, &bytes);
    overflow |= __builtin_add_overflow(span, bytes, &span);
  }
  if (overflow) return Invalid(name, *this, ", whose size in bytes overflows 64 bits");
  return absl::OkStatus();
}

ByteRange Geometry::Span(int64_t element_size) const {
  if (shape.empty()) return {};
  if (!margin.empty()) return SpanAlong(*this, element_size, [](int64_t) { return true; });
  ByteRange span{0, element_size};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t reach = (shape[axis] - 1) * strides[axis];
    span.begin += std::min<int64_t>(reach, 0);
    span.end += std::max<int64_t>(reach, 0);
  }
  return span;
}

bool Geometry::HasDistinctElements(int64_t element_size) const {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] <= 1) continue;
    const int64_t step = std::abs(strides[axis]);
    int64_t finer = element_size;
    for (int other = 0; other < shape.rank(); ++other) {
      if (other != axis && shape[other] > 1 && std::abs(strides[other]) <= step) {
        finer += (shape[other] - 1) * std::abs(strides[other]);
      }
    }
    if (step < finer) return shape.empty();
  }
  return true;
}

bool MayOverlap(const Footprint& a, const Footprint& b) {
  const ByteRange in_a = a.geometry.Span(a.element_size);
  const ByteRange in_b = b.geometry.Span(b.element_size);
  if (in_a.size() == 0 || in_b.size() == 0) return false;
  const int64_t distance = b.address - a.address;
  if (in_a.end - distance <= in_b.begin || in_b.end <= in_a.begin - distance) return false;
  for (const Geometry* geometry : {&a.geometry, &b.geometry}) {
    for (int axis = 0; axis < geometry->shape.rank(); ++axis) {
      if (geometry->shape[axis] > 1 && DisjointModulo(std::abs(geometry->strides[axis]), a, b)) {
        return false;
      }
    }
  }
  return true;
}

bool Coincide(const Footprint& a, const Footprint& b) {
  const Shape& shape = a.geometry.shape;
  if (a.address != b.address || a.element_size != b.element_size) return false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && a.geometry.strides[axis] != b.geometry.strides[axis]) return false;
  }
  return shape.Matches(b.geometry.shape);
}

std::string ToString(const Geometry& geometry) {
  Strides in_use;
  for (int axis = 0; axis < geometry.shape.rank(); ++axis) in_use[axis] = geometry.strides[axis];
  std::string text = absl::StrCat(geometry.shape, " ", geometry.layout, ", strides ", in_use);
  if (!geometry.margin.empty()) absl::StrAppend(&text, ", margin ", geometry.margin);
  return text;
}

}  // namespace weft
