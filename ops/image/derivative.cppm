// Derivatives, with the usual integer weights and no scaling. A u8 image gives s16, and any other
// f32.
module;

#include <concepts>
#include <cstdint>
#include <type_traits>

export module weft.ops.image.derivative;

export import weft.ops.image.operator_support;

namespace weft {

template <ImageLike I>
inline auto AsDerivative(const AnyImage& result) {
  return image_ops::Like<I, std::conditional_t<std::same_as<I, Image<uint8_t>>, int16_t, float>>(
      result);
}

}  // namespace weft

export namespace weft {

// The derivative of order `dx` along x and `dy` along y, each below `size`, which is odd, from 3
// to 15.
struct Sobel {
  int dx = 0;
  int dy = 0;
  int size = 3;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  auto operator()(const I& in) const {
    return AsDerivative<I>(Apply(in));
  }
};

// A first derivative that is smoothed by 3, 10, 3. One of `dx` and `dy` is 1, and the other 0.
struct Scharr {
  int dx = 0;
  int dy = 0;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  auto operator()(const I& in) const {
    return AsDerivative<I>(Apply(in));
  }
};

// The sum of both second Sobel derivatives of this size, or with size 1 the five-point Laplacian.
struct Laplacian {
  int size = 1;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  auto operator()(const I& in) const {
    return AsDerivative<I>(Apply(in));
  }
};

}  // namespace weft
