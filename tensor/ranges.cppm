// A view's elements and rows as random-access ranges, for the standard algorithms.
module;

#include <compare>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <type_traits>
#include <utility>

export module weft.tensor.ranges;

export import weft.tensor.view;

export namespace weft {

// What ElementsOf and RowsOf give. Its iterators are valid while it lives.
template <class T, bool kOfRows>
class ViewRange {
 public:
  class iterator {
   public:
    using iterator_category = std::random_access_iterator_tag;
    using reference = std::conditional_t<kOfRows, std::span<T>, T&>;
    using value_type = std::remove_cvref_t<reference>;
    using difference_type = std::ptrdiff_t;

    iterator() = default;
    inline iterator(const ViewRange& range, int64_t index) : range_(&range) { Seek(index); }

    inline reference operator*() const {
      T* const first = range_->items_.Rebased(offset_, {}).data();
      if constexpr (kOfRows) {
        return {first, range_->row_length_};
      } else {
        return *first;
      }
    }
    inline reference operator[](difference_type steps) const { return *(*this + steps); }

    inline iterator& operator+=(difference_type steps) {
      // Within a run along the fastest axis, a step needs no division.
      if (const int64_t x = x_ + steps; x >= 0 && x < range_->items_.shape()[0]) [[likely]] {
        x_ = x;
        index_ += steps;
        offset_ += steps * range_->items_.byte_stride(0);
      } else {
        Seek(index_ + steps);
      }
      return *this;
    }
    inline iterator& operator-=(difference_type steps) { return *this += -steps; }
    inline iterator& operator++() { return *this += 1; }
    inline iterator& operator--() { return *this += -1; }
    inline iterator operator++(int) { return std::exchange(*this, *this + 1); }
    inline iterator operator--(int) { return std::exchange(*this, *this - 1); }

    friend inline iterator operator+(iterator at, difference_type steps) { return at += steps; }
    friend inline iterator operator+(difference_type steps, iterator at) { return at += steps; }
    friend inline iterator operator-(iterator at, difference_type steps) { return at -= steps; }
    inline difference_type operator-(const iterator& other) const { return index_ - other.index_; }
    inline bool operator==(const iterator& other) const { return index_ == other.index_; }
    inline auto operator<=>(const iterator& other) const { return index_ <=> other.index_; }

   private:
    // The end wraps round to the first item's place, with x at 0, so that stepping back seeks.
    inline void Seek(int64_t index) {
      const Coordinates at = range_->items_.shape().CoordinatesOf(index);
      index_ = index;
      x_ = at[0];
      offset_ = ByteOffset(at, range_->items_.strides());
    }

    const ViewRange* range_ = nullptr;
    int64_t index_ = 0;
    int64_t x_ = 0;
    int64_t offset_ = 0;
  };

  // `items` has an element for each item of the range: for a row, its first.
  inline explicit ViewRange(const StridedView<T>& items, size_t row_length = 0)
      : items_(items), row_length_(row_length) {}

  inline iterator begin() const { return {*this, 0}; }
  inline iterator end() const { return {*this, items_.shape().element_count()}; }
  inline size_t size() const { return items_.shape().element_count(); }

 private:
  StridedView<T> items_;
  size_t row_length_;
};

// Every element, with axis 0 fastest.
template <StridedAccessor A>
inline auto ElementsOf(A&& accessor) {
  const auto view = ViewOf(accessor);
  return ViewRange<typename decltype(view)::element_type, false>(view);
}

// Every row, as a std::span, through all the other axes. An empty view has none. A loop over these
// is as fast as one over pointers.
template <RowContiguousAccessor A>
inline auto RowsOf(A&& accessor) {
  const auto view = ViewOf(accessor);
  Geometry starts;
  if (!view.shape().empty()) starts.shape = view.shape().Without(0);
  for (int axis = 1; axis < kMaxRank; ++axis) starts.strides[axis - 1] = view.byte_stride(axis);
  return ViewRange<typename decltype(view)::element_type, true>({view.data(), starts},
                                                                view.shape()[0]);
}

}  // namespace weft
