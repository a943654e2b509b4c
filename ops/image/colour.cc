module;

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "kernel/inline.h"

module weft.ops.image.colour;

import weft.kernel;

namespace weft {
namespace {

using image_ops::Doubled;

// From bytes, or from bytes that are already widened. It works in 16 bits, with five of fraction.
template <class Y, class C>
WEFT_INLINE auto Rgb(const Y& y, const C& u, const C& v) {
  constexpr auto kFixed = [](float factor) { return static_cast<int16_t>(factor * 8192); };
  const auto centred = [](const C& chroma) {
    return BitCast<int16_t>((Widen<uint16_t>(chroma) << 8) ^ 0x8000);
  };
  // 16 rounds, and 1 more makes up for what the products drop.
  const auto luma = BitCast<int16_t>(MulHigh(SaturatingSubtract(Widen<uint16_t>(y) << 8, 16 << 8),
                                             kFixed(image_ops::kLuma))) +
                    17;
  const auto channel = [&](int which) {
    return Saturate<uint8_t>((luma + MulHigh(centred(u), kFixed(image_ops::kFromU[which])) +
                              MulHigh(centred(v), kFixed(image_ops::kFromV[which]))) >>
                             5);
  };
  return std::array{channel(0), channel(1), channel(2)};
}

template <int kU>
constexpr auto kFromPairs = Kernel<Point{}, Point{.channels = 2}>(
    [](auto y, auto chroma) { return Rgb(y, chroma[kU], chroma[1 - kU]); });

constexpr auto kFromPlanes = Elementwise([](auto y, auto u, auto v) { return Rgb(y, u, v); });

// U is in the even pixel of a pair and V in the odd one.
template <int kY>
constexpr auto kFromPacked = Kernel<Position{}, Taps{1, 0, 2}>([](auto at, auto in) {
  const auto odd = (Cast<uint16_t>(at.x) & 1) == 1;
  const auto chroma = [&](int dx) { return Widen<uint16_t>(in(dx, 0)[1 - kY]); };
  return Rgb(in(0, 0)[kY], Select(odd, chroma(-1), chroma(0)), Select(odd, chroma(0), chroma(1)));
});

constexpr auto kGrey = Kernel<Point{.channels = 3}>([](auto rgb) {
  if constexpr (std::is_same_v<TypeOf<decltype(rgb[0])>, float>) {
    return MulAdd(rgb[0], 0.299f, MulAdd(rgb[1], 0.587f, rgb[2] * 0.114f));
  } else {
    const auto part = [&](int which, int weight) {
      return MulHigh(Widen<uint16_t>(rgb[which]) << 8, weight);
    };
    return Cast<uint8_t>((part(0, 19595) + part(1, 38470) + part(2, 7471) + 129) >> 8);
  }
});

Image<uint8_t> WrongPlanes(const AnyImage& in, Format format, std::string_view expected) {
  return in.Fail(absl::StrCat("YuvToRgb has the format ", format, "; expected ", expected))
      .As<uint8_t>();
}

}  // namespace

MappedImage<uint8_t> image_ops::Doubled(const AnyImage& chroma, const AnyImage& luma) {
  CheckHalved(luma, chroma);
  return chroma.As<uint8_t>().Mapped({luma.size().width, 1, 0, 2, true},
                                     {luma.size().height, 1, 0, 2, true});
}

bool image_ops::CheckHalved(const AnyImage& luma, const AnyImage& chroma) {
  const FeatureShape half{(luma.size().width + 1) / 2, (luma.size().height + 1) / 2};
  if (chroma.size().width != half.width || chroma.size().height != half.height) {
    luma.Fail(absl::StrCat("a chroma plane is ", chroma.size(), "; expected ", half.width, "x",
                           half.height));
  }
  return luma.ok();
}

Image<uint8_t> YuvToRgb::operator()(const AnyImage& packed) const {
  if (packed.size().width % 2 != 0) {
    packed.Fail(absl::StrCat("a ", format, " image has width ", packed.size().width,
                             "; expected an even one"));
  }
  // The taps beyond each end are never selected.
  const Image<uint8_t> in = packed.As<uint8_t>().WithBorder(Border::Replicate());
  if (format == Format::kYuyv422) return kFromPacked<0>(in);
  if (format == Format::kUyvy422) return kFromPacked<1>(in);
  return WrongPlanes(in, format, "YUYV422 or UYVY422 for one plane");
}

Image<uint8_t> YuvToRgb::operator()(const AnyImage& luma, const AnyImage& chroma) const {
  if (format == Format::kNv12) return kFromPairs<0>(luma.As<uint8_t>(), Doubled(chroma, luma));
  if (format == Format::kNv21) return kFromPairs<1>(luma.As<uint8_t>(), Doubled(chroma, luma));
  return WrongPlanes(luma, format, "NV12 or NV21 for two planes");
}

Image<uint8_t> YuvToRgb::operator()(const AnyImage& y, const AnyImage& u, const AnyImage& v) const {
  if (format == Format::kIyuv) return kFromPlanes(y.As<uint8_t>(), Doubled(u, y), Doubled(v, y));
  if (format == Format::kYuv444)
    return kFromPlanes(y.As<uint8_t>(), u.As<uint8_t>(), v.As<uint8_t>());
  return WrongPlanes(y, format, "IYUV or YUV444 for three planes");
}

AnyImage RgbToGrey::Apply(const AnyImage& rgb) {
  return image_ops::ForType<uint8_t, float>("RgbToGrey", rgb, kGrey);
}

}  // namespace weft
