module;

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "kernel/inline.h"

module weft.ops.image.morphology;

import weft.kernel;
import weft.ops.image.block_scan;
import weft.ops.image.line;

namespace weft {
namespace {

using image_ops::Line;

template <bool kGreatest>
struct Extreme {
  WEFT_INLINE auto operator()(const auto& first, const auto&... rest) const {
    // A NaN loses only as a later operand, so floats start from the value that loses to all others.
    if constexpr (std::is_same_v<TypeOf<decltype(first)>, float>) {
      return Of(kGreatest ? -INFINITY : INFINITY, first, rest...);
    } else {
      return Of(first, rest...);
    }
  }

  WEFT_INLINE static auto Of(const auto&... values) {
    if constexpr (kGreatest) {
      return Max(values...);
    } else {
      return Min(values...);
    }
  }
};

template <bool kGreatest>
constexpr auto kSquare3 = Stencil<1>([](auto in) {
  constexpr Extreme<kGreatest> kOf;
  const auto row = [&](int dy) { return kOf(in(0, dy), in(-1, dy), in(1, dy)); };
  return Extreme<kGreatest>::Of(row(0), row(-1), row(1));
});

template <bool kGreatest, int kDx, int kDy>
constexpr auto kLine5 = Stencil<2 * kDx, 2 * kDy>([](auto in) {
  const auto at = [&](int i) { return in(i * kDx, i * kDy); };
  constexpr Extreme<kGreatest> kOf;
  return Extreme<kGreatest>::Of(kOf(at(0), at(1)), kOf(at(-2), at(-1)), at(2));
});

// Joins four windows that start up to `last` apart, at most `step` from each other. They may
// overlap.
template <bool kGreatest>
constexpr auto kJoin =
    Kernel<Taps{}>([](auto in, auto step, auto last, auto dx, auto dy) {
      const auto at = [&](auto i) { return in(Min(i, last) * dx, Min(i, last) * dy); };
      return Extreme<kGreatest>{}(in(0, 0), at(step), at(step * 2), at(last));
    })
        .template WithLanesOf<uint8_t>()
        .Unrolled();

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
      if (width == 3 && height == 3) return kSquare3<kGreatest>(in);
      if (width == 5 && height == 5) {
        return kLine5<kGreatest, 1, 0>(kLine5<kGreatest, 0, 1>(in).WithBorder(in.border()));
      }
    }
    const Image<T> columns = image_ops::SuitsBlockScan(in, height)
                                 ? image_ops::BlockScanDown<Extreme<kGreatest>>(in, height)
                                 : Along<kGreatest>({1, height}, in);
    return Along<kGreatest>({0, width}, columns.WithBorder(in.border()));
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
