module;

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <type_traits>

#include "kernel/inline.h"

module weft.ops.image.resize;

import weft.kernel;
import weft.ops.image.floats;

namespace weft {
namespace {

// The single row of a table of weights, for every row of an image.
template <class T>
MappedImage<T> EveryRow(const Image<T>& table, int64_t height) {
  return table.WithBorder(Border::Replicate())
      .MappedY({.extent = height, .scale = 0, .fixed = true});
}

// A map as a kernel's table: its three terms, and the bits of the floats scale / divisor and 1 /
// divisor.
std::array<int32_t, 5> TermsOf(const AxisMap& map) {
  const auto over_divisor = [&](int64_t value) {
    return std::bit_cast<int32_t>(
        static_cast<float>(static_cast<double>(value) / static_cast<double>(map.divisor)));
  };
  return {static_cast<int32_t>(map.scale), static_cast<int32_t>(map.offset),
          static_cast<int32_t>(map.divisor), over_divisor(map.scale), over_divisor(1)};
}

// How far position i lies into its input pixel, in units of 1 / divisor. The numerator can pass 32
// bits, so estimates of the quotient are taken off while the arithmetic wraps. The second leaves
// less than a divisor.
template <class I, class Terms>
WEFT_INLINE auto Remainder(const I& i, const Terms& terms) {
  const auto reduced = [&](auto rest, auto quotient) {
    return rest - Saturate<int32_t>(quotient) * terms[2];
  };
  const auto near = reduced(i * terms[0] + terms[1], Cast<float>(i) * BitCast<float>(terms[3]));
  const auto rest = reduced(near, Cast<float>(near) * BitCast<float>(terms[4]));
  return rest + Select(rest < 0, terms[2], 0);
}

constexpr auto kCopy = Elementwise([](auto v) { return v; });

// Bilinear. Bytes are blended in 16 bits, with 15-bit weights and six bits of fraction.

template <class T, class I, class Terms>
WEFT_INLINE auto WeightAt(const I& i, const Terms& terms) {
  const auto weight = Cast<float>(Remainder(i, terms)) * BitCast<float>(terms[4]);
  if constexpr (std::is_same_v<T, float>) {
    return weight;
  } else {
    return Saturate<int16_t>(weight * 32768);
  }
}

template <class V, class W>
WEFT_INLINE auto Blend(const V& a, const V& b, const W& weight) {
  if constexpr (std::is_same_v<TypeOf<V>, float>) {
    return a * (1 - weight) + b * weight;
  } else if constexpr (std::is_same_v<TypeOf<V>, uint8_t>) {
    return (Widen<int16_t>(a) << 6) + MulHigh((Widen<int16_t>(b) - Widen<int16_t>(a)) << 7, weight);
  } else {
    return Saturate<uint8_t>((a + MulHigh((b - a) << 1, weight) + 33) >> 6);
  }
}

template <class T>
constexpr auto kColumnWeights = Kernel<Position{}>([](auto at, auto terms) {
                                  return WeightAt<T>(at.x, terms);
                                }).template WithLanesOf<float>();

constexpr auto kBlendAcross =
    Stencil<1, 0>([](auto in, auto weights) { return Blend(in(0, 0), in(1, 0), weights(0, 0)); });

constexpr auto kBlendDown = Kernel<Position{}, Taps{0, 1}>([](auto at, auto in, auto terms) {
  return Blend(in(0, 0), in(0, 1), WeightAt<TypeOf<decltype(in)>>(at.y, terms));
});

constexpr auto kBlendBoth =
    Kernel<Position{}, Taps{1, 1}>([](auto at, auto in, auto weights, auto terms) {
      const auto down = WeightAt<TypeOf<decltype(in)>>(at.y, terms);
      return Blend(Blend(in(0, 0), in(0, 1), down), Blend(in(1, 0), in(1, 1), down), weights(0, 0));
    });

template <class T>
Image<T> Bilinear(const Image<T>& in, int64_t width, int64_t height) {
  const auto centred = [](int64_t from, int64_t to) {
    return AxisMap{to, 2 * from, from - to, 2 * to};
  };
  const AxisMap x = centred(in.size().width, width);
  const AxisMap y = centred(in.size().height, height);
  const auto weights = kColumnWeights<T>(in.canvas(width, 1), TermsOf(x));
  // Blending each input row once is worth a stage of its own only if output rows share them.
  if (in.size().height > height) {
    // Blending rows first leaves one to shuffle. Bytes would double in size, and gain nothing.
    if constexpr (std::is_same_v<T, float>) {
      if (!in.on_gpu() && in.size().width * in.size().channels <= 24 * width) {
        const Image<T> row = kBlendDown(in.MappedY(y), TermsOf(y)).WithBorder(in.border());
        return kBlendAcross(row.MappedX(x), EveryRow(weights, height));
      }
    }
    return kBlendBoth(in.Mapped(x, y), EveryRow(weights, height), TermsOf(y));
  }
  const auto wide = kBlendAcross(in.MappedX(x), EveryRow(weights, in.size().height));
  const Border border = image_ops::BorderAfter(in, std::is_same_v<T, float> ? 1 : 64);
  return kBlendDown(wide.WithBorder(border).MappedY(y), TermsOf(y));
}

// Area. In units of 1 / divisor, an output covers `scale` from `start`, and tap i covers `divisor`.

template <class Start, class Terms, class Count, class At>
WEFT_INLINE auto Covered(const Start& start, const Terms& terms, const Count& taps, const At& at) {
  const auto from = Cast<float>(start);
  const auto to = from + Cast<float>(terms[0]);
  const auto each = Cast<float>(terms[2]);
  return Fold(taps, 0.0f, [&](auto i, auto sum) {
    const auto edge = Cast<float>(i) * each;
    const auto weight = Min(to, edge + each) - Max(from, edge);
    // Only a float can be so large that a weight of 0 does not remove it.
    if constexpr (!std::is_same_v<TypeOf<decltype(at(i))>, float>) {
      return sum + Widen<float>(at(i)) * Max(weight, 0);
    } else {
      return sum + Select(weight > 0, at(i) * weight, 0);
    }
  });
}

constexpr auto kCoverDown =
    Kernel<Position{}, Taps{.radius_x = 0}>([](auto at, auto in, auto terms, auto taps) {
      return Covered(Remainder(at.y, terms), terms, taps, [&](auto dy) { return in(0, dy); });
    }).WithLanesOf<uint8_t, 2>();

constexpr auto kColumnStarts = Kernel<Position{}>([](auto at, auto terms) {
                                 return Remainder(at.x, terms);
                               }).WithLanesOf<float>();

constexpr auto kCoverAcross =
    Kernel<Taps{.radius_y = 0}>([](auto in, auto starts, auto terms, auto taps, auto unit) {
      return Covered(starts(0, 0), terms, taps, [&](auto dx) { return in(dx, 0); }) * unit;
    });

// The same sums in one kernel, which saves a GPU a trip through memory while the window is small.
constexpr int kMostTapsInBoth = 64;
constexpr auto kCoverBoth = Kernel<Position{}, Taps{}>(
    [](auto at, auto in, auto across, auto down, auto columns, auto rows, auto unit) {
      const auto over_x = [&, left = Remainder(at.x, across)](const auto& each) {
        return Covered(left, across, columns, each);
      };
      const auto over_y = [&, top = Remainder(at.y, down)](const auto& each) {
        return Covered(top, down, rows, each);
      };
      // Along rows is kinder to the cache, but integers must round as they do in two stages.
      if constexpr (std::is_same_v<TypeOf<decltype(in)>, float>) {
        return over_y([&](auto dy) { return over_x([&](auto dx) { return in(dx, dy); }); }) * unit;
      } else {
        const auto column = [&](auto dx) {
          return over_y([&](auto dy) { return Widen<float>(in(dx, dy)); });
        };
        return over_x(column) * unit;
      }
    });

constexpr auto kMeanOf4 =
    Stencil<1>([](auto in) {
      if constexpr (std::is_same_v<TypeOf<decltype(in)>, float>) {
        return ((in(0, 0) + in(1, 0)) + (in(0, 1) + in(1, 1))) * 0.25f;
      } else {
        const auto at = [&](int dx, int dy) { return Widen<uint16_t>(in(dx, dy)); };
        return Cast<uint8_t>((at(0, 0) + at(1, 0) + at(0, 1) + at(1, 1) + 2) >> 2);
      }
    }).WithColumnPairs();

template <class T>
AnyImage Area(const Image<T>& in, int64_t width, int64_t height) {
  if constexpr (sizeof(T) != 2) {
    if (in.size().width == 2 * width && in.size().height == 2 * height)
      return kMeanOf4(in.Strided(2, 2));
  }
  const auto covering = [](int64_t from, int64_t to) {
    return AxisMap{to, from / std::gcd(from, to), 0, to / std::gcd(from, to)};
  };
  const auto taps = [](const AxisMap& map) {
    return static_cast<int32_t>((map.scale + 2 * map.divisor - 2) / map.divisor);
  };
  const AxisMap x = covering(in.size().width, width);
  const AxisMap y = covering(in.size().height, height);
  if (x.scale > kMaxWindow * x.divisor || y.scale > kMaxWindow * y.divisor) {
    return in.Fail(absl::StrCat("Resize by area goes from ", in.size(), " to ", width, "x", height,
                                "; expected it to shrink by at most ", kMaxWindow));
  }
  // Taps beyond the edge have no weight, so the border does not matter.
  const Image<T> source = in.WithBorder(Border::Replicate());
  const double unit = 1 / static_cast<double>(x.scale * y.scale);
  if (in.on_gpu() && taps(x) * taps(y) <= kMostTapsInBoth) {
    return image_ops::RoundedTo(
        in.type(), kCoverBoth(source.Mapped(x, y), TermsOf(x), TermsOf(y), taps(x), taps(y), unit));
  }
  const auto rows = kCoverDown(source.MappedY(y), TermsOf(y), taps(y));
  const auto starts = kColumnStarts(in.canvas(width, 1), TermsOf(x));
  return image_ops::RoundedTo(in.type(),
                              kCoverAcross(rows.WithBorder(Border::Replicate()).MappedX(x),
                                           EveryRow(starts, height), TermsOf(x), taps(x), unit));
}

}  // namespace

AnyImage Resize::Apply(const AnyImage& in) const {
  const FeatureShape to =
      width == 0 && height == 0 ? in.output_size() : FeatureShape{width, height};
  const FeatureShape from = in.size();
  if (std::min({to.width, to.height, from.width, from.height}) < 1 ||
      std::max(to.width, to.height) > kMaxImageExtent) {
    return in.Fail(absl::StrCat("Resize goes from ", from.width, "x", from.height, " to ", to.width,
                                "x", to.height, "; expected sizes from 1 to ", kMaxImageExtent));
  }
  if (interpolation == Interpolation::kBilinear) {
    if (in.type() == DataType::kU8) return Bilinear(in.As<uint8_t>(), to.width, to.height);
    return image_ops::RoundedTo(in.type(),
                                Bilinear(image_ops::AsFloats("Resize", in), to.width, to.height));
  }
  return image_ops::ForUsualType("Resize", in, [&](const auto& typed) -> AnyImage {
    if (interpolation == Interpolation::kArea) return Area(typed, to.width, to.height);
    return kCopy(typed.Mapped({to.width, 2 * from.width, from.width, 2 * to.width},
                              {to.height, 2 * from.height, from.height, 2 * to.height}));
  });
}

}  // namespace weft
