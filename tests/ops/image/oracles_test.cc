// Every image operator against its plain-loop oracle, and on every back end against its scalar
// form.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "tests/status_matchers.h"

import weft.iterate;
import weft.ops.image;
import weft.reference.compare;
import weft.reference.image;
import weft.tests.kernel.everywhere;
import weft.tests.reliability.fenced;

namespace weft {
namespace {

using Exact = Tensor<double>;
using Oracle = std::function<void(const Exact& in, const Border& border, Exact& out)>;
using enum DataType;

struct Case {
  std::string name;
  std::function<AnyImage(const AnyImage&)> apply;
  Oracle oracle;
  // How far an integer result may be from the exact one. 0.5 means that it is correctly rounded.
  double integer_error = 0.5;
  // How much the operator can amplify its input, which scales a float result's error.
  double gain = 1;
  std::vector<DataType> types = {kU8, kU16, kS16, kF32};
};

void PrintTo(const Case& tested, std::ostream* out) { *out << tested.name; }

Oracle Linear(const reference::Stamp& stamp) {
  return [=](const Exact& in, const Border& border, Exact& out) {
    reference::Correlate(in, stamp, border, out);
  };
}

Oracle Gaussian(int width, int height, double sigma) {
  return Linear(reference::Outer(reference::GaussianWeights(width, sigma),
                                 reference::GaussianWeights(height, sigma)));
}

Oracle Ranked(reference::Rank rank, int width, int height) {
  return [=](const Exact& in, const Border& border, Exact& out) {
    reference::RankFilter(in, rank, width, height, border, out);
  };
}

Oracle Formula(double (*formula)(double)) {
  return
      [=](const Exact& in, const Border&, Exact& out) { reference::ByFormula(out, formula, in); };
}

// An operator of two images, on the input and its dilation.
template <class Operator>
Case Binary(const std::string& name, Operator apply, double (*formula)(double, double),
            double error = 0.5, double gain = 2) {
  const auto oracle = [=](const Exact& in, const Border& border, Exact& out) {
    Exact other = *Exact::Create(in.shape(), in.layout());
    reference::RankFilter(in, reference::Rank::kGreatest, 2, 1, border, other);
    reference::ByFormula(out, formula, in, other);
  };
  return {name, [=](const AnyImage& in) { return apply(in, Dilate{2, 1}(in)); }, oracle, error,
          gain};
}

Case Filtered(int width, int height, bool separable) {
  std::vector<float> weights(separable ? width + height : width * height);
  for (int index = 0; float& weight : weights)
    weight = std::sin(static_cast<float>(++index)) / (separable ? 2 : static_cast<float>(width));
  const std::vector<double> exact(weights.begin(), weights.end());
  const auto apply = [=](const AnyImage& in) {
    const std::span all(weights);
    return separable ? SeparableFilter{all.first(width), all.last(height)}(in)
                     : Filter2d{all, width}(in);
  };
  const reference::Stamp stamp = separable
                                     ? reference::Outer({exact.begin(), exact.begin() + width},
                                                        {exact.begin() + width, exact.end()})
                                     : reference::Stamp{width, exact};
  return {absl::StrCat(separable ? "separable_" : "filter2d_", width, "x", height), apply,
          Linear(stamp), 0.55, 8};
}

Case Resized(const std::string& name, Interpolation how, int64_t times, int64_t over) {
  const auto apply = [=](const AnyImage& in) {
    const auto scaled = [&](int64_t extent) { return (extent * times + over - 1) / over; };
    return Resize{how, scaled(in.size().width), scaled(in.size().height)}(in);
  };
  const auto oracle = [=](const Exact& in, const Border& border, Exact& out) {
    if (how == Interpolation::kNearest) reference::ResizeNearest(in, out);
    if (how == Interpolation::kBilinear) reference::ResizeBilinear(in, border, out);
    if (how == Interpolation::kArea) reference::ResizeArea(in, out);
  };
  return {absl::StrCat(name, "_", times, "_", over), apply, oracle, 0.56};
}

Case Warped(const std::string& name, Interpolation how) {
  // A turn and a shift whose inverse floats hold exactly.
  constexpr std::array<double, 6> kBack = {0.875, -0.5, 2.25, 0.5, 0.875, -1.0625};
  const auto oracle = [=](const Exact& in, const Border& border, Exact& out) {
    reference::WarpAffine(in, kBack, how == Interpolation::kNearest, border, out);
  };
  return {name, WarpAffine{.matrix = kBack, .interpolation = how, .inverse = true}, oracle, 0.51};
}

template <int kSize>
void Unsharp(const Exact& in, const Border& border, Exact& out) {
  Gaussian(kSize, kSize, 0)(in, border, out);
  reference::ByFormula(
      out, [](double v, double blurred) { return v + 1.5 * (v - blurred); }, in, out);
}

std::vector<Case> Cases() {
  using enum reference::Rank;
  using enum Interpolation;
  using enum ThresholdKind;
  const std::vector<DataType> common = {kU8, kF32};
  std::vector<Case> cases = {
      {"gaussian_3", GaussianBlur{3}, Gaussian(3, 3, 0)},
      {"gaussian_5", GaussianBlur{5}, Gaussian(5, 5, 0), 0.5, 1, common},
      {"gaussian_7", GaussianBlur{7}, Gaussian(7, 7, 0), 0.5, 1, common},
      {"gaussian_9x1", GaussianBlur{9, 1}, Gaussian(9, 1, 0), 0.5, 1, common},
      // Weights in 256ths move a u8 result on the sharpest images by up to about 2.
      {"gaussian_3_sigma", GaussianBlur{3, 3, 0.7}, Gaussian(3, 3, 0.7), 2, 1, common},
      {"gaussian_5_sigma", GaussianBlur{5, 5, 2}, Gaussian(5, 5, 2), 2, 1, common},
      {"gaussian_21x13", GaussianBlur{21, 13}, Gaussian(21, 13, 0), 2.5},
      {"sobel_x", Sobel{1, 0}, Linear(reference::SobelStamp(1, 0, 3)), 0.5, 8},
      {"sobel_y", Sobel{0, 1}, Linear(reference::SobelStamp(0, 1, 3)), 0.5, 8, common},
      {"sobel_xyy_7", Sobel{1, 2, 7}, Linear(reference::SobelStamp(1, 2, 7)), 0.5, 240, common},
      {"scharr_x", Scharr{1, 0}, Linear(reference::ScharrStamp(1)), 0.5, 32, common},
      {"scharr_y", Scharr{0, 1}, Linear(reference::ScharrStamp(0)), 0.5, 32, common},
      {"laplacian_1", Laplacian{1}, Linear(reference::LaplacianStamp(1)), 0.5, 8, common},
      {"laplacian_3", Laplacian{3}, Linear(reference::LaplacianStamp(3)), 0.5, 16, common},
      {"laplacian_5", Laplacian{5}, Linear(reference::LaplacianStamp(5)), 0.5, 128, common},
      {"pyramid_down", PyramidDown{}, reference::PyramidDown<Exact, Exact&>},
      {"pyramid_up", PyramidUp{}, reference::PyramidUp<Exact, Exact&>},
      {"unsharp_5", UnsharpMask{1.5}, Unsharp<5>, 1.25, 4, common},
      {"unsharp_3", UnsharpMask{1.5, {3}}, Unsharp<3>, 1.25, 4, common},
      {"binary", Threshold{99.5, 200}, Formula([](double v) { return v > 99.5 ? 200.0 : 0; })},
      {"binary_below_all",
       Threshold{-4e4, 9},
       Formula([](double v) { return v > -4e4 ? 9.0 : 0; }),
       0.5,
       1,
       {kU8, kS16}},
      {"inverted", Threshold{99, 200, kBinaryInverted},
       Formula([](double v) { return v > 99 ? 0 : 200.0; }), 0.5, 1, common},
      {"truncate", Threshold{99, 0, kTruncate},
       Formula([](double v) { return std::min(v, 99.0); })},
      {"to_zero", Threshold{99, 0, kToZero}, Formula([](double v) { return v > 99 ? v : 0; })},
      {"to_zero_inverted", Threshold{99, 0, kToZeroInverted},
       Formula([](double v) { return v > 99 ? 0 : v; }), 0.5, 1, common},
      {"to_s8", Convert<int8_t>{0.75f, -90}, Formula([](double v) { return 0.75 * v - 90; }), 0.51},
      {"to_f32", Convert<float>{0.5f, 1}, Formula([](double v) { return 0.5 * v + 1; })},
      Binary("add", Add{}, [](double a, double b) { return a + b; }),
      Binary("subtract", Subtract{}, [](double a, double b) { return a - b; }),
      Binary("difference", AbsoluteDifference{},
             [](double a, double b) { return std::abs(a - b); }),
      Binary(
          "multiply", Multiply{1.0f / 256}, [](double a, double b) { return a * b / 256; }, 0.51),
      Binary(
          "length", Magnitude{}, [](double a, double b) { return std::hypot(a, b); }, 0.51),
      Binary("blocks", Magnitude{Norm::kL1},
             [](double a, double b) { return std::abs(a) + std::abs(b); }),
      Filtered(3, 3, false),
      Filtered(5, 5, false),
      Filtered(7, 7, false),
      Filtered(6, 9, false),
      Filtered(3, 7, true),
      Filtered(9, 5, true),
      Filtered(7, 9, true),
      Filtered(12, 2, true),
      Resized("nearest", kNearest, 7, 3),
      Resized("nearest", kNearest, 3, 11),
      Resized("bilinear", kBilinear, 7, 3),
      Resized("bilinear", kBilinear, 3, 4),
      Resized("bilinear", kBilinear, 2, 13),
      Resized("area", kArea, 1, 2),
      Resized("area", kArea, 3, 11),
      Resized("area", kArea, 5, 3),
      Warped("warp_nearest", kNearest),
      Warped("warp_bilinear", kBilinear)};
  for (Case& each : cases) {
    if (each.name == "length" || each.name == "blocks") each.types = {kS16, kF32};
  }

  for (const auto& [width, height] :
       {std::pair{3, 3}, {5, 5}, {2, 7}, {15, 17}, {70, 5}, {67, 64}, {1, 259}, {260, 2}}) {
    const std::string size = absl::StrCat("_", width, "x", height);
    const std::vector<DataType> types = width == 3 || width == 15 ? Case{}.types : common;
    cases.push_back({"box" + size, BoxBlur{width, height},
                     Linear(reference::BoxStamp(width, height)), 0.51, 1, types});
    cases.push_back(
        {"erode" + size, Erode{width, height}, Ranked(kLeast, width, height), 0, 0, types});
    if (width < 67)
      cases.push_back(
          {"dilate" + size, Dilate{width, height}, Ranked(kGreatest, width, height), 0, 0, types});
  }
  for (const int size : {3, 5, 7, 9, 13}) {
    cases.push_back({absl::StrCat("median_", size), Median{size}, Ranked(kMedian, size, size), 0, 0,
                     size == 13 ? std::vector{kU8} : Case{}.types});
  }
  return cases;
}

// The values that `type` holds, or for floats those of the images here.
std::pair<double, double> RangeOf(DataType type) {
  if (type == kF32) return {-300, 300};
  const kernel::Interval range = kernel::RangeOf(type);
  return {range.first, range.last};
}

class Operator : public testing::TestWithParam<Case> {};

TEST_P(Operator, MatchesItsOracle) {
  const Case& tested = GetParam();
  std::mt19937 random(7);
  for (const DataType type : tested.types) {
    const auto [low, high] = RangeOf(type);
    for (const FeatureShape size : {FeatureShape{1, 1},
                                    {3, 2, 5},
                                    {38, 12},
                                    {11, 9, 3},
                                    {20, 7, 2 + 2 * static_cast<int64_t>(random() % 2)}}) {
      for (const Border& border : {Border::Constant(40), Border::Replicate(), Border::Reflect(),
                                   Border::Reflect101(), Border::Wrap()}) {
        // Noise, only the extremes, or saturated throughout.
        const uint32_t pattern = random() % 4;
        Exact exact = *Exact::CreateImage(size);
        reference::Generate(exact, [&](auto...) {
          const double noise = std::uniform_real_distribution<double>(low, high)(random);
          return pattern < 2 ? noise : pattern == 2 && random() % 2 == 0 ? low : high;
        });
        AnyTensor in = *AnyTensor::Create(*TensorInfo::Create(exact.shape(), type, exact.layout()));
        ASSERT_OK(Copy(AnyView(exact), in.view()));
        ASSERT_OK(Copy(in.view(), AnyView(exact)));

        ASSERT_OK_AND_ASSIGN(const ImageInfo result, ResultOf(tested.apply, in));
        Exact expected = *Exact::CreateImage(result.size);
        Exact actual = *Exact::CreateImage(result.size);
        AnyTensor out = *AnyTensor::Create(
            *TensorInfo::Create(expected.shape(), result.type, expected.layout()));
        ASSERT_OK(weft::Run(tested.apply, in, out, border));
        ASSERT_OK(Copy(out.view(), AnyView(actual)));

        tested.oracle(exact, border, expected);
        double tolerance = 4e-7 * high * tested.gain;
        if (result.type != kF32) {
          const auto [least, most] = RangeOf(result.type);
          reference::ByFormula(
              expected, [&](double v) { return std::clamp(v, least, most); }, expected);
          // 16-bit images go through floats.
          tolerance = tested.integer_error + (SizeOf(type) == 2 ? tolerance : 1e-9);
        }
        ASSERT_OK(Compare(actual, expected, {.absolute = tolerance}))
            << type << " " << size << " " << border;
      }
    }
  }
}

TEST_P(Operator, AgreesOnEveryBackEnd) {
  const Case& tested = GetParam();
  for (const DataType type : tested.types) {
    VerifyOptions options = Everywhere({type == kU8 && tested.name.size() % 2 == 0 ? 3 : 1});
    options.sizes = {{1, 1}, {35, 5}, {6, 18}};
    options.integer_tolerance = tested.name == "length" ? 1 : 0;
    // Each class of border is a shader of its own, and only u8's are worth compiling twice.
    if (type != kU8) std::erase(options.borders, Border::Constant(7));
    EXPECT_OK(
        VerifyAny([&](auto in) { return std::vector{tested.apply(in[0])}; }, {&type, 1}, options))
        << type;
  }
}

TEST_P(Operator, ReadsNothingBeyondItsInput) {
  const auto blank = [](const ImageInfo& image, Layout layout) {
    return *AnyTensor::Create(*TensorInfo::Create(image.size.In(layout), image.type, layout));
  };
  const auto check = [&](DataType type, const FeatureShape& size,
                         const Border& border) -> absl::Status {
    const AnyTensor in = blank({type, size}, size.image_layout());
    WEFT_ASSIGN_OR_RETURN(const ImageInfo result, ResultOf(GetParam().apply, in));
    AnyTensor out = blank(result, size.image_layout());
    for (const FenceSide side : {FenceSide::kStart, FenceSide::kEnd})
      WEFT_RETURN_IF_ERROR(weft::Run(GetParam().apply, Fenced(in, side).view(), out, border));
    return absl::OkStatus();
  };
  for (const Isa isa : SupportedIsas()) {
    const ScopedIsa scope(isa);
    for (const DataType type : GetParam().types) {
      for (const FeatureShape size :
           {FeatureShape{1, 1}, {9, 1}, {17, 4, 3}, {70, 3}, {601, 4}, {330, 5, 3}}) {
        for (const Border& border : VerifyOptions().borders) ASSERT_OK(check(type, size, border));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Operator, testing::ValuesIn(Cases()), testing::PrintToStringParamName());

}  // namespace
}  // namespace weft
