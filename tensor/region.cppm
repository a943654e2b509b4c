// Boxes within a tensor, and frames around one.
module;

#include <cstdint>
#include <string>

export module weft.tensor.region;

export import weft.tensor.layout;

export namespace weft {

// A number of pixels on each side of the two spatial axes of a layout.
struct Padding {
  int64_t top = 0;
  int64_t right = 0;
  int64_t bottom = 0;
  int64_t left = 0;

  static constexpr Padding All(int64_t pixels) { return {pixels, pixels, pixels, pixels}; }
  static constexpr Padding Symmetric(int64_t x, int64_t y) { return {y, x, y, x}; }

  constexpr bool empty() const { return (top | right | bottom | left) == 0; }

  friend constexpr bool operator==(const Padding&, const Padding&) = default;
};

// The elements from `anchor` up to, but not including, `anchor + shape`.
struct Region {
  Coordinates anchor;
  Shape shape;

  constexpr bool Contains(const Coordinates& at) const { return shape.Contains(at - anchor); }

  // Whether the whole region lies in a tensor of shape `bounds`.
  constexpr bool FitsIn(const Shape& bounds) const {
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if (anchor[axis] < 0 || shape[axis] < 0 || anchor[axis] > bounds[axis]) return false;
      if (shape[axis] > bounds[axis] - anchor[axis]) return false;
    }
    return true;
  }

  friend constexpr bool operator==(const Region&, const Region&) = default;
};

// A rectangle of pixels, through every channel and batch.
struct Rect {
  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 0;
  int64_t height = 0;

  // The same elements as a region of a tensor with this shape and layout.
  constexpr Region In(const Shape& shape, Layout layout) const {
    const LayoutAxes axes = AxesOf(layout);
    Region region{.anchor = {}, .shape = shape};
    region.anchor[axes.x] = x;
    region.anchor[axes.y] = y;
    region.shape.Set(axes.x, width);
    region.shape.Set(axes.y, height);
    return region;
  }

  constexpr bool empty() const { return width <= 0 || height <= 0; }

  friend constexpr bool operator==(const Rect&, const Rect&) = default;
};

// "{top 1, right 2, bottom 1, left 2}".
std::string ToString(const Padding& padding) {
  return "{top " + std::to_string(padding.top) + ", right " + std::to_string(padding.right) +
         ", bottom " + std::to_string(padding.bottom) + ", left " + std::to_string(padding.left) +
         "}";
}

// "14x14 at (1, 1)".
std::string ToString(const Region& region) {
  return ToString(region.shape) + " at " + ToString(region.anchor);
}

// As a region.
std::string ToString(const Rect& rect) {
  return ToString(Region{{rect.x, rect.y}, {rect.width, rect.height}});
}

}  // namespace weft
