module;

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <string_view>

#include "kernel/inline.h"

module weft.ops.image.filter;

import weft.kernel;
import weft.ops.image.floats;

namespace weft {
namespace {

using image_ops::AsFloats;
using image_ops::RoundedTo;

// Sums that become integers are not fused, since only then are they the same on every back end.
template <bool kFused, class V, class W>
WEFT_INLINE auto AddProduct(const V& sum, const V& value, const W& weight) {
  if constexpr (kFused) {
    return MulAdd(value, weight, sum);
  } else {
    return sum + value * weight;
  }
}

// The sum of at(i) * weight(i) for i below kCount.
template <int kCount, bool kFused, class At, class Weight>
WEFT_INLINE auto Dot(const At& at, const Weight& weight) {
  auto sum = at(0) * weight(0);
#pragma unroll
  for (int i = 1; i < kCount; ++i) sum = AddProduct<kFused>(sum, at(i), weight(i));
  return sum;
}

// Small windows are unrolled, which lets neighbouring outputs share their loads.
template <int kWidth, int kHeight, bool kFused>
constexpr auto kUnrolled = Stencil<kWidth / 2, kHeight / 2>([](auto in, auto weights) {
  const auto column = [&](int x) __attribute__((always_inline)) {
    return Dot<kHeight, kFused>([&](int y) { return in(x - kWidth / 2, y - kHeight / 2); },
                                [&](int y) { return weights[y * kWidth + x]; });
  };
  auto sum = column(0);
#pragma unroll
  for (int x = 1; x < kWidth; ++x) sum += column(x);
  return sum;
});

template <int kSize, bool kFused>
constexpr auto kAcross = Stencil<kSize / 2, 0>([](auto in, auto weights) {
                           return Dot<kSize, kFused>([&](int x) { return in(x - kSize / 2, 0); },
                                                     [&](int x) { return weights[x]; });
                         }).template WithLanesOf<float, 2>();

template <int kWidth, int kHeight, bool kFused>
constexpr auto kTall =
    kUnrolled<kWidth, kHeight, kFused>.template WithLanesOf<float>().template WithRowsInLanes<4>();

template <bool kFused>
constexpr auto kLine = Kernel<Taps{}>([](auto in, auto weights, auto dx, auto dy) {
                         const auto centre = weights.size() / 2;
                         return Fold(weights.size(), 0.0f, [&](auto i, auto sum) {
                           const auto value = in((i - centre) * dx, (i - centre) * dy);
                           return AddProduct<kFused, decltype(value)>(sum, value, weights[i]);
                         });
                       })
                           .template WithLanesOf<uint8_t, 2>()
                           .Unrolled();

template <bool kFused>
constexpr auto kRectangle =
    Kernel<Taps{}>([](auto in, auto weights, auto width, auto height) {
      return Fold(height, 0.0f, [&](auto j, auto outer) {
        return Fold(width, outer, [&](auto i, auto sum) {
          const auto value = in(i - width / 2, j - height / 2);
          return AddProduct<kFused, decltype(value)>(sum, value, weights[j * width + i]);
        });
      });
    })
        .template WithLanesOf<uint8_t, 2>()
        .Unrolled();

// Weights along one axis. Odd sizes up to kSize are unrolled.
template <bool kFused, int kSize = kFused ? 15 : 9>
Image<float> AlongLine(const Image<float>& in, std::span<const float> weights, bool across) {
  if constexpr (kSize == 1) {
    return kLine<kFused>(in, weights, int{across}, int{!across});
  } else {
    if (weights.size() != kSize) return AlongLine<kFused, kSize - 2>(in, weights, across);
    return across ? kAcross<kSize, kFused>(in, weights) : kTall<1, kSize, kFused>(in, weights);
  }
}

template <bool kFused>
Image<float> Correlate(const Image<float>& in, std::span<const float> weights, int width) {
  const int height = static_cast<int>(weights.size()) / width;
  if (width == 1 || height == 1) return AlongLine<kFused>(in, weights, height == 1);
  const int square = width == height ? width : 0;
  if (square == 3) return kUnrolled<3, 3, kFused>.template WithLanesOf<float>()(in, weights);
  if (square == 5) return kTall<5, 5, kFused>(in, weights);
  if (square == 7) return kTall<7, 7, kFused>(in, weights);
  return kRectangle<kFused>(in, weights, width, height);
}

Image<float> Correlate(DataType type, const Image<float>& in, std::span<const float> weights,
                       int width) {
  return type == DataType::kF32 ? Correlate<true>(in, weights, width)
                                : Correlate<false>(in, weights, width);
}

bool CheckFinite(std::string_view name, const AnyImage& in, std::span<const float> weights) {
  const auto bad =
      std::ranges::find_if_not(weights, [](float weight) { return std::isfinite(weight); });
  if (bad != weights.end())
    in.Fail(absl::StrCat(name, " has the weight ", *bad, "; expected finite ones"));
  return in.ok();
}

}  // namespace

AnyImage Filter2d::Apply(const AnyImage& in) const {
  if (width < 1 || weights.size() % width != 0) {
    return in.Fail(absl::StrCat("Filter2d has ", weights.size(),
                                " weights; expected whole rows of width ", width));
  }
  if (!image_ops::CheckWindow("Filter2d", in, width, std::ssize(weights) / width, false) ||
      !CheckFinite("Filter2d", in, weights)) {
    return in;
  }
  return RoundedTo(in.type(), Correlate(in.type(), AsFloats("Filter2d", in), weights, width));
}

Image<float> SeparableFilter::InFloats(const AnyImage& in) const {
  constexpr std::string_view kName = "SeparableFilter";
  if (!image_ops::CheckWindow(kName, in, std::ssize(across), std::ssize(down), false) ||
      !CheckFinite(kName, in, across) || !CheckFinite(kName, in, down)) {
    return in.As<float>();
  }
  // Rows come first, as they can be read where they lie, with no border at the sides.
  const Border border = image_ops::BorderAfter(in, std::accumulate(down.begin(), down.end(), 0.0));
  const Image<float> rows = Correlate(in.type(), AsFloats(kName, in), down, 1);
  return Correlate(in.type(), rows.WithBorder(border), across, static_cast<int>(across.size()));
}

AnyImage SeparableFilter::Apply(const AnyImage& in) const {
  return RoundedTo(in.type(), InFloats(in));
}

}  // namespace weft
