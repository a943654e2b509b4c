module;

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernel/inline.h"

module weft.ops.image.warp;

import weft.kernel;

namespace weft {
namespace {

// Where an output pixel comes from, along the axis whose row of the matrix starts at `first`.
template <class At, class Matrix>
WEFT_INLINE auto Origin(const At& at, const Matrix& m, int first) {
  return Cast<float>(at.x) * m[first] + (Cast<float>(at.y) * m[first + 1] + m[first + 2]);
}

// A whole number as an integer, held within 2^22. Adding 1.5 * 2^23 leaves it in the low bits.
template <class V>
WEFT_INLINE auto IndexOf(const V& position) {
  return BitCast<int32_t>(Clamp(position, -0x1p22f, 0x1p22f - 1) + 0x1.8p23f) - 0x4b400000;
}

constexpr auto kNearest =
    Kernel<Position{}, Samples{}>([](auto at, auto in, auto m) {
      return in(IndexOf(Round(Origin(at, m, 0))), IndexOf(Round(Origin(at, m, 3))));
    }).WithLanesOf<int16_t>();

// `corners` are in the order of Square. Integers are not fused, so that every back end agrees.
template <class V, class W>
WEFT_INLINE V Interpolated(const std::array<V, 4>& corners, const W& across, const W& down) {
  const auto blend = [](const W& from, const W& to, const W& weight) {
    if constexpr (std::is_same_v<V, W>) return MulAdd(to, weight, from * (1 - weight));
    return from + (to - from) * weight;
  };
  const auto at = [&](int corner) { return Widen<float>(corners[corner]); };
  const W value = blend(blend(at(0), at(1), across), blend(at(2), at(3), across), down);
  if constexpr (std::is_same_v<V, W>) {
    return value;
  } else {
    return Saturate<TypeOf<V>>(Floor(value + 0.5f));
  }
}

// With `kChannels`, a pixel's channels share their position and their loads.
template <int kChannels>
constexpr auto kBilinear =
    Kernel<Position{}, Samples{kChannels}>([](auto at, auto in, auto m) {
      const auto x = Origin(at, m, 0);
      const auto y = Origin(at, m, 3);
      const auto square = in.Square(IndexOf(Floor(x)), IndexOf(Floor(y)));
      if constexpr (kChannels == 0) {
        return Interpolated(square, x - Floor(x), y - Floor(y));
      } else {
        auto pixel = square[0];
#pragma unroll
        for (int c = 0; c < kChannels; ++c) {
          const std::array corners = {square[0][c], square[1][c], square[2][c], square[3][c]};
          pixel[c] = Interpolated(corners, x - Floor(x), y - Floor(y));
        }
        return pixel;
      }
    }).template WithLanesOf<float, 2>();

constexpr int64_t kMaxExtent = 1 << 22;

}  // namespace

AnyImage WarpAffine::Apply(const AnyImage& in) const {
  if (interpolation == Interpolation::kArea)
    return in.Fail("WarpAffine has area interpolation; expected nearest or bilinear");
  if (std::max(in.size().width, in.size().height) >= kMaxExtent) {
    return in.Fail(absl::StrCat("WarpAffine got an image of ", in.size(),
                                "; expected extents below ", kMaxExtent));
  }
  std::array<double, 6> back = matrix;
  if (!inverse) {
    const auto [a, b, c, d, e, f] = matrix;
    back = {e, -b, b * f - e * c, -d, a, d * c - a * f};
    for (double& term : back) term /= a * e - b * d;
  }
  // Larger terms could make a position overflow a float.
  if (!std::ranges::all_of(back, [](double term) { return std::abs(term) < 1e30; })) {
    return in.Fail(absl::StrCat("WarpAffine has the matrix {", absl::StrJoin(matrix, ", "),
                                "}; expected finite terms", inverse ? "" : " and an inverse"));
  }
  std::array<float, 6> terms;
  std::ranges::copy(back, terms.begin());
  const FeatureShape size =
      width == 0 && height == 0 ? in.output_size() : FeatureShape{width, height};
  const Canvas canvas = in.canvas(size.width, size.height);
  return image_ops::ForUsualType("WarpAffine", in, [&]<class T>(const Image<T>& typed) {
    if (interpolation == Interpolation::kNearest) return kNearest(canvas, typed, terms);
    if constexpr (sizeof(T) != 2) {
      if (in.size().channels == 3) return kBilinear<3>(canvas, typed, terms);
      if (in.size().channels == 4) return kBilinear<4>(canvas, typed, terms);
    }
    return kBilinear<0>(canvas, typed, terms);
  });
}

}  // namespace weft
