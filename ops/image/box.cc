module;

#include <bit>
#include <cstdint>
#include <type_traits>

#include "kernel/inline.h"

module weft.ops.image.box;

import weft.kernel;
import weft.ops.image.floats;
import weft.ops.image.line;

namespace weft {
namespace {

using image_ops::BorderAfter;
using image_ops::Line;

// The most u8 pixels whose sum, with half their count for rounding, fits in 16 bits.
constexpr int kMostIn16Bits = 256;

template <class In>
using SumOf = std::conditional_t<std::is_same_v<TypeOf<In>, uint8_t>, uint16_t, TypeOf<In>>;

template <int kSize, int kDx, int kDy, class In>
WEFT_INLINE auto ShortSum(const In& in) {
  auto sum = Widen<SumOf<In>>(in(0, 0));
#pragma unroll
  for (int i = 1; i <= kSize / 2; ++i) {
    sum += Widen<SumOf<In>>(in(-i * kDx, -i * kDy)) + Widen<SumOf<In>>(in(i * kDx, i * kDy));
  }
  return sum;
}

// Division of a sum of `area` bytes by that number, for areas up to 128.
struct Reciprocal {
  constexpr explicit Reciprocal(int area)
      : shift(std::bit_width<unsigned>(area - 1) - 1), factor(((1 << (16 + shift)) + area - 1) / area) {}

  uint16_t shift;
  uint16_t factor;
};

template <int kSize>
constexpr auto kShortDown = Stencil<0, kSize / 2>([](auto in) { return ShortSum<kSize, 0, 1>(in); });

template <int kSize>
constexpr auto kShortMeanAcross = Stencil<kSize / 2, 0>([](auto in) {
  constexpr int kArea = kSize * kSize;
  const auto sum = ShortSum<kSize, 1, 0>(in);
  if constexpr (std::is_same_v<TypeOf<decltype(sum)>, float>) {
    return sum * (1.0f / kArea);
  } else {
    return Cast<uint8_t>(MulHigh(sum + kArea / 2, Reciprocal(kArea).factor) >> Reciprocal(kArea).shift);
  }
});

template <int kSize, class T>
Image<T> ShortMean(const Image<T>& in) {
  return kShortMeanAcross<kSize>(kShortDown<kSize>(in).WithBorder(BorderAfter(in, kSize)));
}

// The sum of kCount taps that are (dx, dy) apart.
template <int kCount, class In, class Step>
WEFT_INLINE auto Comb(const In& in, const Step& dx, const Step& dy) {
  auto sum = Widen<SumOf<In>>(in(0, 0));
#pragma unroll
  for (int i = 1; i < kCount; ++i) sum += Widen<SumOf<In>>(in(dx * i, dy * i));
  return sum;
}

// Four windows of `step` pixels, and up to three more pixels of the original.
constexpr auto kQuadruple = Kernel<Taps{}>([](auto part, auto original, auto step, auto extra, auto dx, auto dy) {
  return Fold(extra, Comb<4>(part, step * dx, step * dy), [&](auto i, auto sum) {
    const auto at = 4 * step + i;
    return sum + Widen<SumOf<decltype(original)>>(original(at * dx, at * dy));
  });
}).WithLanesOf<uint8_t>();

constexpr auto kFew = Kernel<Taps{}>([](auto in, auto count, auto dx, auto dy) {
  using Sum = SumOf<decltype(in)>;
  return Fold(count, Sum{0}, [&](auto i, auto sum) { return Widen<Sum>(in(i * dx, i * dy)) + sum; });
}).WithLanesOf<uint8_t>();

// The sums of `covered` pixels, for as many positions as all of `line` needs.
template <class T>
auto SumAlong(const Line& line, const Image<T>& in, int covered) -> decltype(kFew(in, 0, 0, 0)) {
  if (covered < 8) return kFew(line.FromOriginal(in, covered), covered, line.dx(), line.dy());
  const int step = covered / 4;
  return kQuadruple(line.FromStage(SumAlong(line, in, step), covered - step), line.FromOriginal(in, covered),
                    step, covered % 4, line.dx(), line.dy());
}

template <class T>
auto SumDown(const Image<T>& in, int height) {
  return SumAlong({1, height}, in, height).WithBorder(BorderAfter(in, height));
}

template <class T>
Image<T> SumAcross(const Image<T>& in, int width) {
  return SumAlong({0, width}, in, width);
}

constexpr auto kWiden = Elementwise([](auto v) { return Widen<uint32_t>(v); });

template <class T>
Image<uint32_t> Widened(const Image<T>& in) {
  return kWiden(in).WithBorder(BorderAfter(in, 1));
}

constexpr auto kScale = Elementwise([](auto sum, auto factor) { return sum * factor; });

// `factor` is just under 2^16 / area, so the estimate is the quotient or one less.
constexpr auto kDivide16 = Elementwise([](auto sum, auto area, auto factor) {
  const auto rounded = sum + (area >> 1);
  const auto estimate = MulHigh(rounded, factor);
  return Cast<uint8_t>(estimate + Select(rounded - estimate * area >= area, uint16_t{1}, 0));
});

// The same with an estimate from floats, which `factor` keeps a little low.
constexpr auto kDivide32 = Elementwise([](auto sum, auto area, auto factor) {
  const auto rounded = sum + (area >> 1);
  const auto low = Cast<float>(Cast<int32_t>(rounded >> 1)) * factor;
  const auto estimate = BitCast<uint32_t>(Floor(low) + 0x1p23f) & 0xff;
  return Cast<uint8_t>(estimate + Select(rounded - estimate * area >= area, uint32_t{1}, 0));
});

Image<uint8_t> MeanOfBytes(const Image<uint8_t>& in, int width, int height) {
  const int area = width * height;
  if (area <= kMostIn16Bits) {
    return kDivide16(SumAcross(SumDown(in, height), width), static_cast<uint16_t>(area),
                     static_cast<uint16_t>(0xffff / area));
  }
  const Image<uint32_t> columns = height <= kMostIn16Bits ? Widened(SumDown(in, height)) : SumDown(Widened(in), height);
  return kDivide32(SumAcross(columns, width), static_cast<uint32_t>(area), (2 - 1e-5) / area);
}

}  // namespace

Image<float> BoxBlur::Sum(const Image<float>& in) const { return SumAcross(SumDown(in, height), width); }

AnyImage BoxBlur::Apply(const AnyImage& in) const {
  if (!image_ops::CheckWindow("BoxBlur", in, width, height, false)) return in;
  const int square = width == height ? width : 0;
  if (in.type() == DataType::kU8) {
    const Image<uint8_t> bytes = in.As<uint8_t>();
    return square == 3 ? ShortMean<3>(bytes) : square == 5 ? ShortMean<5>(bytes) : MeanOfBytes(bytes, width, height);
  }
  const Image<float> floats = image_ops::AsFloats("BoxBlur", in);
  return image_ops::RoundedTo(in.type(), square == 3   ? ShortMean<3>(floats)
                                         : square == 5 ? ShortMean<5>(floats)
                                                       : kScale(Sum(floats), 1.0 / (width * height)));
}

}  // namespace weft
