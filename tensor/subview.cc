module;

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "tensor/status_macros.h"

module weft.tensor.subview;

namespace weft {
namespace {

Geometry Isolated(Geometry geometry) {
  geometry.margin = {};
  return geometry;
}

absl::Status CheckAxis(const Shape& shape, int axis) {
  if (axis >= 0 && axis < shape.rank()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("axis is ", axis, "; expected one of the ",
                                                 shape.rank(), " axes of shape ", shape));
}

Geometry Permuted(const Geometry& parent, std::span<const int> axes) {
  Geometry child = Isolated(parent);
  for (int axis = 0; axis < static_cast<int>(axes.size()); ++axis) {
    child.shape.Set(axis, parent.shape[axes[axis]]);
    child.strides[axis] = parent.strides[axes[axis]];
  }
  return child;
}

}  // namespace

absl::StatusOr<Placement> PlaceCrop(const Geometry& parent, const Region& region,
                                    Surroundings surroundings) {
  if (!region.FitsIn(parent.shape)) {
    return absl::InvalidArgumentError(
        absl::StrCat("region is ", region, "; expected it to lie within shape ", parent.shape));
  }
  Geometry child{region.shape, parent.strides, parent.layout};
  // An empty crop may be anchored past the last element, where no pointer may point.
  if (region.shape.empty()) return Placement{0, child};
  if (surroundings == Surroundings::kParent) {
    const LayoutAxes axes = AxesOf(parent.layout);
    const auto after = [&](int axis) {
      return parent.shape[axis] - region.anchor[axis] - region.shape[axis];
    };
    child.margin = {.top = parent.margin.top + region.anchor[axes.y],
                    .right = parent.margin.right + after(axes.x),
                    .bottom = parent.margin.bottom + after(axes.y),
                    .left = parent.margin.left + region.anchor[axes.x]};
  }
  return Placement{ByteOffset(region.anchor, parent.strides), child};
}

absl::StatusOr<Placement> PlaceSlice(const Geometry& parent, int axis, int64_t index) {
  WEFT_RETURN_IF_ERROR(CheckAxis(parent.shape, axis));
  if (index < 0 || index >= parent.shape[axis]) {
    return absl::InvalidArgumentError(absl::StrCat("index is ", index, "; expected 0 to ",
                                                   parent.shape[axis] - 1, " on axis ", axis));
  }
  Geometry child{parent.shape.Without(axis), parent.strides, parent.layout};
  for (int later = axis + 1; later < kMaxRank; ++later) {
    child.strides[later - 1] = parent.strides[later];
  }
  if (axis == AxesOf(parent.layout).channel) child.layout = Layout::kNchw;
  return Placement{parent.shape.empty() ? 0 : index * parent.strides[axis], child};
}

absl::StatusOr<Placement> PlacePermute(const Geometry& parent, std::span<const int> axes) {
  constexpr std::array<int, kMaxRank> kInOrder = {0, 1, 2, 3, 4, 5};
  const int count = static_cast<int>(axes.size());
  if (count < parent.shape.rank() || count > kMaxRank ||
      !std::is_permutation(axes.begin(), axes.end(), kInOrder.begin())) {
    return absl::InvalidArgumentError(absl::StrCat("axes is {", absl::StrJoin(axes, ", "),
                                                   "}; expected each axis of shape ", parent.shape,
                                                   " once"));
  }
  return Placement{0, parent.shape.rank() == 0 ? parent : Permuted(parent, axes)};
}

absl::StatusOr<Placement> PlaceLayout(const Geometry& parent, Layout layout) {
  if (layout == parent.layout) return Placement{0, Isolated(parent)};
  Geometry child = Permuted(parent, layout == Layout::kNhwc ? std::array{2, 0, 1}  //
                                                            : std::array{1, 2, 0});
  child.layout = layout;
  return Placement{0, child};
}

absl::StatusOr<Placement> PlaceFlip(const Geometry& parent, int axis) {
  WEFT_RETURN_IF_ERROR(CheckAxis(parent.shape, axis));
  Geometry child = Isolated(parent);
  // The stride of a single element may be anything, even a number with no negative.
  if (parent.shape.empty() || parent.shape[axis] == 1) return Placement{0, child};
  child.strides[axis] = -parent.strides[axis];
  return Placement{(parent.shape[axis] - 1) * parent.strides[axis], child};
}

absl::StatusOr<Placement> PlaceBroadcast(const Geometry& parent, const Shape& shape) {
  WEFT_RETURN_IF_ERROR(shape.Validate());
  Geometry child{shape, parent.strides, parent.layout};
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (parent.shape[axis] == shape[axis]) continue;
    if (parent.shape[axis] != 1) {
      return absl::InvalidArgumentError(absl::StrCat("shape is ", shape, "; expected extent ",
                                                     parent.shape[axis], " on axis ", axis,
                                                     ", as in ", parent.shape));
    }
    child.strides[axis] = 0;
  }
  return Placement{0, child};
}

absl::StatusOr<Placement> PlaceReshape(const Geometry& parent, const Shape& shape, Layout layout,
                                       int64_t element_size) {
  WEFT_RETURN_IF_ERROR(shape.Validate());
  if (shape.element_count() != parent.shape.element_count()) {
    return absl::InvalidArgumentError(absl::StrCat("shape is ", shape, "; expected ",
                                                   parent.shape.element_count(),
                                                   " elements, as in ", parent.shape));
  }
  Geometry child = Geometry::Dense(shape, element_size, layout);
  if (shape.empty()) {
    WEFT_RETURN_IF_ERROR(child.Validate("the reshaped view", element_size));
    return Placement{0, child};
  }

  // Each new axis is cut from a run of evenly spaced elements, which grows by the parent's axes for
  // as long as they continue it.
  int64_t run = 1;
  int64_t stride = element_size;
  int next = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    for (; run % shape[axis] != 0; run *= parent.shape[next++]) {
      if (run == 1) stride = parent.strides[next];
      if (parent.shape[next] != 1 && parent.strides[next] != stride * run) {
        return absl::InvalidArgumentError(
            absl::StrCat("shape is ", shape, ", which ", parent, " cannot take without a copy"));
      }
    }
    child.strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return Placement{0, child};
}

}  // namespace weft
