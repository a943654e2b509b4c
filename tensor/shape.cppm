module;

#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

export module weft.tensor.shape;

export import weft.tensor.status;
export import weft.tensor.coordinates;

export namespace weft {

// The extent of each axis, fastest first: an image is {width, height}.
//
// A shape keeps the rank it was given, and axes past the rank have extent 1. An extent may be 0.
// The default shape has rank 0 and no elements.
class Shape {
 public:
  constexpr Shape() = default;

  template <std::integral... Extents>
    requires(sizeof...(Extents) >= 1 && sizeof...(Extents) <= kMaxRank)
  constexpr Shape(Extents... extents) : rank_(sizeof...(Extents)) {
    int axis = 0;
    ((extents_[axis++] = static_cast<int64_t>(extents)), ...);
  }

  // A validated shape whose rank is known only at run time.
  static absl::StatusOr<Shape> FromExtents(std::span<const int64_t> extents);

  constexpr int rank() const { return rank_; }

  // The rank without trailing extents of 1. It is 0 only for the default shape.
  constexpr int significant_rank() const {
    int rank = rank_;
    while (rank > 1 && extents_[rank - 1] == 1) --rank;
    return rank;
  }

  constexpr int64_t operator[](int axis) const { return extents_[axis]; }

  // Sets one extent, raising the rank to include `axis`.
  constexpr void Set(int axis, int64_t extent) {
    if (rank_ == 0) extents_[0] = 1;
    if (axis >= rank_) rank_ = axis + 1;
    extents_[axis] = extent;
  }

  // The product of the extents of axes [first, last). The shape must be valid.
  constexpr int64_t element_count(int first = 0, int last = kMaxRank) const {
    uint64_t count = 1;
    for (int axis = first; axis < last; ++axis) count *= static_cast<uint64_t>(extents_[axis]);
    return static_cast<int64_t>(count);
  }

  constexpr bool empty() const {
    for (const int64_t extent : extents_) {
      if (extent == 0) return true;
    }
    return false;
  }

  constexpr bool Contains(const Coordinates& at) const {
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if (at[axis] < 0 || at[axis] >= extents_[axis]) return false;
    }
    return true;
  }

  // Refuses negative extents and an element count past 2^63 - 1. `name` starts the message.
  absl::Status Validate(std::string_view name = "shape") const;

  // The position of `at` when elements are counted with axis 0 fastest.
  constexpr int64_t IndexOf(const Coordinates& at) const {
    int64_t index = 0;
    for (int axis = kMaxRank - 1; axis >= 0; --axis) index = index * extents_[axis] + at[axis];
    return index;
  }

  // The inverse of IndexOf, for 0 <= index < element_count().
  constexpr Coordinates CoordinatesOf(int64_t index) const {
    Coordinates at;
    for (int axis = 0; index != 0 && axis < rank_; ++axis) {
      at[axis] = index % extents_[axis];
      index /= extents_[axis];
    }
    return at;
  }

  // This shape with up to `count` axes, starting at `first`, multiplied into one.
  Shape Collapsed(int count, int first = 0) const;

  // This shape without `axis`; later axes move down. Removing the only axis leaves {1}.
  Shape Without(int axis) const;

  // Whether the extents agree, whatever the ranks: {4, 3} matches {4, 3, 1}.
  constexpr bool Matches(const Shape& other) const {
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if (extents_[axis] != other.extents_[axis]) return false;
    }
    return true;
  }

  friend constexpr bool operator==(const Shape&, const Shape&) = default;

 private:
  int64_t extents_[kMaxRank] = {0, 1, 1, 1, 1, 1};
  int rank_ = 0;
};

// The shape to which both stretch: on each axis the extents must agree, or one must be 1. A shape
// of rank 0 is skipped.
absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b);

// An error that names `name` unless `actual` matches `expected`.
absl::Status ExpectShape(std::string_view name, const Shape& actual, const Shape& expected);

// "640x480x3", or "()" for rank 0.
std::string ToString(const Shape& shape);

}  // namespace weft
