// New views of the same elements, with no copy. These work on every view and owning tensor, on the
// host and on the GPU.
//
// A result is isolated: filters treat its edge as the image's edge. Only Crop can be asked for
// anything else.
module;

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>

export module weft.tensor.subview;

export import weft.tensor.geometry;

export namespace weft {

// What a filter reads beyond the edge of a crop.
enum class Surroundings {
  kIsolated,  // The border, as if the crop were a whole image.
  kParent,    // The parent's pixels, and the border only beyond the parent's edge.
};

// A view, or an owner whose `view()` gives one. A temporary owner is not viewable.
template <class X>
concept Viewable = requires(X&& x, int64_t byte_offset, const Geometry& geometry) {
  { std::forward<X>(x).view().geometry() } -> std::convertible_to<Geometry>;
  std::forward<X>(x).view().Rebased(byte_offset, geometry);
};

// What `view()` gives for an X.
template <Viewable X>
using ViewType = decltype(std::declval<X>().view());

// The view type with no promise about its rows.
template <Viewable X>
using StridedViewType = typename ViewType<X>::Strided;

}  // namespace weft

namespace weft {

// A sub-view, relative to its parent's element (0, 0, ...).
struct Placement {
  int64_t byte_offset;
  Geometry geometry;
};

absl::StatusOr<Placement> PlaceCrop(const Geometry& parent, const Region& region,
                                    Surroundings surroundings);
absl::StatusOr<Placement> PlaceSlice(const Geometry& parent, int axis, int64_t index);
absl::StatusOr<Placement> PlacePermute(const Geometry& parent, std::span<const int> axes);
absl::StatusOr<Placement> PlaceLayout(const Geometry& parent, Layout layout);
absl::StatusOr<Placement> PlaceFlip(const Geometry& parent, int axis);
absl::StatusOr<Placement> PlaceBroadcast(const Geometry& parent, const Shape& shape);
absl::StatusOr<Placement> PlaceReshape(const Geometry& parent, const Shape& shape, Layout layout,
                                       int64_t element_size);

template <class V, class Place, class... Arguments>
absl::StatusOr<V> Derive(const V& parent, Place place, const Arguments&... arguments) {
  absl::StatusOr<Placement> placement = place(parent.geometry(), arguments...);
  if (!placement.ok()) return std::move(placement).status();
  return parent.Rebased(placement->byte_offset, placement->geometry);
}

}  // namespace weft

export namespace weft {

// The elements of `region`, with coordinates that start again at 0. Axes past the rank of the
// region's shape take the single element at the anchor.
template <Viewable X>
absl::StatusOr<ViewType<X>> Crop(X&& x, const Region& region,
                                 Surroundings surroundings = Surroundings::kIsolated) {
  return Derive(x.view(), PlaceCrop, region, surroundings);
}

// A rectangle of pixels through every channel and batch, in any layout.
template <Viewable X>
absl::StatusOr<ViewType<X>> CropRect(X&& x, const Rect& rect,
                                     Surroundings surroundings = Surroundings::kIsolated) {
  const auto view = x.view();
  return Crop(view, rect.In(view.geometry().shape, view.geometry().layout), surroundings);
}

// The elements at `index` on `axis`, without that axis. One channel of an interleaved image is a
// plain {W, H} image.
template <Viewable X>
absl::StatusOr<StridedViewType<X>> Slice(X&& x, int axis, int64_t index) {
  return Derive<StridedViewType<X>>(x.view(), PlaceSlice, axis, index);
}

// Axis i of the result is axis `axes[i]` of `x`: {1, 0} transposes an image. The layout's label
// stays as it is.
template <Viewable X>
absl::StatusOr<StridedViewType<X>> Permute(X&& x, std::initializer_list<int> axes) {
  return Derive<StridedViewType<X>>(x.view(), PlacePermute, std::span<const int>(axes));
}

// The same pixels and channels, with the axes in the order of `layout`.
template <Viewable X>
absl::StatusOr<StridedViewType<X>> InLayout(X&& x, Layout layout) {
  return Derive<StridedViewType<X>>(x.view(), PlaceLayout, layout);
}

// `x` backwards along `axis`.
template <Viewable X>
absl::StatusOr<StridedViewType<X>> Flip(X&& x, int axis) {
  return Derive<StridedViewType<X>>(x.view(), PlaceFlip, axis);
}

// `x` repeated along its axes of extent 1 until it has `shape`. It cannot be an output.
template <Viewable X>
absl::StatusOr<StridedViewType<X>> Broadcast(X&& x, const Shape& shape) {
  return Derive<StridedViewType<X>>(x.view(), PlaceBroadcast, shape);
}

// The same elements in the same order, under another shape. It is an error if that needs a copy, as
// merging padded rows does.
template <Viewable X>
absl::StatusOr<ViewType<X>> Reshape(X&& x, const Shape& shape, Layout layout = Layout::kNchw) {
  const auto view = x.view();
  auto reshaped = Derive(view, PlaceReshape, shape, layout, view.footprint().element_size);
  if constexpr (!std::same_as<ViewType<X>, StridedViewType<X>>) {
    if (reshaped.ok()) return reshaped->AsRows();
  }
  return reshaped;
}

}  // namespace weft
