module;

#include <cstdint>

export module weft.ops.image.resize;

export import weft.ops.image.operator_support;

export namespace weft {

// Pixel i of an axis is centred on i + 1/2, and an image of any size covers the same square.
enum class Interpolation : uint8_t {
  kNearest,   // The pixel under the centre, found in exact integers.
  kBilinear,  // The four around the centre; at the edge, some of them are border.
  kArea,      // The mean of what the output pixel covers. It shrinks by at most kMaxWindow.
};

// A width and height of 0 stand for those of Run's output.
struct Resize {
  Interpolation interpolation = Interpolation::kBilinear;
  int64_t width = 0;
  int64_t height = 0;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }
};

}  // namespace weft
