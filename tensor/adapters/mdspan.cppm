// Views of an mdspan's elements and the reverse, with no copy. It works with std::mdspan and with
// the reference implementation, and includes neither.
//
// The axes are reversed, so that `span[y, x]` is `view(x, y)` and the default layouts agree.
module;

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tensor/status_macros.h"

export module weft.tensor.adapters.mdspan;

export import weft.tensor.view;

export namespace weft {

// An mdspan of up to six axes with a strided layout over a plain pointer.
template <class M>
concept StridedMdspan = M::is_always_strided() && M::rank() <= kMaxRank &&
                        std::same_as<typename M::data_handle_type, typename M::element_type*> &&
                        std::same_as<typename M::reference, typename M::element_type&>;

// The view of `span`. Rank 0 gives shape {1}. AsRows makes a View of it.
template <StridedMdspan M>
constexpr StridedView<typename M::element_type> FromMdspan(const M& span,
                                                           Layout layout = Layout::kNchw) {
  constexpr int64_t kSize = sizeof(typename M::element_type);
  Geometry geometry = Geometry::Dense({1}, kSize, layout);
  if constexpr (M::rank() > 0) {
    for (int axis = 0; axis < int{M::rank()}; ++axis) {
      geometry.shape.Set(axis, static_cast<int64_t>(span.extent(M::rank() - 1 - axis)));
      geometry.strides[axis] = static_cast<int64_t>(span.stride(M::rank() - 1 - axis)) * kSize;
    }
  }
  if (geometry.shape.empty()) return {span.data_handle(), geometry};
  // A layout may put the first element anywhere.
  return {&span[std::array<typename M::index_type, M::rank()>{}], geometry};
}

// The mdspan of type M over `accessor`. It is an error if M's rank, static extents, index type or
// layout cannot describe it. No mdspan can describe a flipped or a broadcast view.
template <StridedMdspan M, StridedAccessor A>
  requires std::constructible_from<StridedView<typename M::element_type>, A&>
absl::StatusOr<M> ToMdspan(A&& accessor) {
  using Index = typename M::index_type;
  using Mapping = typename M::mapping_type;
  constexpr int kRank = M::rank();
  constexpr int64_t kSize = sizeof(typename M::element_type);
  const StridedView<typename M::element_type> view = accessor;
  const Geometry& geometry = view.geometry();
  const Shape& shape = geometry.shape;
  const auto refuse = [&](const auto&... expected) {
    return absl::InvalidArgumentError(
        absl::StrCat("view is ", geometry, "; expected ", expected...));
  };
  WEFT_RETURN_IF_ERROR(geometry.Validate("view", kSize));
  if (shape.element_count(kRank) != 1) return refuse("at most ", kRank, " axes");
  if (!geometry.HasDistinctElements(kSize)) return refuse("elements that do not overlap");

  std::array<Index, kRank> extents{};
  std::array<Index, kRank> strides{};
  const int64_t span = geometry.Span(kSize).size() / kSize;
  for (int axis = 0; axis < kRank; ++axis) {
    const size_t rank = kRank - 1 - axis;
    const size_t fixed = M::static_extent(rank);
    if (fixed != SIZE_MAX && std::cmp_not_equal(fixed, shape[axis])) {
      return refuse("extent ", fixed, " on axis ", axis);
    }
    if (!std::in_range<Index>(span) || !std::in_range<Index>(shape[axis])) {
      return refuse("a size that the index type can hold");
    }
    // A stride that is never used must still be positive.
    const bool used = shape[axis] > 1 && !shape.empty();
    const int64_t stride = used ? geometry.strides[axis] : kSize;
    if (stride <= 0 || stride % kSize != 0) return refuse("positive strides of whole elements");
    extents[rank] = static_cast<Index>(shape[axis]);
    strides[rank] = static_cast<Index>(stride / kSize);
  }

  const typename M::extents_type sizes(extents);
  if constexpr (std::constructible_from<Mapping, decltype(sizes), decltype(strides)>) {
    return M(view.data(), Mapping(sizes, strides));
  } else {
    const M result(view.data(), Mapping(sizes));
    if (shape.empty() || Coincide(FromMdspan(result).footprint(), view.footprint())) return result;
    return refuse("the strides of the mdspan's layout, ", FromMdspan(result).strides());
  }
}

}  // namespace weft
