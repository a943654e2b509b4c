// Access by (channel, row, column), in the same order whatever the layout.
module;

#include <cassert>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

export module weft.tensor.feature;

export import weft.tensor.view;

export namespace weft {

// A feature map over an accessor of up to four axes, or over a dense buffer:
//
//   FeatureReader reader(tensor);                  // in the tensor's own layout
//   FeatureReader reader(buffer, size, kNhwc);
//   float value = reader.at(channel, row, column);
//
// L is Layout, or the type of kNchw or kNhwc; the latter takes the choice out of inner loops. It is
// also a readable accessor, with the coordinates of its layout.
template <ReadableAccessor A, std::convertible_to<Layout> L = Layout>
class FeatureReader {
 public:
  using value_type = ValueOf<A>;
  static constexpr bool kRowContiguous = RowContiguousAccessor<A>;

  template <ReadableAccessor B>
    requires std::constructible_from<A, B>
  constexpr explicit FeatureReader(B&& accessor)  // NOLINT(bugprone-forwarding-reference-overload)
      : accessor_(std::forward<B>(accessor)), layout_(LayoutOf(accessor_)) {}

  // Takes the accessor's axes to be in `layout`, whatever it says itself.
  template <ReadableAccessor B>
  constexpr FeatureReader(B&& accessor, L layout)
      : accessor_(std::forward<B>(accessor)), layout_(layout) {}

  template <class T>
  constexpr FeatureReader(T* buffer, const FeatureShape& size, L layout)
      : accessor_(buffer, size.In(layout), layout), layout_(layout) {}

  constexpr Shape shape() const { return accessor_.shape(); }
  constexpr Layout layout() const { return layout_; }
  constexpr Padding margin() const {
    return layout() == LayoutOf(accessor_) ? MarginOf(accessor_) : Padding{};
  }
  constexpr FeatureShape feature_shape() const { return FeatureShape::Of(shape(), layout_); }

  // Over memory it is a strided accessor as well, which generic algorithms make use of.
  constexpr const value_type* data() const
    requires StridedAccessor<A>
  {
    return accessor_.data();
  }
  constexpr Strides strides() const
    requires StridedAccessor<A>
  {
    return accessor_.strides();
  }
  constexpr Footprint footprint() const
    requires requires(const A& accessor) { accessor.footprint(); }
  {
    return accessor_.footprint();
  }

  constexpr value_type operator[](const Coordinates& at) const { return accessor_[at]; }

  constexpr value_type at(int64_t batch, int64_t channel, int64_t row, int64_t column) const {
    return At(accessor_, batch, channel, row, column);
  }
  constexpr value_type at(int64_t channel, int64_t row, int64_t column) const {
    return at(0, channel, row, column);
  }

 protected:
  template <class B>
  [[gnu::always_inline]] constexpr decltype(auto) At(B& accessor, int64_t batch, int64_t channel,
                                                     int64_t row, int64_t column) const {
    if constexpr (std::same_as<L, Layout> && StridedAccessor<A> &&
                  std::is_arithmetic_v<value_type>) {
      // Choosing among strides, not coordinates, is work that leaves the loop. With them counted in
      // elements, the compiler also adds a vectorised loop for the case that one is 1.
      assert(CanRead(accessor, FeatureCoordinates(layout_, batch, channel, row, column)));
      const Strides strides = Relaid(Strides(accessor.strides()), layout_, Layout::kNchw);
      constexpr int64_t kSize = sizeof(value_type);
      return accessor.data()[batch * (strides[3] / kSize) + channel * (strides[2] / kSize) +
                             row * (strides[1] / kSize) + column * (strides[0] / kSize)];
    } else {
      return accessor[FeatureCoordinates(layout_, batch, channel, row, column)];
    }
  }

  A accessor_;
  [[no_unique_address]] L layout_;
};

// A FeatureReader whose elements can be assigned: `writer.at(channel, row, column) = value`.
template <WritableAccessor A, std::convertible_to<Layout> L = Layout>
class FeatureWriter : public FeatureReader<A, L> {
  using Reader = FeatureReader<A, L>;

 public:
  using Reader::at;
  using Reader::data;
  using Reader::Reader;
  using Reader::operator[];

  constexpr auto* data()
    requires StridedAccessor<A>
  {
    return this->accessor_.data();
  }

  constexpr decltype(auto) operator[](const Coordinates& at) { return this->accessor_[at]; }

  constexpr decltype(auto) at(int64_t batch, int64_t channel, int64_t row, int64_t column) {
    return this->At(this->accessor_, batch, channel, row, column);
  }
  constexpr decltype(auto) at(int64_t channel, int64_t row, int64_t column) {
    return at(0, channel, row, column);
  }
};

// An accessor is kept as Held says, and a buffer as a view.
template <ReadableAccessor A>
FeatureReader(A&&) -> FeatureReader<Held<A>>;
template <ReadableAccessor A, class L>
FeatureReader(A&&, L) -> FeatureReader<Held<A>, L>;
template <class T, class L>
FeatureReader(T*, const FeatureShape&, L) -> FeatureReader<View<const T>, L>;

// The same for a writer.
template <WritableAccessor A>
FeatureWriter(A&&) -> FeatureWriter<Held<A>>;
template <WritableAccessor A, class L>
FeatureWriter(A&&, L) -> FeatureWriter<Held<A>, L>;
template <class T, class L>
FeatureWriter(T*, const FeatureShape&, L) -> FeatureWriter<View<T>, L>;

}  // namespace weft
