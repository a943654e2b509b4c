// Positions in a tensor, and the steps through memory that go with them.
module;

#include <concepts>
#include <cstdint>
#include <string>

export module weft.tensor.coordinates;

export import weft.tensor.text;

export namespace weft {

// The most axes that a tensor can have.
inline constexpr int kMaxRank = 6;

// One signed number for each axis, axis 0 first. Axes left out are 0.
template <class Tag>
class PerAxis {
 public:
  template <std::integral... Values>
    requires(sizeof...(Values) <= kMaxRank)
  constexpr PerAxis(Values... values) : values_{static_cast<int64_t>(values)...} {}

  constexpr int64_t operator[](int axis) const { return values_[axis]; }
  constexpr int64_t& operator[](int axis) { return values_[axis]; }

  friend constexpr bool operator==(const PerAxis&, const PerAxis&) = default;

 private:
  int64_t values_[kMaxRank];
};

// A position (x, y, z, ...), in elements. Axis 0 varies fastest.
using Coordinates = PerAxis<struct CoordinatesTag>;

// For each axis, the distance in bytes from one element to the next.
using Strides = PerAxis<struct StridesTag>;

// Axis by axis.
constexpr Coordinates operator+(Coordinates a, const Coordinates& b) {
  for (int axis = 0; axis < kMaxRank; ++axis) a[axis] += b[axis];
  return a;
}
constexpr Coordinates operator-(Coordinates a, const Coordinates& b) {
  for (int axis = 0; axis < kMaxRank; ++axis) a[axis] -= b[axis];
  return a;
}

// The distance in bytes from element (0, 0, ...) to the one at `at`.
constexpr int64_t ByteOffset(const Coordinates& at, const Strides& strides) {
  // Slow axes come first, so that an inner loop can hoist their sum.
  return at[5] * strides[5] + at[4] * strides[4] + at[3] * strides[3] + at[2] * strides[2] +
         at[1] * strides[1] + at[0] * strides[0];
}

// "(3, 0, 1)". Trailing zeros are left out after the second axis.
template <class Tag>
std::string ToString(const PerAxis<Tag>& values) {
  int count = kMaxRank;
  while (count > 2 && values[count - 1] == 0) --count;
  std::string text = "(";
  for (int axis = 0; axis < count; ++axis) {
    text.append(std::to_string(values[axis])).append(axis + 1 < count ? ", " : ")");
  }
  return text;
}

}  // namespace weft
