// Image operators on known values, at the extremes, and with several images; and what they refuse.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

#include "tests/status_matchers.h"

import weft.iterate;
import weft.ops.image;
import weft.reference.compare;
import weft.reference.image;
import weft.tests.kernel.everywhere;

namespace weft {
namespace {

using Bytes = Tensor<uint8_t>;

template <class T = uint8_t>
Tensor<T> Noise(const FeatureShape& size) {
  static std::mt19937 random(3);
  Tensor<T> image = *Tensor<T>::CreateImage(size);
  reference::Generate(image, [](auto...) { return random() % 256; });
  return image;
}

template <class T = double>
Tensor<T> Blank(const FeatureShape& size) {
  return *Tensor<T>::CreateImage(size);
}

std::vector<double> ValuesOf(const Tensor<double>& image) {
  return {image.data(), image.data() + image.shape().element_count()};
}

// Whether every back end gives the reference's bits, and those are near `expected`.
absl::Status AllNear(const std::vector<Outcome>& outcomes, const Tensor<double>& expected,
                     double error, double spread = 0) {
  WEFT_RETURN_IF_ERROR(AllGive(outcomes, outcomes[0].values, spread));
  return Compare(View<const double>(outcomes[0].values.data(), expected.shape(), expected.layout()),
                 expected, {.absolute = error})
      .status();
}

TEST(Known, APitchedBufferIsUsedWhereItLies) {
  const uint8_t bytes[] = {1, 2, 3, 99, 99, 4, 5, 6};
  EXPECT_OK(AllGive(RunEverywhere(Dilate{3}, {}, ImageView(bytes, {3, 2}, 5)), {5, 6, 6, 5, 6, 6}));
}

TEST(Known, EdgeColumnsAreWrittenAtEveryWidth) {
  for (const int64_t width : {16, 18, 24, 32}) {
    Bytes nines = Blank<uint8_t>({width, 16});
    ASSERT_OK(Fill(nines, uint8_t{9}));
    const auto by_edges = [&](std::array<double, 3> values) {
      Tensor<double> image = Blank({width, 16});
      reference::Generate(image, [&](int64_t x, int64_t y, auto...) {
        return values[(x % (width - 1) == 0) + (y % 15 == 0)];
      });
      return ValuesOf(image);
    };
    EXPECT_OK(
        AllGive(RunEverywhere(BoxBlur{3}, Border::Undefined(), nines), by_edges({9, 99, 99})));
    EXPECT_OK(AllGive(RunEverywhere(BoxBlur{3}, Border::Replicate(), nines), by_edges({9, 9, 9})));
    EXPECT_OK(AllGive(RunEverywhere(BoxBlur{3}, Border::Constant(), nines), by_edges({9, 6, 4})));
    EXPECT_OK(
        AllGive(RunEverywhere(BoxBlur{3, 6}, Border::Replicate(), nines), by_edges({9, 9, 9})));
  }
}

TEST(Known, AnUndefinedBorderLosesOnlyWhatAWindowOverhangs) {
  const Bytes in = Noise({40, 30});
  Bytes out = Blank<uint8_t>({40, 30});
  const auto valid = [&](auto filter) {
    EXPECT_OK(weft::Run(filter, in, out, Border::Undefined()));
    return out.info().valid_region();
  };
  for (const auto& [width, height] : {std::pair{1, 7}, {8, 1}, {15, 11}, {23, 20}}) {
    const Region expected{{width / 2, height / 2}, {41 - width, 31 - height}};
    EXPECT_EQ(valid(BoxBlur{width, height}), expected);
    EXPECT_EQ(valid(Erode{width, height}), expected);
    EXPECT_EQ(valid(Filter2d{std::vector<float>(static_cast<size_t>(width) * height), width}),
              expected);
  }
}

TEST(Known, OnePixelSpreads) {
  Bytes dot = Blank<uint8_t>({8, 8});
  dot(4, 4) = 255;
  const auto around = [](std::array<double, 3> values) {
    std::vector<double> image(64);
    for (int i = 0; i < 9; ++i)
      image[(3 + i / 3) * 8 + 3 + i % 3] = values[(i / 3 != 1) + (i % 3 != 1)];
    return image;
  };
  EXPECT_OK(AllGive(RunEverywhere(Dilate{3}, {}, dot), around({255, 255, 255})));
  EXPECT_OK(AllGive(RunEverywhere(GaussianBlur{3}, {}, dot), around({64, 32, 16})));
}

TEST(Known, HalvesRoundUpward) {
  const int16_t words[] = {-1, 0, 1, 4};
  const uint8_t bytes[] = {0, 1, 4, 5};
  EXPECT_OK(AllGive(RunEverywhere(BoxBlur{2, 1}, {}, ImageView(words, {4, 1})), {-1, 0, 1, 3}));
  EXPECT_OK(AllGive(RunEverywhere(BoxBlur{2, 1}, {}, ImageView(bytes, {4, 1})), {0, 1, 3, 5}));
}

// Each kind of divisor has its own arithmetic.
TEST(Known, HalvesRoundUpwardInBoxesOfAnyArea) {
  for (const int side : {10, 16, 18, 62, 64, 66, 300}) {
    for (const int low : {0, 1, 126, 253, 254}) {
      Bytes stripes = Blank<uint8_t>({2, 1});
      stripes(0, 0) = low;
      stripes(1, 0) = low + 1;
      Bytes out = Blank<uint8_t>({2, 1});
      ASSERT_OK(weft::Run(BoxBlur{side}, stripes, out, Border::Wrap()));
      EXPECT_EQ(out(0, 0), low + 1) << side;
      // With one pixel fewer of the greater value, the mean is just under a half.
      Bytes square = Blank<uint8_t>({side, side});
      reference::Generate(
          square, [&](int64_t x, int64_t y, auto...) { return low + (x % 2 == 1 && x + y > 1); });
      Bytes means = Blank<uint8_t>({side, side});
      ASSERT_OK(weft::Run(BoxBlur{side}, square, means, Border::Wrap()));
      EXPECT_EQ(means(3, 4), low) << side;
    }
  }
}

// Each thread starts in the middle of a block of rows.
TEST(Threads, DoNotChangeATallErosion) {
  Tensor<float> in = Blank<float>({300, 500});
  reference::Generate(
      in, [](int64_t x, int64_t y, auto...) { return std::sin(static_cast<double>(x * y)); });
  Tensor<float> expected = Blank<float>({300, 500});
  reference::RankFilter(in, reference::Rank::kLeast, 1, 37, Border::Reflect(), expected);
  for (const int threads : {1, 3, 5}) {
    const ScopedExecutor executor(MakeThreadPool(threads));
    Tensor<float> out = Blank<float>({300, 500});
    ASSERT_OK(weft::Run(Erode{1, 37}, in, out, Border::Reflect()));
    EXPECT_OK(Compare(out, expected));
  }
}

TEST(Views, ThatAreTransposedGiveTheTransposedResult) {
  for (const int64_t channels : {1, 3}) {
    const Bytes image = Noise({130, 201, channels});
    const auto turned = [&](auto& x) {
      return channels == 1 ? *Permute(x, {1, 0}) : *Permute(x, {0, 2, 1});
    };
    const auto blend = [](auto a, auto b) { return Add{}(Erode{3}(a), Median{3}(b)); };
    Bytes expected = Blank<uint8_t>({130, 201, channels});
    Bytes result = Blank<uint8_t>({201, 130, channels});
    ASSERT_OK(weft::Run(blend, Inputs(image, image), expected));
    ASSERT_OK(weft::Run(blend, Inputs(turned(image), turned(image)), result));
    EXPECT_OK(Compare(result, turned(expected)));
  }
}

TEST(Crops, ReadTheParentOnlyWhenAsked) {
  Bytes frame = Blank<uint8_t>({5, 5});
  ASSERT_OK(Fill(frame, uint8_t{5}));
  const Rect inner{1, 1, 3, 3};
  ASSERT_OK(Fill(*CropRect(frame, inner), uint8_t{0}));
  EXPECT_OK(AllGive(RunEverywhere(Sobel{1, 0}, {}, *CropRect(frame, inner, Surroundings::kParent)),
                    {-15, 0, 15, -20, 0, 20, -15, 0, 15}));
  EXPECT_OK(
      AllGive(RunEverywhere(Sobel{1, 0}, {}, *CropRect(frame, inner)), std::vector<double>(9)));
}

TEST(Crops, ThatSeeTheirParentGiveTheCropOfItsResult) {
  const Bytes parent = Noise({40, 30});
  const Rect rect{3, 9, 30, 20};
  const auto chain = [](auto in) {
    return Median{3}(Erode{7, 9}(BoxBlur{9, 10}(GaussianBlur{7}(in))));
  };
  for (const Border& border : {Border::Constant(9), Border::Reflect101(), Border::Wrap()}) {
    Bytes whole = Blank<uint8_t>({40, 30});
    Bytes part = Blank<uint8_t>({30, 20});
    ASSERT_OK(weft::Run(chain, parent, whole, border));
    ASSERT_OK(weft::Run(chain, *CropRect(parent, rect, Surroundings::kParent), part, border));
    EXPECT_OK(Compare(part, *CropRect(whole, rect))) << border;
  }
}

TEST(Extremes, TheLargestWindowsKeepASaturatedImage) {
  const std::vector<uint8_t> bytes(6, 255);
  const std::vector<uint16_t> words(6, 65535);
  const auto keeps = [&](auto filter) {
    std::vector<uint8_t> narrow(6);
    std::vector<uint16_t> wide(6);
    EXPECT_OK(weft::Run(filter, ImageView(bytes.data(), {3, 2}), ImageView(narrow.data(), {3, 2}),
                        Border::Reflect()));
    EXPECT_OK(weft::Run(filter, ImageView(words.data(), {3, 2}), ImageView(wide.data(), {3, 2}),
                        Border::Wrap()));
    return narrow == bytes && wide == words;
  };
  EXPECT_TRUE(keeps(BoxBlur{kMaxWindow}));
  EXPECT_TRUE(keeps(BoxBlur{16, 16}));
  EXPECT_TRUE(keeps(BoxBlur{257, 1}));
  EXPECT_TRUE(keeps(Erode{kMaxWindow}));
  EXPECT_TRUE(keeps(Median{255}));
  for (const int size : {11, 255, kMaxWindow}) {
    for (const double sigma : {0.0, 1e-3, 1e9})
      EXPECT_TRUE(keeps(GaussianBlur{size, size, sigma})) << size << " " << sigma;
  }
}

TEST(Extremes, AHugeFloatSpoilsNothingBeyondItsWindow) {
  std::vector<float> row(60, 1e-3f);
  row[5] = 1e30f;
  for (const Outcome& outcome : RunEverywhere(BoxBlur{11, 9}, {}, ImageView(row.data(), {60, 1}))) {
    ASSERT_OK(outcome.status);
    EXPECT_NEAR(outcome.values[10] / 1e30, 1.0 / 11, 1e-6) << outcome.backend;
    for (int x = 11; x < 60; ++x) EXPECT_NEAR(outcome.values[x], 1e-3, 1e-9) << outcome.backend;
  }
}

TEST(Extremes, ANanHidesNoOtherPixelFromMorphology) {
  // Each window below covers the whole image from every pixel, through the wrapped border.
  for (const auto [width, height] : {std::pair{3, 3}, {5, 5}, {7, 1}, {2, 19}}) {
    std::vector<float> values(static_cast<size_t>(width) * height, 1);
    values[1] = values[values.size() - 2] = NAN;
    values[0] = -4;
    values[2] = 9;
    const View<const float> in(values.data(), {width, height});
    EXPECT_OK(AllGive(RunEverywhere(Dilate{width, height}, Border::Wrap(), in),
                      std::vector<double>(values.size(), 9)));
    EXPECT_OK(AllGive(RunEverywhere(Erode{width, height}, Border::Wrap(), in),
                      std::vector<double>(values.size(), -4)));
  }
}

TEST(Extremes, HugeScaleFactorsStayExact) {
  for (const auto& [from, to] :
       {std::pair<int64_t, int64_t>{3, 200001}, {200001, 70}, {99991, 100003}}) {
    const Tensor<float> in = Noise<float>({from, 1});
    Tensor<float> out = Blank<float>({to, 1});
    Tensor<double> expected = Blank({to, 1});
    ASSERT_OK(weft::Run(Resize{Interpolation::kNearest}, in, out));
    reference::ResizeNearest(in, expected);
    EXPECT_OK(Compare(out, expected));
    ASSERT_OK(weft::Run(Resize{Interpolation::kBilinear}, in, out));
    reference::ResizeBilinear(in, {}, expected);
    EXPECT_OK(Compare(out, expected, {.absolute = 1e-3}));
    ASSERT_OK(weft::Run(Resize{Interpolation::kArea}, in, out));
    reference::ResizeArea(in, expected);
    EXPECT_OK(Compare(out, expected, {.absolute = 1e-2}));
  }
}

TEST(Warp, InvertsItsMatrix) {
  const uint8_t bytes[] = {1, 2, 3, 4, 5, 6};
  const WarpAffine quarter_turn{.matrix = {0, -1, 1, 1, 0, 0}, .width = 2, .height = 3};
  EXPECT_OK(AllGive(RunEverywhere(quarter_turn, {}, ImageView(bytes, {3, 2})), {4, 1, 5, 2, 6, 3}));
  const WarpAffine far_away{.matrix = {1e20, 0, -1e25, 0, 1, 0}, .inverse = true};
  EXPECT_OK(AllGive(RunEverywhere(far_away, Border::Constant(8), ImageView(bytes, {3, 2})),
                    std::vector<double>(6, 8)));
}

TEST(Channels, SplitAndMerge) {
  const uint8_t bytes[] = {1, 2, 3, 4, 5, 6};
  const auto swap = []<class T>(const Image<T>& rgb) {
    const auto [r, g, b] = kSplit<3>(rgb);
    return kMerge(b, g, r, g);
  };
  EXPECT_OK(
      AllGive(RunEverywhere(swap, {}, ImageView(bytes, {2, 1, 3})), {3, 2, 1, 2, 6, 5, 4, 5}));
  EXPECT_THAT(swap, Verifies<float>(Everywhere({3})));
}

TEST(LookUp, MapsEveryValue) {
  std::vector<uint8_t> all(256);
  std::iota(all.begin(), all.end(), 0);
  const std::vector<uint8_t> backwards(all.rbegin(), all.rend());
  EXPECT_OK(AllGive(RunEverywhere(LookUp(backwards), {}, ImageView(all.data(), {64, 4})),
                    {backwards.begin(), backwards.end()}));
}

TEST(Colour, EveryFormatMatchesTheOracle) {
  for (const FeatureShape size : {FeatureShape{70, 6}, {37, 5}}) {
    const Bytes y = Noise(size);
    Bytes uv = Noise({(size.width + 1) / 2, (size.height + 1) / 2, 2});
    const StridedView<const uint8_t> u = *Slice(uv, 0, 0);
    const StridedView<const uint8_t> v = *Slice(uv, 0, 1);
    Tensor<double> expected = Blank({size.width, size.height, 3});
    reference::YuvToRgb<StridedView<const uint8_t>>(y, u, v, expected);
    EXPECT_OK(AllNear(RunEverywhere(YuvToRgb{Format::kNv12}, {}, y, uv), expected, 0.8));
    EXPECT_OK(AllNear(RunEverywhere(YuvToRgb{Format::kNv21}, {}, y, *Flip(uv, 0)), expected, 0.8));
    EXPECT_OK(AllNear(RunEverywhere(YuvToRgb{Format::kIyuv}, {}, y, u, v), expected, 0.8));
    reference::YuvToRgb(y, y, y, expected);
    EXPECT_OK(AllNear(RunEverywhere(YuvToRgb{Format::kYuv444}, {}, y, y, y), expected, 0.8));
  }
  Bytes yuyv = Noise({70, 3, 2});
  const auto quad = *Reshape(yuyv, {4, 35, 3}, Layout::kNhwc);
  Tensor<double> expected = Blank({70, 3, 3});
  reference::YuvToRgb(*Slice(yuyv, 0, 0), *Slice(quad, 0, 1), *Slice(quad, 0, 3), expected);
  EXPECT_OK(
      AllNear(RunEverywhere(YuvToRgb{Format::kYuyv422}, Border::Undefined(), yuyv), expected, 0.8));
  EXPECT_OK(AllNear(RunEverywhere(YuvToRgb{Format::kUyvy422}, {}, *Flip(yuyv, 0)), expected, 0.8));

  Tensor<double> grey = Blank({70, 3});
  const Bytes rgb = Noise({70, 3, 3});
  reference::RgbToGrey(rgb, grey);
  EXPECT_OK(AllNear(RunEverywhere(RgbToGrey{}, {}, rgb), grey, 0.52));
  const Tensor<float> real = Noise<float>({70, 3, 3});
  reference::RgbToGrey(real, grey);
  EXPECT_OK(AllNear(RunEverywhere(RgbToGrey{}, {}, real), grey, 1e-4, 1e-6));
}

TEST(Chains, EdgesMatchTheOracles) {
  const FeatureShape size{45, 20};
  const Bytes in = Noise(size);
  Bytes smooth = Blank<uint8_t>(size);
  Tensor<double> x = Blank(size);
  Tensor<double> y = Blank(size);
  const Border border = Border::Reflect101();
  reference::Correlate(
      in, reference::Outer(reference::GaussianWeights(5, 0), reference::GaussianWeights(5, 0)),
      border, smooth);
  reference::Correlate(smooth, reference::SobelStamp(1, 0, 3), border, x);
  reference::Correlate(smooth, reference::SobelStamp(0, 1, 3), border, y);
  reference::ByFormula(
      x, [](double a, double b) { return std::abs(a) + std::abs(b) > 120 ? 255 : 0; }, x, y);
  EXPECT_OK(AllNear(RunEverywhere(Edges{120}, border, in), x, 0));
  EXPECT_THAT(Edges{}, Verifies<uint8_t>(Everywhere({1})));
}

TEST(Chains, HarrisMatchesTheOracles) {
  const FeatureShape size{45, 20};
  const Bytes in = Noise(size);
  for (const int block : {2, 3, 9}) {
    std::array<Tensor<double>, 6> t;
    for (Tensor<double>& each : t) each = Blank(size);
    auto& [x, y, product, xx, xy, yy] = t;
    reference::Correlate(in, reference::SobelStamp(1, 0, 3), {}, x);
    reference::Correlate(in, reference::SobelStamp(0, 1, 3), {}, y);
    const auto mean = [&](const Tensor<double>& a, const Tensor<double>& b, Tensor<double>& out) {
      reference::ByFormula(product, [](double p, double q) { return p * q / (1020 * 1020); }, a, b);
      reference::Correlate(product, reference::BoxStamp(block, block), {}, out);
    };
    mean(x, x, xx), mean(x, y, xy), mean(y, y, yy);
    reference::ByFormula(
        x, [](double a, double b, double c) { return a * c - b * b - 0.04 * (a + c) * (a + c); },
        xx, xy, yy);
    for (const Outcome& outcome : RunEverywhere(HarrisResponse{block}, {}, in)) {
      EXPECT_OK(AllNear({outcome}, x, 1e-7)) << outcome.backend << " " << block;
    }
  }
}

TEST(Chains, CameraToTensorMatchesTheOracles) {
  const Bytes y = Noise({101, 75});
  const Bytes uv = Noise({51, 38, 2});
  // RunEverywhere's output has the size of its first input.
  const Bytes canvas = Noise({24, 20});
  Bytes small_y = Blank<uint8_t>({24, 20});
  Bytes small_uv = Blank<uint8_t>({12, 10, 2});
  reference::ResizeBilinear(y, {}, small_y);
  reference::ResizeBilinear(uv, {}, small_uv);
  Tensor<double> expected = Blank({24, 20, 3});
  reference::YuvToRgb<StridedView<uint8_t>>(small_y, *Slice(small_uv, 0, 0), *Slice(small_uv, 0, 1),
                                            expected);
  reference::ByFormula(expected, [](double v) { return (v - 100) / 50; }, expected);

  // Each resized plane may be off by one, which is up to 3.2 in a channel.
  const CameraToTensor<float> real{{100, 100, 100}, {50, 50, 50}};
  EXPECT_OK(
      AllNear(RunEverywhere([&](auto, auto a, auto b) { return real(a, b); }, {}, canvas, y, uv),
              expected, 3.3 / 50));
  const CameraToTensor<int8_t> quantised{
      {100, 100, 100}, {50, 50, 50}, {.scale = 0.04f, .zero_point = -9}};
  reference::ByFormula(expected, [](double v) { return v / 0.04 - 9; }, expected);
  EXPECT_OK(AllNear(
      RunEverywhere([&](auto, auto a, auto b) { return quantised(a, b); }, {}, canvas, y, uv),
      expected, 2.2));
}

TEST(Operators, RefuseWhatTheyCannotDo) {
  const Bytes in = Noise({5000, 2});
  Bytes out = Blank<uint8_t>({5000, 2});
  Bytes dot = Blank<uint8_t>({1, 1});
  const std::vector<float> weights = {1, 2, NAN};
  EXPECT_ERROR(weft::Run(GaussianBlur{4}, in, out),
               "GaussianBlur has a window of 4x4; expected odd sizes from 1 to 4095");
  EXPECT_ERROR(weft::Run(GaussianBlur{3, 3, -1}, in, out), "sigma -1");
  EXPECT_ERROR(weft::Run(BoxBlur{4096, 1}, in, out), "1 to 4095");
  EXPECT_ERROR(weft::Run(Erode{0}, in, out), "Erode has a window of 0x0");
  EXPECT_ERROR(weft::Run(Median{257}, in, out), "1 to 255");
  EXPECT_ERROR(weft::Run(Filter2d{weights, 2}, in, out),
               "3 weights; expected whole rows of width 2");
  EXPECT_ERROR(weft::Run(SeparableFilter{weights}, in, out), "the weight nan");
  EXPECT_ERROR(weft::Run(Sobel{0, 0}, AnyView(in), out), "not both 0");
  EXPECT_ERROR(weft::Run(Sobel{1, 0}, AnyView(in), out), "has type u8; expected s16");
  EXPECT_ERROR(weft::Run(Resize{Interpolation::kArea}, in, dot), "shrink by at most 4095");
  EXPECT_ERROR(weft::Run(WarpAffine{{1, 2, 0, 2, 4, 0}}, in, out), "and an inverse");
  EXPECT_ERROR(weft::Run(Magnitude{}, Inputs(in, in), out),
               "Magnitude got an image of u8; expected s16, f32");
  EXPECT_ERROR(weft::Run(LookUp(weights), AnyView(in), out), "3 entries; expected 256");
  EXPECT_ERROR(weft::Run(YuvToRgb{Format::kNv12}, Inputs(in, in), out), "expected 2500x1");
  EXPECT_ERROR(weft::Run(RgbToGrey{}, in, out), "C=1 N=1; expected W=5000 H=2 C=3");
  EXPECT_TRUE(Equal(out, Blank<uint8_t>({5000, 2})));
}

}  // namespace
}  // namespace weft
