// Colour conversions of u8 images.
module;

#include <cstdint>

export module weft.ops.image.colour;

export import weft.ops.image.operator_support;
export import weft.tensor.format;

export namespace weft {

// Studio-range BT.601 to interleaved RGB. It takes the format's planes in the order in which they
// are stored: `Run(YuvToRgb{Format::kNv12}, Inputs(frame.plane(0), frame.plane(1)), rgb)`. A chroma
// sample serves the pixels that it covers, with no interpolation.
struct YuvToRgb {
  Format format;

  // YUYV and UYVY, as two channels and an even width.
  Image<uint8_t> operator()(const AnyImage& packed) const;
  // NV12 and NV21.
  Image<uint8_t> operator()(const AnyImage& luma, const AnyImage& chroma) const;
  // IYUV and YUV444.
  Image<uint8_t> operator()(const AnyImage& y, const AnyImage& u, const AnyImage& v) const;
};

// 0.299 R + 0.587 G + 0.114 B, from three channels of u8 or f32.
struct RgbToGrey {
  static AnyImage Apply(const AnyImage& rgb);
  template <ImageLike I>
  I operator()(const I& rgb) const {
    return image_ops::Like<I>(Apply(rgb));
  }
};

}  // namespace weft

export namespace weft::image_ops {

// BT.601: each of R, G and B is kLuma * (Y - 16), plus these times U - 128 and V - 128.
inline constexpr float kLuma = 1.164f;
inline constexpr float kFromU[3] = {0, -0.391f, 2.018f};
inline constexpr float kFromV[3] = {1.596f, -0.813f, 0};

// Whether `chroma` has half the size of `luma`, rounded up. If not, it fails the pipeline.
bool CheckHalved(const AnyImage& luma, const AnyImage& chroma);

// Such a plane, read at the size of `luma`.
MappedImage<uint8_t> Doubled(const AnyImage& chroma, const AnyImage& luma);

}  // namespace weft::image_ops
