// Typed views of anyone's memory. A view owns nothing, allocates nothing and is cheap to copy.
module;

#include <cassert>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

#include "tensor/status_macros.h"

export module weft.tensor.view;

export import weft.tensor.concepts;

export namespace weft {

// Use it as View or StridedView. As with std::span, `const T` makes it read-only.
template <class T, bool kRows>
class BasicView {
 public:
  using element_type = T;
  using value_type = std::remove_const_t<T>;
  using Strided = BasicView<T, false>;
  static constexpr bool kRowContiguous = kRows;

  constexpr BasicView() = default;

  // Dense elements starting at `data`.
  constexpr BasicView(T* data, const Shape& shape, Layout layout = Layout::kNchw)
      : data_(data), geometry_(Geometry::Dense(shape, sizeof(T), layout)) {}

  // `data` points at element (0, 0, ...). Nothing is checked: see Wrap.
  constexpr BasicView(T* data, std::same_as<Geometry> auto const& geometry)
      : data_(data), geometry_(geometry) {}

  // Any accessor with memory behind it: a tensor, a mapping, another view, a user's own type.
  template <StridedAccessor A>
    requires(!kRows || RowContiguousAccessor<A>) && std::same_as<ValueOf<A>, value_type> &&
                (!std::same_as<std::remove_cvref_t<A>, BasicView>) &&
                requires(A& accessor, T* pointer) { pointer = accessor.data(); }
  constexpr BasicView(A&& accessor)  // NOLINT(bugprone-forwarding-reference-overload)
      : data_(accessor.data()), geometry_(GeometryOf(accessor)) {}

  // A view of `memory` with element (0, 0, ...) at index `first`, or an error if `geometry` does
  // not fit there.
  static absl::StatusOr<BasicView> Wrap(std::span<T> memory, const Geometry& geometry,
                                        int64_t first = 0) {
    WEFT_RETURN_IF_ERROR(geometry.Validate("geometry", kSize));
    const ByteRange span = geometry.Span(kSize);
    const auto count = static_cast<int64_t>(memory.size());
    if (first < 0 || first > count || first * kSize < -span.begin ||
        (count - first) * kSize < span.end) {
      return absl::InvalidArgumentError(absl::StrCat("memory has ", count, " elements, but ",
                                                     geometry, " reaches from ", span.begin, " to ",
                                                     span.end, " bytes after index ", first));
    }
    const Strided view(memory.data() + first, geometry);
    if constexpr (kRows) {
      return view.AsRows();
    } else {
      return view;
    }
  }

  constexpr T* data() const { return data_; }
  constexpr const Geometry& geometry() const { return geometry_; }
  constexpr const Shape& shape() const { return geometry_.shape; }
  constexpr const Strides& strides() const { return geometry_.strides; }
  constexpr Layout layout() const { return geometry_.layout; }
  constexpr const Padding& margin() const { return geometry_.margin; }

  constexpr int64_t byte_stride(int axis) const { return geometry_.strides[axis]; }

  // A View's stride on axis 0 is part of its type, so only a StridedView can change that one.
  constexpr void set_byte_stride(int axis, int64_t bytes) {
    assert(!kRows || axis != 0 || bytes == kSize);
    geometry_.strides[axis] = bytes;
  }

  // The address that `at` has, with no check: it may lie in a tensor's padding.
  [[gnu::always_inline]] inline T* Pointer(Coordinates at) const {
    const int64_t along_row = kRows ? at[0] : 0;
    if constexpr (kRows) at[0] = 0;
    return Advanced(ByteOffset(at, strides())) + along_row;
  }

  // Element access. Bounds are checked in debug builds only.
  [[gnu::always_inline]] inline T& operator[](const Coordinates& at) const {
    assert(CanRead(*this, at));
    return *Pointer(at);
  }

  template <std::integral... Indices>
  [[gnu::always_inline]] inline T& operator()(Indices... indices) const {
    return (*this)[Coordinates{indices...}];
  }

  // The elements along axis 0, at the given coordinates on axes 1, 2, ...
  template <std::integral... Indices>
    requires kRows
  inline std::span<T> Row(Indices... indices) const {
    return {Pointer({0, indices...}), static_cast<size_t>(shape()[0])};
  }

  // The same elements as a View, or an error if those along axis 0 are not adjacent.
  absl::StatusOr<BasicView<T, true>> AsRows() const {
    const bool x_margin = layout() == Layout::kNchw && (margin().left | margin().right) != 0;
    if ((shape()[0] > 1 || x_margin) && byte_stride(0) != kSize) {
      return absl::InvalidArgumentError(
          absl::StrCat("the view is ", geometry_, "; expected stride ", kSize, " on axis 0"));
    }
    BasicView<T, true> rows(data_, geometry_);
    rows.set_byte_stride(0, kSize);
    return rows;
  }

  constexpr Footprint footprint() const {
    return {reinterpret_cast<intptr_t>(data_), geometry_, kSize};
  }

  // With Strided and geometry(), these two are what Crop and its kin ask of a view.
  constexpr BasicView view() const { return *this; }
  inline BasicView Rebased(int64_t byte_offset, const Geometry& geometry) const {
    return {Advanced(byte_offset), geometry};
  }

 private:
  static constexpr int64_t kSize = sizeof(T);

  [[gnu::always_inline]] inline T* Advanced(int64_t bytes) const {
    using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
    return reinterpret_cast<T*>(reinterpret_cast<Byte*>(data_) + bytes);
  }

  T* data_ = nullptr;
  Geometry geometry_;
};

// A view whose rows are contiguous, at any pitch. Loops over it are as fast as loops over pointers.
template <class T>
using View = BasicView<T, true>;

// A view with any strides, as Flip, Permute and Broadcast give. Every View converts to it.
template <class T>
using StridedView = BasicView<T, false>;

// The view of any strided accessor, keeping its constness and its row guarantee.
template <StridedAccessor A>
constexpr auto ViewOf(A&& accessor) {
  using T = std::remove_pointer_t<decltype(accessor.data())>;
  return BasicView<T, RowContiguousAccessor<A>>(accessor);
}

// A dense image with interleaved channels: `ImageView(pixels, {.width = 640, .height = 480})`.
template <class T>
constexpr View<T> ImageView(T* pixels, const FeatureShape& size) {
  return {pixels, size.In(size.image_layout()), size.image_layout()};
}

// The same with rows `pitch` bytes apart.
template <class T>
constexpr View<T> ImageView(T* pixels, const FeatureShape& size, int64_t pitch) {
  return {pixels, Geometry::Image(size, sizeof(T), pitch)};
}

}  // namespace weft

namespace weft {

template <class A>
struct Holding {
  using Type = A;
};

template <StridedAccessor A>
  requires std::is_lvalue_reference_v<A>
struct Holding<A> {
  using Type = decltype(ViewOf(std::declval<A>()));
};

// How an adaptor keeps an accessor that was passed as `A&&`: a temporary by value, a named strided
// one as a view, and any other by reference.
export template <class A>
using Held = typename Holding<A>::Type;

}  // namespace weft
