module;

#include <array>
#include <cstdint>

export module weft.ops.image.warp;

export import weft.ops.image.resize;

export namespace weft {

// Moves input pixel (x, y) to (m[0] x + m[1] y + m[2], m[3] x + m[4] y + m[5]), by nearest or
// bilinear interpolation. With `inverse`, the matrix goes from the output to the input instead. A
// width and height of 0 stand for those of Run's output. An undefined border reads as 0.
struct WarpAffine {
  std::array<double, 6> matrix;
  Interpolation interpolation = Interpolation::kBilinear;
  int64_t width = 0;
  int64_t height = 0;
  bool inverse = false;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }
};

}  // namespace weft
