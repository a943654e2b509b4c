module;

#include <algorithm>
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

template <bool kGreatest>
constexpr auto kSquareOf3 = Stencil<1>([](auto in) {
  const auto column = [&](int dx) { return Extreme<kGreatest>(in(dx, -1), in(dx, 0), in(dx, 1)); };
  return Extreme<kGreatest>(column(-1), column(0), column(1));
});

template <bool kGreatest, int kDx, int kDy>
constexpr auto kLineOf5 = Stencil<2 * kDx, 2 * kDy>([](auto in) {
  const auto at = [&](int i) { return in(i * kDx, i * kDy); };
  return Extreme<kGreatest>(at(-2), at(-1), at(0), at(1), at(2));
});

// Joins four windows that start up to `last` apart, at most `step` from each other. They may overlap.
template <bool kGreatest>
constexpr auto kJoin = Kernel<Taps{}>([](auto in, auto step, auto last, auto dx, auto dy) {
  const auto at = [&](auto i) { return in(Min(i, last) * dx, Min(i, last) * dy); };
  return Extreme<kGreatest>(in(0, 0), at(step), at(step * 2), at(last));
});

template <bool kGreatest, class T>
Image<T> Along(const Line& line, Image<T> in) {
  for (int covered = 1; covered < line.size;) {
    const int next = std::min(4 * covered, line.size);
    in = kJoin<kGreatest>(covered == 1 ? line.FromOriginal(in, next) : line.FromStage(in, next - covered),
                          covered, next - covered, line.dx(), line.dy());
    covered = next;
  }
  return in;
}

template <bool kGreatest>
AnyImage OverRectangle(std::string_view name, const AnyImage& any, int width, int height) {
  if (!image_ops::CheckWindow(name, any, width, height, false)) return any;
  return image_ops::ForUsualType(name, any, [&]<class T>(const Image<T>& in) {
    if (width == 3 && height == 3) return kSquareOf3<kGreatest>(in);
    if constexpr (sizeof(T) != 2) {
      if (width == 5 && height == 5) return kLineOf5<kGreatest, 1, 0>(kLineOf5<kGreatest, 0, 1>(in).WithBorder(in.border()));
    }
    return Along<kGreatest>({0, width}, Along<kGreatest>({1, height}, in).WithBorder(in.border()));
  });
}

}  // namespace

AnyImage Erode::Apply(const AnyImage& in) const { return OverRectangle<false>("Erode", in, width, height); }
AnyImage Dilate::Apply(const AnyImage& in) const { return OverRectangle<true>("Dilate", in, width, height); }

}  // namespace weft
