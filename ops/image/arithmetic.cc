module;

#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

module weft.ops.image.arithmetic;

import weft.tensor.convert;

namespace weft {
namespace {

using image_ops::ForType;

constexpr auto kAdd = Elementwise([](auto a, auto b) { return SaturatingAdd(a, b); });
constexpr auto kSubtract = Elementwise([](auto a, auto b) { return SaturatingSubtract(a, b); });
constexpr auto kDifference =
    Elementwise([](auto a, auto b) { return Saturate<TypeOf<decltype(a)>>(AbsDiff(a, b)); });
constexpr auto kMultiply = Elementwise([](auto a, auto b, auto scale) {
  return Saturate<TypeOf<decltype(a)>>(Widen<float>(a) * Widen<float>(b) * scale);
});

constexpr auto kLength = Elementwise([](auto x, auto y) {
  return Saturate<TypeOf<decltype(x)>>(
      Sqrt(Widen<float>(x) * Widen<float>(x) + Widen<float>(y) * Widen<float>(y)));
});
constexpr auto kBlocks = Elementwise([](auto x, auto y) {
  return Saturate<TypeOf<decltype(x)>>(SaturatingAdd(AbsDiff(x, 0), AbsDiff(y, 0)));
});

constexpr auto kChoose = Elementwise(
    [](auto v, auto level, auto above, auto below) { return Select(v > level, above, below); });
constexpr auto kKeepAbove = Elementwise([](auto v, auto level) { return Select(v > level, v, 0); });
constexpr auto kKeepBelow =
    Elementwise([](auto v, auto level, auto above) { return Select(v > level, above, v); });

template <class To>
constexpr auto kScale = Elementwise(
    [](auto v, auto scale, auto offset) { return Saturate<To>(Widen<float>(v) * scale + offset); });

template <class K, class... Rest>
AnyImage OnBoth(std::string_view name, const K& kernel, const AnyImage& a, const AnyImage& b,
                Rest... rest) {
  return image_ops::ForUsualType(
      name, a, [&]<class T>(const Image<T>& first) { return kernel(first, b.As<T>(), rest...); });
}

}  // namespace

AnyImage Add::Apply(const AnyImage& a, const AnyImage& b) { return OnBoth("Add", kAdd, a, b); }
AnyImage Subtract::Apply(const AnyImage& a, const AnyImage& b) {
  return OnBoth("Subtract", kSubtract, a, b);
}
AnyImage Multiply::Apply(const AnyImage& a, const AnyImage& b) const {
  return OnBoth("Multiply", kMultiply, a, b, scale);
}
AnyImage AbsoluteDifference::Apply(const AnyImage& a, const AnyImage& b) {
  return OnBoth("AbsoluteDifference", kDifference, a, b);
}

AnyImage Magnitude::Apply(const AnyImage& x, const AnyImage& y) const {
  return ForType<int16_t, float>("Magnitude", x, [&]<class T>(const Image<T>& first) {
    return norm == Norm::kL2 ? kLength(first, y.As<T>()) : kBlocks(first, y.As<T>());
  });
}

AnyImage Threshold::Apply(const AnyImage& in) const {
  if (std::isnan(level)) return in.Fail("Threshold has the level NaN; expected a number");
  return image_ops::ForUsualType("Threshold", in, [&]<class T>(const Image<T>& typed) {
    const T limit = ConvertElement<T>(std::is_integral_v<T> ? std::floor(level) : level);
    const T top = ConvertElement<T>(maximum);
    // No value of the type can stand for a level that all of them are above.
    const bool all_above = level < std::numeric_limits<T>::lowest();
    const auto choose = [&](T above, T below) {
      return kChoose(typed, limit, above, all_above ? above : below);
    };
    switch (kind) {
      case ThresholdKind::kBinary:
        return choose(top, 0);
      case ThresholdKind::kBinaryInverted:
        return choose(0, top);
      case ThresholdKind::kTruncate:
        return kKeepBelow(typed, limit, limit);
      case ThresholdKind::kToZero:
        return all_above ? typed : kKeepAbove(typed, limit);
      default:
        return all_above ? choose(0, 0) : kKeepBelow(typed, limit, T{0});
    }
  });
}

AnyImage ConvertTo(DataType type, const AnyImage& in, float scale, float offset) {
  if (in.type() != DataType::kF32) {
    const AnyImage floats = ForType<uint8_t, int8_t, uint16_t, int16_t, Float16, float>(
        "Convert", in, [&](const auto& typed) { return kScale<float>(typed, scale, offset); });
    return type == DataType::kF32 || !floats.ok() ? floats : ConvertTo(type, floats, 1, 0);
  }
  return VisitType(type, [&]<class To>(std::type_identity<To>) -> AnyImage {
    if constexpr (KernelElement<To> && (sizeof(To) < 4 || std::is_same_v<To, float>)) {
      if (type != DataType::kUnknown) return kScale<To>(in.As<float>(), scale, offset);
    }
    return in.Fail(absl::StrCat("Convert is to ", type, "; expected u8, s8, u16, s16, f16 or f32"));
  });
}

}  // namespace weft
