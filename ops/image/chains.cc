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

import weft.ops.image.binomial;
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
template <class V, class A>
WEFT_INLINE V Sharpened(const V& in, const V& blurred, const A& amount) {
  if constexpr (std::is_same_v<TypeOf<V>, float>) {
    return MulAdd(in - blurred, amount, in);
  } else {
    const auto detail = Widen<int16_t>(in) - Widen<int16_t>(blurred);
    return Saturate<uint8_t>(Widen<int16_t>(in) + ((MulHigh(detail << 7, amount) + 2) >> 2));
  }
}

constexpr auto kSharpen = Elementwise([](auto... each) { return Sharpened(each...); });

// The default blur's second axis needs no stage of its own.
constexpr auto kBlurAcrossAndSharpen = Kernel<Point{}, Taps{2, 0}>([](auto in, auto columns,
                                                                      auto amount) {
  return Sharpened(in, image_ops::BinomialMean<5>([&](int dx) { return columns(dx, 0); }), amount);
});

constexpr auto kGradients = Stencil<1>([](auto in, auto scale) {
  return std::tuple{Widen<float>(Gradient<0>(in)) * scale, Widen<float>(Gradient<1>(in)) * scale};
});

constexpr auto kProducts =
    Elementwise([](auto x, auto y) { return std::tuple{x * x, x * y, y * y}; });

template <class V, class K>
WEFT_INLINE auto Cornerness(const V& xx, const V& xy, const V& yy, const K& k) {
  return MulAdd((xx + yy) * (xx + yy), -k, MulAdd(xx, yy, -(xy * xy)));
}

constexpr auto kCornerness =
    Elementwise([](auto xx, auto xy, auto yy, auto k) { return Cornerness(xx, xy, yy, k); });

// The usual blocks are summed straight from the gradients. A row's three sums are taken together,
// so that its taps soon leave their registers.
template <int kBlock, class In>
WEFT_INLINE auto RowOfProducts(const In& x, const In& y, int dy) {
  const auto sum = [&](const In& a, const In& b) __attribute__((always_inline)) {
    const auto two = MulAdd(a(-1, dy), b(-1, dy), a(0, dy) * b(0, dy));
    if constexpr (kBlock == 2) return two;
    return MulAdd(a(kBlock - 2, dy), b(kBlock - 2, dy), two);
  };
  return std::array{sum(x, x), sum(x, y), sum(y, y)};
}

template <int kBlock>
constexpr auto kBlockCornerness = Stencil<1>([](auto x, auto y, auto k) {
                                    auto sums = RowOfProducts<kBlock>(x, y, -1);
#pragma unroll
                                    for (int dy = 0; dy < kBlock - 1; ++dy) {
                                      const auto row = RowOfProducts<kBlock>(x, y, dy);
                                      sums = {sums[0] + row[0], sums[1] + row[1], sums[2] + row[2]};
                                    }
                                    return Cornerness(sums[0], sums[1], sums[2], k);
                                  }).template WithRows<4>();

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
    using Gain = std::conditional_t<std::is_same_v<T, float>, float, int16_t>;
    const auto gain =
        static_cast<Gain>(std::is_same_v<T, float> ? amount : std::round(amount * 2048));
    if (blur.width == 5 && blur.height == 5 && blur.sigma == 0 && blur.sigma_y == 0) {
      return kBlurAcrossAndSharpen(typed, image_ops::BinomialColumns(typed), gain);
    }
    return kSharpen(typed, blur(typed), gain);
  });
}

Image<float> HarrisResponse::operator()(const AnyImage& in) const {
  if (!image_ops::CheckWindow("HarrisResponse", in, block, block, false)) return in.As<float>();
  const auto respond = [&]<class T>(const Image<T>& typed) {
    // Beyond a constant border nothing changes, so the gradients are 0.
    const Border border{typed.border().mode, 0};
    const auto [x, y] = kGradients(typed, 1.0 / (4 * block * (sizeof(T) == 1 ? 255 : 1)));
    if (block == 2) return kBlockCornerness<2>(x.WithBorder(border), y.WithBorder(border), k);
    if (block == 3) return kBlockCornerness<3>(x.WithBorder(border), y.WithBorder(border), k);
    const auto sum = [&](const Image<float>& each) {
      return BoxBlur{block}.Sum(each.WithBorder(border));
    };
    const auto [xx, xy, yy] = kProducts(x, y);
    return kCornerness(sum(xx), sum(xy), sum(yy), k);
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
