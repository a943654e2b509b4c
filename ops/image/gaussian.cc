module;

#include <array>
#include <cmath>
#include <cstdint>
#include <span>

#include <type_traits>

#include "kernel/inline.h"

module weft.ops.image.gaussian;

import weft.kernel;
import weft.ops.image.binomial;
import weft.ops.image.filter;
import weft.ops.image.floats;

namespace weft {
namespace {

using image_ops::Binomial;
using image_ops::BinomialColumns;
using image_ops::BinomialMean;
using image_ops::BorderAfter;

// The weights of one axis, in storage that outlives no call but needs no allocation.
class Weights {
 public:
  Weights(int size, double sigma) : size_(size) {
    constexpr float kFixed[5][5] = {
        {256}, {128, 64}, {96, 64, 16}, {72, 56, 28, 8}, {60, 51, 30, 13, 4}};
    const int radius = size / 2;
    const bool is_fixed = sigma == 0 && radius < 5;
    if (sigma == 0) sigma = 0.3 * (radius - 1) + 0.8;
    double sum = 0;
    for (int i = 0; i <= radius; ++i) {
      half_[i] = is_fixed ? kFixed[radius][i] : std::exp(-0.5 * (i / sigma) * (i / sigma));
      sum += i == 0 ? half_[i] : 2 * half_[i];
    }
    for (int i = 0; i <= radius; ++i) half_[i] /= sum;
  }

  std::span<const float> Floats() {
    for (int i = 0; i < size_; ++i) floats_[i] = static_cast<float>(half_[std::abs(i - size_ / 2)]);
    return std::span(floats_).first(size_);
  }

  // In 256ths, from the centre outward. Each takes on its outer neighbour's rounding error, and the
  // centre makes up the sum.
  std::span<const uint16_t> Integers() {
    int rest = 256;
    double error = 0;
    for (int i = size_ / 2; i > 0; --i) {
      const double exact = 256 * half_[i] + error;
      integers_[i] = static_cast<uint16_t>(std::lrint(exact));
      error = exact - integers_[i];
      rest -= 2 * integers_[i];
    }
    integers_[0] = static_cast<uint16_t>(rest);
    return std::span(integers_).first(size_ / 2 + 1);
  }

 private:
  int size_;
  std::array<double, kMaxWindow / 2 + 1> half_;
  std::array<uint16_t, kMaxWindow / 2 + 1> integers_;
  std::array<float, kMaxWindow> floats_;
};

constexpr auto kBinomial3 = Stencil<1>([](auto in) {
  return BinomialMean<3>([&](int dy) { return Binomial<3>([&](int dx) { return in(dx, dy); }); });
});

constexpr auto kBinomialAcross =
    Stencil<2, 0>([](auto in) { return BinomialMean<5>([&](int dx) { return in(dx, 0); }); });

template <class T>
Image<T> Halve(const Image<T>& in) {
  return kBinomialAcross.WithColumnPairs()(BinomialColumns(in, 2).Strided(2, 1));
}

// Fold over the pairs of taps of a symmetric filter. It is unrolled if kRadius is not 0.
template <int kRadius, class Table, class State, class Body>
WEFT_INLINE auto OverPairs(const Table& weights, State state, const Body& body) {
  if constexpr (kRadius == 0) {
    return Fold(weights.size() - 1, state, body);
  } else {
#pragma unroll
    for (int i = 0; i < kRadius; ++i) state = body(i, state);
    return state;
  }
}

template <int kRadius>
constexpr auto kWeighDown =
    Kernel<Taps{0, kRadius == 0 ? kMaxRadius : kRadius}>([](auto in, auto weights) {
      const auto at = [&](auto dy) { return Widen<uint16_t>(in(0, dy)); };
      return OverPairs<kRadius>(weights, at(0) * weights[0], [&](auto i, auto sum) {
        return sum + (at(-1 - i) + at(i + 1)) * weights[i + 1];
      });
    })
        .template WithLanesOf<uint8_t, kRadius == 0 ? 2 : 1>()
        .Unrolled();

// The sum needs 24 bits, but 16-bit lanes are twice as fast. The sum of the upper bytes fits, and
// that of the lower bytes is what the whole sum, wrapped, has beyond it.
template <int kRadius>
constexpr auto kWeighAcross =
    Kernel<Taps{.radius_y = 0}>([](auto in, auto weights) {
      const auto add = [&](auto i, auto sums) {
        const auto left = in(-1 - i, 0);
        const auto right = in(i + 1, 0);
        return std::array{sums[0] + (left + right) * weights[i + 1],
                          sums[1] + ((left >> 8) + (right >> 8)) * weights[i + 1]};
      };
      const auto [whole, high] = OverPairs<kRadius>(
          weights, std::array{in(0, 0) * weights[0], (in(0, 0) >> 8) * weights[0]}, add);
      return Cast<uint8_t>((high + ((whole - (high << 8)) >> 8) + 128) >> 8);
    })
        .template WithLanesOf<uint8_t, kRadius == 0 ? 2 : 1>()
        .Unrolled();

// The same for a GPU, whose lanes have 32 bits anyway.
constexpr auto kWeighAcrossWide =
    Kernel<Taps{.radius_y = 0}>([](auto in, auto weights) {
      const auto at = [&](auto dx) { return Widen<uint32_t>(in(dx, 0)); };
      const auto weight = [&](auto i) { return Widen<uint32_t>(weights[i]); };
      const auto add = [&](auto i, auto sum) {
        return sum + (at(-1 - i) + at(i + 1)) * weight(i + 1);
      };
      return Cast<uint8_t>(OverPairs<0>(weights, at(0) * weight(0) + 0x8000, add) >> 16);
    }).Unrolled();

template <int kRadius>
Image<uint8_t> WeighedBlur(const Image<uint8_t>& in, Weights& across, Weights& down) {
  const Image<uint16_t> columns =
      kWeighDown<kRadius>(in, down.Integers()).WithBorder(BorderAfter(in, 256));
  if (in.on_gpu()) return kWeighAcrossWide(columns, across.Integers());
  return kWeighAcross<kRadius>(columns, across.Integers());
}

// Position x of a doubled axis weighs pixels (x - 1) / 2 to (x + 2) / 2 by 1, 3, 3, 1. `early` is
// centred on the first of those, and `late` on the second.
template <int kDx, int kDy, class In>
WEFT_INLINE auto Doubled(const In& early, const In& late) {
  using Sum = std::conditional_t<std::is_same_v<TypeOf<In>, float>, float, uint16_t>;
  return Widen<Sum>(early(0, 0)) + Widen<Sum>(late(kDx, kDy)) +
         (Widen<Sum>(late(0, 0)) + Widen<Sum>(early(kDx, kDy))) * 3;
}

constexpr auto kDoubleAcross =
    Stencil<1, 0>([](auto early, auto late) { return Doubled<1, 0>(early, late); });
constexpr auto kDoubleDown = Stencil<0, 1>([](auto early, auto late) {
  const auto sum = Doubled<0, 1>(early, late);
  if constexpr (std::is_same_v<TypeOf<decltype(sum)>, float>) {
    return sum * (1.0f / 64);
  } else {
    return Cast<uint8_t>((sum + 32) >> 6);
  }
});

template <class T>
Image<T> Double(const Image<T>& in) {
  const auto halved = [](int64_t extent, int64_t offset) {
    return AxisMap{2 * extent, 1, offset, 2, true};
  };
  const auto [width, height, channels, batches] = in.size();
  const auto wide = kDoubleAcross(in.MappedX(halved(width, -1)), in.MappedX(halved(width, 0)))
                        .WithBorder(BorderAfter(in, 8));
  return kDoubleDown(wide.MappedY(halved(height, -1)), wide.MappedY(halved(height, 0)));
}

}  // namespace

AnyImage GaussianBlur::Apply(const AnyImage& in) const {
  if (!image_ops::CheckWindow("GaussianBlur", in, width, height, true)) return in;
  for (const double each : {sigma, sigma_y}) {
    if (each >= 0 && std::isfinite(each)) continue;
    return in.Fail(
        absl::StrCat("GaussianBlur has sigma ", each, "; expected a finite number from 0"));
  }
  const int square = width == height ? width : 0;
  if (sigma == 0 && sigma_y == 0 && (square == 3 || square == 5)) {
    const auto blur = [&](const auto& typed) {
      return square == 3 ? kBinomial3(typed) : kBinomialAcross(BinomialColumns(typed));
    };
    if (in.type() == DataType::kU8) return blur(in.As<uint8_t>());
    return image_ops::RoundedTo(in.type(), blur(image_ops::AsFloats("GaussianBlur", in)));
  }
  Weights across(width, sigma);
  Weights down(height, sigma_y);
  if (in.type() != DataType::kU8) return SeparableFilter{across.Floats(), down.Floats()}(in);
  if (square == 3) return WeighedBlur<1>(in.As<uint8_t>(), across, down);
  if (square == 5) return WeighedBlur<2>(in.As<uint8_t>(), across, down);
  if (square == 7) return WeighedBlur<3>(in.As<uint8_t>(), across, down);
  return WeighedBlur<0>(in.As<uint8_t>(), across, down);
}

AnyImage PyramidDown::Apply(const AnyImage& in) {
  if (in.type() == DataType::kU8) return Halve(in.As<uint8_t>());
  return image_ops::RoundedTo(in.type(), Halve(image_ops::AsFloats("PyramidDown", in)));
}

AnyImage PyramidUp::Apply(const AnyImage& in) {
  if (in.type() == DataType::kU8) return Double(in.As<uint8_t>());
  return image_ops::RoundedTo(in.type(), Double(image_ops::AsFloats("PyramidUp", in)));
}

}  // namespace weft
