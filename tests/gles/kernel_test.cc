// What is particular to write-once kernels and image statistics on GLES.

#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "tests/status_matchers.h"

import weft.gles.kernel;
import weft.gles.statistics;
import weft.gles.tensor;
import weft.ops.image;
import weft.reference.image;
import weft.tests.gles.support;

namespace weft {
namespace {

using gles::TestContext;

constexpr auto kAdd = Elementwise([](auto v, auto amount) { return v + amount; });

template <class T = uint8_t>
gles::Tensor<T> OnGpu(const FeatureShape& size) {
  return *gles::Tensor<T>::CreateImage(TestContext(), size);
}

TEST(Kernels, CompileOnceForAllSizesParametersAndPlaces) {
  const auto compiles_for = [](int64_t size, const Border& border) {
    const int64_t before = TestContext().statistics().compiles;
    const std::vector<float> weights(size + 3, 1 / static_cast<float>(size));
    EXPECT_OK(weft::Run(Filter2d{weights, 1}, OnGpu({size, size}), OnGpu({size, size}), border));
    EXPECT_OK(weft::Run(Resize{}, OnGpu({size * 3, size + 7}), OnGpu({size, size}), border));
    return TestContext().statistics().compiles - before;
  };
  EXPECT_GT(compiles_for(8, Border::Replicate()), 0);
  EXPECT_EQ(compiles_for(8, Border::Replicate()), 0);
  EXPECT_EQ(compiles_for(9, Border::Wrap()), 0);
  EXPECT_EQ(compiles_for(200, Border::Reflect()), 0);
}

TEST(Kernels, FuseWhereNoAxisIsCrossedTwice) {
  const auto dispatches = [](const auto& function) {
    const gles::Tensor<uint8_t> in = OnGpu({16, 16});
    gles::Tensor<uint8_t> out = OnGpu({16, 16});
    const gles::Statistics before = TestContext().statistics();
    EXPECT_OK(weft::Run(function, in, out));
    EXPECT_EQ(TestContext().statistics().bytes_downloaded, before.bytes_downloaded);
    return TestContext().statistics().dispatches - before.dispatches;
  };
  EXPECT_EQ(dispatches(GaussianBlur{5}), 1);
  EXPECT_EQ(dispatches(UnsharpMask{}), 1);
  EXPECT_EQ(dispatches(Edges{}), 2);
}

TEST(Kernels, RunInPlaceOnRowsThatShareAWord) {
  const uint8_t bytes[] = {1, 2, 3, 4, 5, 6, 99, 99};
  ASSERT_OK_AND_ASSIGN(auto all, gles::ToDevice(TestContext(), View<const uint8_t>(bytes, {8})));
  const gles::View<uint8_t> image(all.buffer(), 0, Geometry::Dense({3, 2}, 1));
  ASSERT_OK(weft::Run(kAdd, Inputs(image, uint8_t{1}), image));
  ASSERT_OK_AND_ASSIGN(const auto result, gles::ToHost(all));
  EXPECT_THAT(result.view().Row(), testing::ElementsAre(2, 3, 4, 5, 6, 7, 99, 99));
  EXPECT_ERROR(weft::Run(Erode{3}, image, image), "only pointwise work runs in place");
}

TEST(Kernels, NeedNoMoreGroupsThanADeviceMustAllow) {
  ASSERT_OK(gles::SetTiling(TestContext(), {.block_bytes = 4, .block_rows = 1, .group = {1, 1}}));
  const FeatureShape tall{1, 65536};
  gles::Tensor<uint8_t> out = OnGpu(tall);
  ASSERT_OK(weft::Run(kAdd, Inputs(OnGpu(tall), uint8_t{1}), out));
  ASSERT_OK_AND_ASSIGN(const auto counts, Histogram(out));
  EXPECT_EQ(counts[0][1], tall.height);
  ASSERT_OK(gles::SetTiling(TestContext(), gles::DefaultTiling(TestContext().info())));
}

TEST(Kernels, PrintTheirShader) {
  ASSERT_OK_AND_ASSIGN(const std::string source,
                       gles::ShaderSource(Erode{3}, OnGpu({4, 4}), OnGpu({4, 4})));
  EXPECT_THAT(source,
              testing::AllOf(testing::StartsWith("#version 310 es\n"), testing::HasSubstr("min(")));
}

TEST(Kernels, RefuseLoopsThatASoftwareRendererWouldCutShort) {
  const absl::Status status = weft::Run(Median{101}, OnGpu({2, 2}), OnGpu({2, 2}));
  if (TestContext().info().software) {
    EXPECT_ERROR(status, "expected at most 64000");
  } else {
    EXPECT_OK(status);
  }
}

TEST(Kernels, AgreeWithTheBlocksOfALargeGpu) {
  ASSERT_OK(gles::SetTiling(TestContext(), {.block_rows = 2, .group = {8, 4}}));
  const VerifyOptions options{.borders = {Border::Reflect101(), Border::Undefined()},
                              .channels = {1}};
  EXPECT_THAT(GaussianBlur{3}, Verifies<uint8_t>(TestContext(), options));
  EXPECT_THAT(Sobel(1, 0), Verifies<float>(TestContext(), options));
  EXPECT_THAT(PyramidUp{}, Verifies<uint8_t>(TestContext(), options));
  EXPECT_ERROR(gles::SetTiling(TestContext(), {.block_bytes = 5}), "4, 8 or 16 bytes");
  ASSERT_OK(gles::SetTiling(TestContext(), gles::DefaultTiling(TestContext().info())));
}

template <class T, class Image>
void ExpectStatistics(const Tensor<T>& values, const Image& image) {
  ASSERT_OK_AND_ASSIGN(const auto extremes, MinMax(image));
  ASSERT_OK_AND_ASSIGN(const auto moments, MeanDeviation(image));
  ASSERT_EQ(std::ssize(extremes), reference::SizeOfImage(values).channels);
  for (size_t channel = 0; channel < extremes.size(); ++channel) {
    reference::Summary expected = reference::Summarize(values, static_cast<int64_t>(channel));
    EXPECT_EQ(extremes[channel].minimum, expected.counts.begin()->first);
    EXPECT_EQ(extremes[channel].maximum, expected.counts.rbegin()->first);
    EXPECT_NEAR(moments[channel].mean, expected.mean,
                1e-6 * (std::abs(expected.mean) + expected.deviation));
    EXPECT_NEAR(moments[channel].deviation, expected.deviation, 1e-4 * expected.deviation);
    if constexpr (sizeof(T) == 1) {
      ASSERT_OK_AND_ASSIGN(const auto counts, Histogram(image));
      for (int value = 0; value < 256; ++value)
        EXPECT_EQ(counts[channel][value], expected.counts[value]);
    }
  }
}

template <class T>
void CheckStatistics(const FeatureShape& size, double low, double high) {
  std::mt19937 random(5);
  Tensor<T> values = *Tensor<T>::CreateImage(size);
  reference::Generate(
      values, [&](auto...) { return std::uniform_real_distribution<double>(low, high)(random); });
  ExpectStatistics(values, values);
  ExpectStatistics(values, *gles::ToDevice(TestContext(), values));
}

TEST(Statistics, MatchTheOracleOnTheHostAndTheGpu) {
  CheckStatistics<uint8_t>({1, 1}, 0, 255);
  CheckStatistics<uint8_t>({403, 201}, 3, 250);
  CheckStatistics<uint8_t>({33, 17, 3, 2}, 0, 255);
  CheckStatistics<int16_t>({50, 33}, -32768, 32767);
  CheckStatistics<float>({50, 33}, 1000, 1001);
  CheckStatistics<float>({50, 33}, -1e35, 1e35);
  EXPECT_ERROR(MinMax(View<float>(nullptr, {0, 4})), "expected some pixels");
  EXPECT_ERROR(Histogram(OnGpu<float>({2, 2})), "expected u8");
}

}  // namespace
}  // namespace weft
