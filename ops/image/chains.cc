module;

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "kernel/inline.h"

module weft.ops.image.chains;

import weft.ops.image.box;
import weft.ops.image.colour;
import weft.ops.image.gradient;
import weft.ops.image.resize;

namespace weft {
namespace {

using image_ops::ForType;
using image_ops::Gradient;

constexpr auto kSteep = Stencil<1>([](auto in, auto level) {
  return Select(Abs(Gradient<0>(in)) + Abs(Gradient<1>(in)) > level, TypeOf<decltype(in)>{255}, 0);
});

// For bytes the amount is in 2048ths, and the correction has two bits of fraction.
constexpr auto kSharpen = Elementwise([](auto in, auto blurred, auto amount) {
  if constexpr (std::is_same_v<TypeOf<decltype(in)>, float>) {
    return MulAdd(in - blurred, amount, in);
  } else {
    const auto detail = Widen<int16_t>(in) - Widen<int16_t>(blurred);
    return Saturate<uint8_t>(Widen<int16_t>(in) + ((MulHigh(detail << 7, amount) + 2) >> 2));
  }
});

constexpr auto kProducts = Stencil<1>([](auto in, auto scale) {
  const auto x = Widen<float>(Gradient<0>(in)) * scale;
  const auto y = Widen<float>(Gradient<1>(in)) * scale;
  return std::tuple{x * x, x * y, y * y};
});

template <class V, class K>
WEFT_INLINE auto Cornerness(const V& xx, const V& xy, const V& yy, const K& k) {
  return MulAdd((xx + yy) * (xx + yy), -k, MulAdd(xx, yy, -(xy * xy)));
}

constexpr auto kCornerness =
    Elementwise([](auto xx, auto xy, auto yy, auto k) { return Cornerness(xx, xy, yy, k); });

// The usual blocks are summed by kernels that take all three products at once.
template <int kBlock, int kDx, int kDy, class In>
WEFT_INLINE auto BlockSum(const In& in) {
  const auto two = in(-kDx, -kDy) + in(0, 0);
  if constexpr (kBlock == 2) {
    return two;
  } else {
    return two + in(kDx, kDy);
  }
}

template <int kBlock>
constexpr auto kSumsDown =
    Stencil<0, 1>([](auto... in) { return std::tuple{BlockSum<kBlock, 0, 1>(in)...}; });

template <int kBlock>
constexpr auto kCornernessAcross = Stencil<1, 0>([](auto xx, auto xy, auto yy, auto k) {
  return Cornerness(BlockSum<kBlock, 1, 0>(xx), BlockSum<kBlock, 1, 0>(xy),
                    BlockSum<kBlock, 1, 0>(yy), k);
});

// `terms` holds each channel's factor, and then each channel's offset.
template <class T>
constexpr auto kNormalize =
    Kernel<Point{}, Point{.channels = 2}>([](auto y, auto chroma, auto terms) {
      const auto luma = Widen<float>(SaturatingSubtract(y, 16)) * image_ops::kLuma;
      const auto u = Widen<float>(chroma[0]) - 128;
      const auto v = Widen<float>(chroma[1]) - 128;
      const auto channel = [&](int which) {
        auto value = luma;
        if (which != 0) value += u * image_ops::kFromU[which];
        if (which != 2) value += v * image_ops::kFromV[which];
        return Saturate<T>(Clamp(value, 0, 255) * terms[which] + terms[3 + which]);
      };
      return std::array{channel(0), channel(1), channel(2)};
    }).template WithLanesOf<std::conditional_t<sizeof(T) == 1, int16_t, float>>();

}  // namespace

AnyImage Edges::Apply(const AnyImage& in) const {
  if (std::isnan(level)) return in.Fail("Edges has the level NaN; expected a number");
  return ForType<uint8_t, float>("Edges", in, [&]<class T>(const Image<T>& typed) {
    const Image<T> smooth = GaussianBlur{5}(typed).WithBorder(typed.border());
    if constexpr (std::is_same_v<T, float>) {
      return kSteep(smooth, level);
    } else {
      return kSteep(smooth, static_cast<int16_t>(std::clamp(std::floor(level), -1.0, 32767.0)));
    }
  });
}

AnyImage UnsharpMask::Apply(const AnyImage& in) const {
  if (!(amount >= 0 && amount <= 15))
    return in.Fail(absl::StrCat("UnsharpMask has the amount ", amount, "; expected 0 to 15"));
  return ForType<uint8_t, float>("UnsharpMask", in, [&]<class T>(const Image<T>& typed) {
    if constexpr (std::is_same_v<T, float>) {
      return kSharpen(typed, blur(typed), amount);
    } else {
      return kSharpen(typed, blur(typed), static_cast<int16_t>(std::lround(amount * 2048)));
    }
  });
}

Image<float> HarrisResponse::operator()(const AnyImage& in) const {
  if (!image_ops::CheckWindow("HarrisResponse", in, block, block, false)) return in.As<float>();
  const auto respond = [&]<class T>(const Image<T>& typed) {
    // Beyond a constant border nothing changes, so the products are 0.
    const Border border{typed.border().mode, 0};
    const auto apply = [&](const auto& kernel, const auto& products, auto... rest) {
      return std::apply(
          [&](const auto&... each) { return kernel(each.WithBorder(border)..., rest...); },
          products);
    };
    const auto products = kProducts(typed, 1.0 / (4 * block * (sizeof(T) == 1 ? 255 : 1)));
    if (block == 2) return apply(kCornernessAcross<2>, apply(kSumsDown<2>, products), k);
    if (block == 3) return apply(kCornernessAcross<3>, apply(kSumsDown<3>, products), k);
    return apply([&](const auto&... each) { return kCornerness(BoxBlur{block}.Sum(each)..., k); },
                 products);
  };
  return ForType<uint8_t, float>("HarrisResponse", in, respond).As<float>();
}

template <class T>
  requires std::same_as<T, float> || std::same_as<T, int8_t>
Image<T> CameraToTensor<T>::operator()(const AnyImage& luma, const AnyImage& chroma) const {
  const UniformQuantization steps = std::same_as<T, float> ? UniformQuantization{} : quantization;
  std::array<float, 6> terms;
  for (int which = 0; which < 3; ++which) {
    terms[which] = 1 / (deviation[which] * steps.scale);
    terms[3 + which] = static_cast<float>(steps.zero_point) - mean[which] * terms[which];
    if (std::isfinite(terms[which]) && std::isfinite(terms[3 + which])) continue;
    luma.Fail(absl::StrCat("CameraToTensor has mean ", mean[which], ", deviation ",
                           deviation[which], " and scale ", steps.scale,
                           "; expected finite numbers, the last two not 0"));
  }
  image_ops::CheckHalved(luma, chroma);
  const auto resized = [&](const AnyImage& plane, int64_t step) {
    const FeatureShape& size = luma.output_size();
    const Resize resize{.width = (size.width + step - 1) / step,
                        .height = (size.height + step - 1) / step};
    return resize(plane.As<uint8_t>().WithBorder(Border::Replicate()));
  };
  const Image<uint8_t> y = resized(luma, 1);
  return kNormalize<T>(y, image_ops::Doubled(resized(chroma, 2), y), terms);
}

template struct CameraToTensor<float>;
template struct CameraToTensor<int8_t>;

}  // namespace weft
