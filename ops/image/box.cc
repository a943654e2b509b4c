module;

#include <algorithm>
#include <bit>
#include <cstdint>

#include <type_traits>

#include "kernel/inline.h"

module weft.ops.image.box;

import weft.kernel;

import weft.ops.image.floats;
import weft.ops.image.line;
import weft.ops.image.running_mean;
import weft.ops.image.running_sum;

namespace weft {
namespace {

using image_ops::BorderAfter;
using image_ops::Line;

template <class In>
using SumOf = std::conditional_t<std::is_same_v<TypeOf<In>, uint8_t>, uint16_t, TypeOf<In>>;

template <int kSize, class At>
WEFT_INLINE auto ShortSum(const At& at) {
  using Sum = SumOf<decltype(at(0))>;
  auto sum = Widen<Sum>(at(0));
#pragma unroll
  for (int i = 1; i <= kSize / 2; ++i) sum += Widen<Sum>(at(-i)) + Widen<Sum>(at(i));
  return sum;
}

// Division of a sum of `area` bytes by that number, for areas up to 128.
struct Reciprocal {
  constexpr explicit Reciprocal(int area)
      : shift(std::bit_width<unsigned>(area - 1) - 1),
        factor(((1 << (16 + shift)) + area - 1) / area) {}

  uint16_t shift;
  uint16_t factor;
};

template <int kArea, class V>
WEFT_INLINE auto MeanOf(const V& sum) {
  if constexpr (std::is_same_v<TypeOf<V>, float>) {
    return sum * (1.0f / kArea);
  } else {
    return Cast<uint8_t>(MulHigh(sum + kArea / 2, Reciprocal(kArea).factor) >>
                         Reciprocal(kArea).shift);
  }
}

constexpr auto kMean3 = Stencil<1>([](auto in) {
  return MeanOf<9>(
      ShortSum<3>([&](int dy) { return ShortSum<3>([&](int dx) { return in(dx, dy); }); }));
});

constexpr auto kSumDown5 =
    Stencil<0, 2>([](auto in) { return ShortSum<5>([&](int dy) { return in(0, dy); }); });
constexpr auto kMeanAcross5 = Stencil<2, 0>(
    [](auto in) { return MeanOf<25>(ShortSum<5>([&](int dx) { return in(dx, 0); })); });

template <class T>
Image<T> Mean5(const Image<T>& in) {
  return kMeanAcross5(kSumDown5(in).WithBorder(BorderAfter(in, 5)));
}

// `count` windows of `step` pixels, and `extra` more pixels of the original. Floats are then
// scaled.
constexpr auto kExtend =
    Kernel<Taps{}>([](auto part, auto original, auto step, auto count, auto extra, auto dx, auto dy,
                      auto scale) {
      using Sum = SumOf<decltype(part)>;
      const auto parts = Fold(count - 1, Widen<Sum>(part(0, 0)), [&](auto i, auto sum) {
        return sum + Widen<Sum>(part((i + 1) * (step * dx), (i + 1) * (step * dy)));
      });
      const auto all = Fold(extra, parts, [&](auto i, auto sum) {
        return sum + Widen<Sum>(original((count * step + i) * dx, (count * step + i) * dy));
      });
      if constexpr (std::is_same_v<Sum, float>) {
        return all * scale;
      } else {
        return all;
      }
    })
        .WithLanesOf<uint8_t, 2>()
        .Unrolled();

// The sums of `covered` pixels, for as many positions as all of `line` needs.
template <class T>
auto SumAlong(const Line& line, const Image<T>& in, int covered, float scale = 1)
    -> decltype(kExtend(in, in, 0, 0, 0, 0, 0, 0.0f)) {
  const MappedImage<T> original = line.FromOriginal(in, covered);
  if (covered <= 9) return kExtend(original, original, 1, covered, 0, line.dx(), line.dy(), scale);
  // The number of parts that takes the fewest taps.
  const int count =
      std::ranges::min({5, 4, 3, 7, 6}, {}, [&](int parts) { return parts / 2 + covered % parts; });
  const int step = covered / count;
  return kExtend(line.FromStage(SumAlong(line, in, step), covered - step), original, step, count,
                 covered % count, line.dx(), line.dy(), scale);
}

Image<float> SumOfFloats(const Image<float>& in, int width, int height, float scale) {
  // Sums of sums keep the rounding error of a large window small, as no running sum of floats
  // would.
  const Image<float> columns = SumAlong({1, height}, in, height);
  return SumAlong({0, width}, columns.WithBorder(BorderAfter(in, height)), width, scale);
}

constexpr auto kWiden = Elementwise([](auto v) { return Widen<uint32_t>(v); });

template <class T>
Image<uint32_t> Widened(const Image<T>& in) {
  return kWiden(in).WithBorder(BorderAfter(in, 1));
}

Image<uint8_t> MeanOfBytes(const Image<uint8_t>& in, int width, int height) {
  const Border border = BorderAfter(in, width);
  if (width > image_ops::kMostIn16Bits) {
    return image_ops::MeanDown(SumAlong({0, width}, Widened(in), width).WithBorder(border), width,
                               height);
  }
  const Image<uint16_t> rows =
      (image_ops::SuitsRunningSum(in, width) ? image_ops::SumAcross(in, width)
                                             : SumAlong({0, width}, in, width))
          .WithBorder(border);
  // A GPU has no running sum, so there the columns are built up as the rows were.
  if (!in.on_gpu()) return image_ops::MeanDown(rows, width, height);
  return image_ops::MeanDown(SumAlong({1, height}, Widened(rows), height), width * height, 1);
}

}  // namespace

Image<float> BoxBlur::Sum(const Image<float>& in) const {
  return SumOfFloats(in, width, height, 1);
}

AnyImage BoxBlur::Apply(const AnyImage& in) const {
  if (!image_ops::CheckWindow("BoxBlur", in, width, height, false)) return in;
  const int square = width == height ? width : 0;
  if (in.type() == DataType::kU8) {
    const Image<uint8_t> bytes = in.As<uint8_t>();
    return square == 3   ? kMean3(bytes)
           : square == 5 ? Mean5(bytes)
                         : MeanOfBytes(bytes, width, height);
  }
  const Image<float> floats = image_ops::AsFloats("BoxBlur", in);
  return image_ops::RoundedTo(
      in.type(), square == 3 ? kMean3(floats)
                 : square == 5
                     ? Mean5(floats)
                     : SumOfFloats(floats, width, height, 1 / static_cast<float>(width * height)));
}

}  // namespace weft
