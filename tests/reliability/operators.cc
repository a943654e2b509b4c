module;

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

module weft.tests.reliability.operators;

import weft.ops.image;

namespace weft {

NamedOperator MakeOperator(int64_t kind, int a, int b) {
  const auto named = [&](const char* name, const auto& apply) {
    return NamedOperator{absl::StrCat(name, "(", a, ", ", b, ")"), apply};
  };
  const auto resize = [&](const char* name, Interpolation how) {
    return named(name, [=](const AnyImage& in) {
      return Resize{how, in.size().width * (a + 1) / 5 + 1, in.size().height * (b + 1) / 5 + 1}(in);
    });
  };
  // Powers of two leave no product to round, so a back end's use of FMA changes no integer.
  std::vector<float> weights(static_cast<size_t>(a + 1) * (b % 4 + 1), 1.0f / 16);
  weights[0] = 0.5f;
  switch (kind) {
    case 0:
      return named("gaussian", GaussianBlur{2 * a + 1, 2 * b + 1});
    case 1:
      return named("box", BoxBlur{3 * a + 1, 2 * b + 1});
    case 2:
      return named("erode", Erode{3 * a + 1, 2 * b + 1});
    case 3:
      return named("dilate", Dilate{a + 1, 3 * b + 1});
    case 4:
      return named("median", Median{3 + a % 3 * 2});
    case 5:
      return named("filter2d", [=](const AnyImage& in) { return Filter2d{weights, a + 1}(in); });
    case 6:
      return resize("nearest", Interpolation::kNearest);
    case 7:
      return resize("bilinear", Interpolation::kBilinear);
    case 8:
      return resize("area", Interpolation::kArea);
    case 9:
      return named("pyramid_down", PyramidDown{});
    case 10:
      return named("pyramid_up", PyramidUp{});
    case 11:
      return named("warp", [=](const AnyImage& in) {
        return WarpAffine{.matrix = {0.75, a / 8.0, -2.25, b / -8.0, 1.25, 3.5},
                          .width = in.size().width,
                          .height = in.size().height,
                          .inverse = true}(in);
      });
    case 12:
      return named("gradient", [=](const AnyImage& in) {
        return AbsoluteDifference{}(Dilate{a + 1}(in), Erode{b + 1}(in));
      });
    default:
      return named("sobel", [=](const AnyImage& in) {
        return ConvertTo(in.type(), Sobel{a % 2, 1 - a % 2, 3 + b % 2 * 2}(in), 0.125f, 100);
      });
  }
}

}  // namespace weft
