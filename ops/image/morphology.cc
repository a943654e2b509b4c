module;

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "kernel/inline.h"

module weft.ops.image.morphology;

import weft.kernel;
import weft.ops.image.line;

namespace weft {
namespace {

using image_ops::Line;

template <bool kGreatest, class... V>
WEFT_INLINE auto Extreme(const V&... values) {
  if constexpr (kGreatest) {
    return Max(values...);
  } else {
    return Min(values...);
  }
}

template <bool kGreatest, int kDx, int kDy>
constexpr auto kShortLine =
    Stencil<kDx, kDy>([](auto in) {
      auto extreme = in(0, 0);
#pragma unroll
      for (int i = 1; i <= kDx + kDy; ++i) {
        const int dx = kDx == 0 ? 0 : i;
        extreme = Extreme<kGreatest>(extreme, in(-dx, dx - i), in(dx, i - dx));
      }
      return extreme;
    }).template WithLanesOf<uint8_t>();

template <bool kGreatest, int kRadius, class T>
Image<T> OverSquare(const Image<T>& in) {
  return kShortLine<kGreatest, kRadius, 0>(
      kShortLine<kGreatest, 0, kRadius>(in).WithBorder(in.border()));
}

// Joins four windows that start up to `last` apart, at most `step` from each other. They may
// overlap.
template <bool kGreatest>
constexpr auto kJoin = Kernel<Taps{}>([](auto in, auto step, auto last, auto dx, auto dy) {
  const auto at = [&](auto i) { return in(Min(i, last) * dx, Min(i, last) * dy); };
  return Extreme<kGreatest>(in(0, 0), at(step), at(step * 2), at(last));
});

template <bool kGreatest, class T>
Image<T> Along(const Line& line, Image<T> in) {
  for (int covered = 1; covered < line.size;) {
    const int next = std::min(4 * covered, line.size);
    in = kJoin<kGreatest>(
        covered == 1 ? line.FromOriginal(in, next) : line.FromStage(in, next - covered), covered,
        next - covered, line.dx(), line.dy());
    covered = next;
  }
  return in;
}

template <bool kGreatest>
AnyImage OverRectangle(std::string_view name, const AnyImage& any, int width, int height) {
  if (!image_ops::CheckWindow(name, any, width, height, false)) return any;
  return image_ops::ForUsualType(name, any, [&]<class T>(const Image<T>& in) {
    if constexpr (sizeof(T) != 2) {
      if (width == 3 && height == 3) return OverSquare<kGreatest, 1>(in);
      if (width == 5 && height == 5) return OverSquare<kGreatest, 2>(in);
    }
    return Along<kGreatest>({0, width}, Along<kGreatest>({1, height}, in).WithBorder(in.border()));
  });
}

}  // namespace

AnyImage Erode::Apply(const AnyImage& in) const {
  return OverRectangle<false>("Erode", in, width, height);
}
AnyImage Dilate::Apply(const AnyImage& in) const {
  return OverRectangle<true>("Dilate", in, width, height);
}

}  // namespace weft
