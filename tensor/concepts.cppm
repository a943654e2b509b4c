// What generic code asks of a tensor. Each concept is shown with the least type that models it.
module;

#include <concepts>
#include <cstdint>
#include <type_traits>

export module weft.tensor.concepts;

export import weft.tensor.geometry;

export namespace weft {

// The type of the values in an accessor, without const.
template <class A>
using ValueOf = typename std::remove_cvref_t<A>::value_type;

// Has a shape, and a value at each coordinate in it. It needs no memory.
//
//   struct Ramp {
//     using value_type = int;
//     weft::Shape shape() const { return {16, 16}; }
//     int operator[](const weft::Coordinates& at) const { return at[0]; }
//   };
//
// It may also have `Layout layout() const` and `Padding margin() const`: see LayoutOf and MarginOf.
// One that adapts a view should pass on its `footprint()`, so that overlapping arguments are seen.
template <class A>
concept ReadableAccessor = requires(const std::remove_cvref_t<A>& a, const Coordinates& at) {
  typename ValueOf<A>;
  { a.shape() } -> std::convertible_to<Shape>;
  { a[at] } -> std::convertible_to<ValueOf<A>>;
};

// Its elements can also be assigned, through a reference or through a proxy whose assignment is
// const. The least one is a readable accessor with
//
//   int& operator[](const weft::Coordinates& at);
template <class A>
concept WritableAccessor =
    ReadableAccessor<A> && requires(A& a, const Coordinates& at, ValueOf<A> value) {
      // The cast rejects an element returned by value, to which an assignment would be lost.
      const_cast<const decltype(a[at])&&>(a[at]) = value;
    };

// Its elements lie in host memory, the one at `at` being ByteOffset(at, strides()) bytes from
// data(). Tuned code takes these. The least one is a readable accessor with
//
//   const int* data() const;
//   weft::Strides strides() const;
template <class A>
concept StridedAccessor = ReadableAccessor<A> && requires(A& a) {
  { a.data() } -> std::convertible_to<const ValueOf<A>*>;
  { a.strides() } -> std::convertible_to<Strides>;
};

// Its type promises that neighbours along axis 0 are neighbours in memory, so that loops over it
// vectorise. The least one is a strided accessor with
//
//   static constexpr bool kRowContiguous = true;
template <class A>
concept RowContiguousAccessor = StridedAccessor<A> && std::remove_cvref_t<A>::kRowContiguous;

// Is addressed by meaning, whatever its layout. FeatureReader makes one of any readable accessor.
//
//   struct Ones {
//     using value_type = float;
//     weft::FeatureShape feature_shape() const { return {.width = 7, .height = 7}; }
//     float at(int64_t batch, int64_t channel, int64_t row, int64_t column) const { return 1; }
//   };
template <class A>
concept FeatureMapAccessor = requires(const std::remove_cvref_t<A>& a, int64_t index) {
  typename ValueOf<A>;
  { a.feature_shape() } -> std::convertible_to<FeatureShape>;
  { a.at(index, index, index, index) } -> std::convertible_to<ValueOf<A>>;
};

// Lends out an accessor, for as long as that object lives. Host and GPU tensors both do, so code
// that maps first runs on either. After MapWrite the old values cannot be relied on, and every
// element must be written.
//
//   struct Store {
//     absl::StatusOr<weft::View<const float>> MapRead() const;
//     absl::StatusOr<weft::View<float>> MapWrite();
//     absl::StatusOr<weft::View<float>> MapReadWrite();
//   };
template <class T>
concept Mappable =
    requires(std::remove_cvref_t<T>& tensor, const std::remove_cvref_t<T>& constant) {
      { constant.MapRead().ok() } -> std::same_as<bool>;
      { *constant.MapRead() } -> ReadableAccessor;
      { *tensor.MapWrite() } -> WritableAccessor;
      { *tensor.MapReadWrite() } -> WritableAccessor;
    };

// An accessor's layout, or `otherwise` if it states none.
template <ReadableAccessor A>
constexpr Layout LayoutOf(const A& accessor, Layout otherwise = Layout::kNchw) {
  if constexpr (requires { accessor.layout(); }) {
    return accessor.layout();
  } else {
    return otherwise;
  }
}

// How far outside its shape an accessor can be read; not at all if it states nothing.
template <ReadableAccessor A>
constexpr Padding MarginOf(const A& accessor) {
  if constexpr (requires { accessor.margin(); }) {
    return accessor.margin();
  } else {
    return {};
  }
}

// Where the elements of a strided accessor lie.
template <StridedAccessor A>
constexpr Geometry GeometryOf(const A& accessor) {
  return {accessor.shape(), accessor.strides(), LayoutOf(accessor), MarginOf(accessor)};
}

// Whether `at` is within an accessor's shape or its margin.
template <ReadableAccessor A>
constexpr bool CanRead(const A& accessor, Coordinates at) {
  const LayoutAxes axes = AxesOf(LayoutOf(accessor));
  const Padding margin = MarginOf(accessor);
  Shape reach = accessor.shape();
  if (reach.empty()) return false;
  reach.Set(axes.x, margin.left + reach[axes.x] + margin.right);
  reach.Set(axes.y, margin.top + reach[axes.y] + margin.bottom);
  at[axes.x] += margin.left;
  at[axes.y] += margin.top;
  return reach.Contains(at);
}

}  // namespace weft
