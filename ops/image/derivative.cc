module;

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

module weft.ops.image.derivative;

import weft.ops.image.filter;
import weft.ops.image.floats;
import weft.ops.image.gradient;

namespace weft {
namespace {

using image_ops::SignedTap;

constexpr int kMaxSize = 15;

template <int kAxis, int kOuter, int kInner>
constexpr auto kGradient =
    Stencil<1>([](auto in) { return image_ops::Gradient<kAxis, kOuter, kInner>(in); });

constexpr auto kFivePoint = Stencil<1>([](auto in) {
  const auto at = [&](int dx, int dy) { return SignedTap(in, dx, dy); };
  return (at(-1, 0) + at(1, 0)) + (at(0, -1) + at(0, 1)) - at(0, 0) * 4;
});

constexpr auto kDiagonals = Stencil<1>([](auto in) {
  const auto at = [&](int dx, int dy) { return SignedTap(in, dx, dy); };
  return ((at(-1, -1) + at(1, -1)) + (at(-1, 1) + at(1, 1))) * 2 - at(0, 0) * 8;
});

constexpr auto kAdd = Elementwise([](auto a, auto b) { return a + b; });

template <class K>
AnyImage ApplyStencil(std::string_view name, const K& stencil, const AnyImage& in) {
  if (in.type() == DataType::kU8) return stencil(in.As<uint8_t>());
  return stencil(image_ops::AsFloats(name, in));
}

// The coefficients of (z - 1)^order (z + 1)^(size - 1 - order).
std::array<float, kMaxSize> SobelWeights(int order, int size) {
  std::array<float, kMaxSize> weights = {1};
  for (int factor = 1; factor < size; ++factor) {
    const float sign = factor <= order ? -1 : 1;
    for (int i = factor; i >= 0; --i) weights[i] = sign * weights[i] + (i > 0 ? weights[i - 1] : 0);
  }
  return weights;
}

Image<float> SobelInFloats(const AnyImage& in, int dx, int dy, int size) {
  const std::array<float, kMaxSize> across = SobelWeights(dx, size);
  const std::array<float, kMaxSize> down = SobelWeights(dy, size);
  return SeparableFilter{std::span(across).first(size), std::span(down).first(size)}.InFloats(in);
}

AnyImage InResultType(const AnyImage& in, const Image<float>& result) {
  return image_ops::RoundedTo(in.type() == DataType::kU8 ? DataType::kS16 : DataType::kF32, result);
}

}  // namespace

AnyImage Sobel::Apply(const AnyImage& in) const {
  if (!image_ops::CheckWindow("Sobel", in, size, size, true, kMaxSize)) return in;
  if (dx < 0 || dy < 0 || dx >= size || dy >= size || dx + dy == 0) {
    return in.Fail(absl::StrCat("Sobel has orders dx = ", dx, " and dy = ", dy, "; expected 0 to ",
                                size - 1, ", and not both 0"));
  }
  if (size != 3 || dx + dy != 1) return InResultType(in, SobelInFloats(in, dx, dy, size));
  return dx == 1 ? ApplyStencil("Sobel", kGradient<0, 1, 2>, in)
                 : ApplyStencil("Sobel", kGradient<1, 1, 2>, in);
}

AnyImage Scharr::Apply(const AnyImage& in) const {
  if (dx == 1 && dy == 0) return ApplyStencil("Scharr", kGradient<0, 3, 10>, in);
  if (dx == 0 && dy == 1) return ApplyStencil("Scharr", kGradient<1, 3, 10>, in);
  return in.Fail(
      absl::StrCat("Scharr has orders dx = ", dx, " and dy = ", dy, "; expected a 1 and a 0"));
}

AnyImage Laplacian::Apply(const AnyImage& in) const {
  if (!image_ops::CheckWindow("Laplacian", in, size, size, true, kMaxSize)) return in;
  if (size == 1) return ApplyStencil("Laplacian", kFivePoint, in);
  if (size == 3) return ApplyStencil("Laplacian", kDiagonals, in);
  const Image<float> across = SobelInFloats(in, 2, 0, size);
  return InResultType(in, kAdd(across, SobelInFloats(in, 0, 2, size)));
}

}  // namespace weft
