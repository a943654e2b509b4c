// Ready pipelines. None of their intermediate images exists in full on the CPU.
module;

#include <array>
#include <concepts>
#include <cstdint>

export module weft.ops.image.chains;

export import weft.ops.image.gaussian;
export import weft.tensor.quantization;

export namespace weft {

// 255 where |Sobel x| + |Sobel y| of GaussianBlur{5} is above `level`, and 0 elsewhere. For u8 and
// f32.
struct Edges {
  double level = 100;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }
};

// in + amount * (in - blur(in)), for an amount of 0 to 15. For u8 and f32.
struct UnsharpMask {
  double amount = 0.5;
  GaussianBlur blur = {5};

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }
};

// det M - k (trace M)^2 as f32, where M sums the products of 3x3 Sobel gradients over a square of
// `block`. Gradients are divided by 4 * block, and for u8 also by 255. For u8 and f32.
struct HarrisResponse {
  int block = 3;
  float k = 0.04f;

  Image<float> operator()(const AnyImage& in) const;
};

// An NV12 frame as a network's input: it is resized bilinearly, still as NV12, to the size of Run's
// output, then converted as by YuvToRgb, and each channel becomes (value - mean) / deviation. For
// int8 that is then quantised, with ties to even.
template <class T>
  requires std::same_as<T, float> || std::same_as<T, int8_t>
struct CameraToTensor {
  std::array<float, 3> mean = {127.5f, 127.5f, 127.5f};
  std::array<float, 3> deviation = {127.5f, 127.5f, 127.5f};
  UniformQuantization quantization = {.scale = 1.0f / 128};

  Image<T> operator()(const AnyImage& luma, const AnyImage& chroma) const;
};

extern template struct CameraToTensor<float>;
extern template struct CameraToTensor<int8_t>;

}  // namespace weft
