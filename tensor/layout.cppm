// Which axis of a shape is the width, the height, the channel and the batch.
module;

#include <cstdint>
#include <string>
#include <type_traits>

export module weft.tensor.layout;

export import weft.tensor.shape;

export namespace weft {

// The names list the slowest axis first, as the field does; a Shape lists the fastest first.
enum class Layout : uint8_t {
  kNchw,  // Shape{W, H, C, N}: planar, and any one-channel image {W, H}.
  kNhwc,  // Shape{C, W, H, N}: interleaved.
};

// The layouts as types, for code that is faster for knowing its layout. They convert to Layout.
inline constexpr std::integral_constant<Layout, Layout::kNchw> kNchw;
inline constexpr std::integral_constant<Layout, Layout::kNhwc> kNhwc;

// The number of each axis in a layout.
struct LayoutAxes {
  int x;
  int y;
  int channel;
  int batch = 3;
};

// Where `layout` keeps the width, the height and the channels.
constexpr LayoutAxes AxesOf(Layout layout) {
  return layout == Layout::kNchw ? LayoutAxes{.x = 0, .y = 1, .channel = 2}
                                 : LayoutAxes{.x = 1, .y = 2, .channel = 0};
}

// The size of an image or a feature map, by name and so in no particular layout.
struct FeatureShape {
  int64_t width = 0;
  int64_t height = 0;
  int64_t channels = 1;
  int64_t batches = 1;

  // Reads the first four axes of `shape`.
  static constexpr FeatureShape Of(const Shape& shape, Layout layout) {
    const LayoutAxes axes = AxesOf(layout);
    return {shape[axes.x], shape[axes.y], shape[axes.channel], shape[axes.batch]};
  }

  // The shape in `layout`. Trailing channel and batch axes are left out where they are 1.
  constexpr Shape In(Layout layout) const {
    Shape shape = layout == Layout::kNchw ? Shape{width, height} : Shape{channels, width, height};
    if (layout == Layout::kNchw && channels != 1) shape.Set(2, channels);
    if (batches != 1) shape.Set(3, batches);
    return shape;
  }

  // The usual layout of an image of this size: interleaved, or plain {W, H} for one channel.
  constexpr Layout image_layout() const { return channels == 1 ? Layout::kNchw : Layout::kNhwc; }

  friend constexpr bool operator==(const FeatureShape&, const FeatureShape&) = default;
};

// The coordinates, in `layout`, of one value of a feature map.
constexpr Coordinates FeatureCoordinates(Layout layout, int64_t batch, int64_t channel, int64_t row,
                                         int64_t column) {
  return layout == Layout::kNchw ? Coordinates{column, row, channel, batch}
                                 : Coordinates{channel, column, row, batch};
}

// The same coordinates or strides, with their first three axes moved from one layout's order to
// another's.
template <class Tag>
constexpr PerAxis<Tag> Relaid(const PerAxis<Tag>& v, Layout from, Layout to) {
  if (from == to) return v;
  return to == Layout::kNhwc ? PerAxis<Tag>{v[2], v[0], v[1], v[3], v[4], v[5]}
                             : PerAxis<Tag>{v[1], v[2], v[0], v[3], v[4], v[5]};
}

// The same for a shape.
constexpr Shape Relaid(Shape shape, Layout from, Layout to) {
  if (from == to) return shape;
  const Coordinates extents = Relaid(Coordinates{shape[0], shape[1], shape[2]}, from, to);
  for (int axis = 0; axis < 3; ++axis) shape.Set(axis, extents[axis]);
  return shape;
}

// "NCHW" or "NHWC".
std::string ToString(Layout layout) { return layout == Layout::kNchw ? "NCHW" : "NHWC"; }

// "W=640 H=480 C=3 N=1".
std::string ToString(const FeatureShape& shape) {
  return "W=" + std::to_string(shape.width) + " H=" + std::to_string(shape.height) +
         " C=" + std::to_string(shape.channels) + " N=" + std::to_string(shape.batches);
}

}  // namespace weft
