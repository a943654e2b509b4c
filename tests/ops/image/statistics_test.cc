// Image statistics against their oracle, on the host and on GLES.

#include <cmath>
#include <cstdint>
#include <random>
#include <type_traits>
#include <vector>

#include "tests/status_matchers.h"

import weft.gles.statistics;
import weft.gles.tensor;
import weft.iterate;
import weft.ops.image.statistics;
import weft.reference.image;
import weft.tensor;
import weft.tests.gles.support;

namespace weft {
namespace {

template <class T>
Tensor<T> Noise(const FeatureShape& size, double low, double high) {
  std::mt19937 random(5);
  Tensor<T> values = *Tensor<T>::CreateImage(size);
  reference::Generate(
      values, [&](auto...) { return std::uniform_real_distribution<double>(low, high)(random); });
  return values;
}

// The errors that are allowed in the moments, given their true values.
using Slack = Moments (*)(const reference::Summary&);

Moments Tight(const reference::Summary&) { return {1e-9, 1e-7}; }
Moments OfFloats(const reference::Summary& expected) {
  return {1e-6 * (std::abs(expected.mean) + expected.deviation), 1e-4 * expected.deviation};
}

template <class Image>
void ExpectStatistics(const Image& image, const std::vector<reference::Summary>& channels,
                      Slack slack) {
  ASSERT_OK_AND_ASSIGN(const auto extremes, MinMax(image));
  ASSERT_OK_AND_ASSIGN(const auto moments, MeanDeviation(image));
  ASSERT_EQ(extremes.size(), channels.size());
  for (size_t channel = 0; const reference::Summary& expected : channels) {
    EXPECT_EQ(extremes[channel].minimum, expected.counts.begin()->first);
    EXPECT_EQ(extremes[channel].maximum, expected.counts.rbegin()->first);
    EXPECT_NEAR(moments[channel].mean, expected.mean, slack(expected).mean);
    EXPECT_NEAR(moments[channel++].deviation, expected.deviation, slack(expected).deviation);
  }
  if constexpr (std::is_same_v<ValueOf<Image>, uint8_t>) {
    ASSERT_OK_AND_ASSIGN(const auto counts, Histogram(image));
    for (size_t channel = 0; const reference::Summary& expected : channels) {
      ByteCounts wanted = {};
      for (const auto& [value, count] : expected.counts) wanted[static_cast<int>(value)] = count;
      EXPECT_EQ(counts[channel++], wanted);
    }
  }
}

// Checks what `view_of` makes of the tensor, on each instruction set and on the GPU.
template <class T>
void ExpectEverywhere(const Tensor<T>& tensor, Slack host_slack, auto view_of) {
  const auto host = view_of(tensor);
  std::vector<reference::Summary> channels(reference::SizeOfImage(host).channels);
  for (int64_t channel = 0; channel < std::ssize(channels); ++channel)
    channels[channel] = reference::Summarize(host, channel);
  for (const Isa isa : SupportedIsas()) {
    const ScopedIsa scope(isa);
    ExpectStatistics(host, channels, host_slack);
  }
  ASSERT_OK_AND_ASSIGN(const auto device, gles::ToDevice(gles::TestContext(), tensor));
  ExpectStatistics(view_of(device), channels, OfFloats);
}

constexpr auto kWhole = [](const auto& tensor) { return tensor.view(); };

template <class T>
void ExpectOfEveryView(const FeatureShape& size) {
  SCOPED_TRACE(ToString(size));
  Tensor<T> image = *Tensor<T>::CreateImage(size);
  ASSERT_OK(Copy(Noise<uint8_t>(size, 0, 255), image));
  const auto [width, height, channels, batches] = size;
  const auto expect = [&](auto view_of) { ExpectEverywhere(image, Tight, view_of); };
  expect(kWhole);
  expect(
      [&](auto& x) { return *CropRect(x, {1, 1, width - 3, height - 2}, Surroundings::kParent); });
  for (int axis = 0; axis < 3; ++axis) expect([&](auto& x) { return *Flip(x, axis); });
  expect([&](auto& x) { return *Permute(*Crop(x, {{}, {channels, width, height}}), {0, 2, 1}); });
  expect([&](auto& x) { return *Crop(x, {{}, {channels - 1, width, height}}); });
  Tensor<T> planar = *Tensor<T>::Create(size.In(Layout::kNchw), Layout::kNchw);
  ASSERT_OK(Copy(image, planar));
  ExpectEverywhere(planar, Tight, kWhole);
}

TEST(Statistics, MatchTheOracleForEveryKindOfView) {
  for (const FeatureShape size :
       {FeatureShape{7, 5, 3}, {401, 333, 2}, {16500, 5, 3}, {30, 21, 5, 2}}) {
    ExpectOfEveryView<uint8_t>(size);
    ExpectOfEveryView<float>(size);
  }
}

TEST(Statistics, MatchTheOracleForEveryRangeOfValues) {
  ExpectEverywhere(Noise<uint8_t>({1, 1}, 0, 255), OfFloats, kWhole);
  ExpectEverywhere(Noise<uint8_t>({403, 201}, 3, 250), OfFloats, kWhole);
  ExpectEverywhere(Noise<uint8_t>({33, 17, 3, 2}, 0, 255), OfFloats, kWhole);
  ExpectEverywhere(Noise<int16_t>({50, 33}, -32768, 32767), OfFloats, kWhole);
  ExpectEverywhere(Noise<float>({50, 33}, 1000, 1001), OfFloats, kWhole);
  ExpectEverywhere(Noise<float>({50, 33}, -1e35, 1e35), OfFloats, kWhole);
}

TEST(Statistics, LeaveNansOutOfTheExtremesAndKeepInfinities) {
  std::vector<float> values(600, NAN);
  values[100] = -2;
  values[598] = INFINITY;
  const auto host = ImageView(values.data(), {30, 10, 2});
  for (const auto& found : {MinMax(host), MinMax(*gles::ToDevice(gles::TestContext(), host))}) {
    ASSERT_OK_AND_ASSIGN(const std::vector<Extremes> extremes, found);
    EXPECT_EQ(extremes[0].minimum, -2);
    EXPECT_EQ(extremes[0].maximum, INFINITY);
    EXPECT_TRUE(std::isnan(extremes[1].minimum) && std::isnan(extremes[1].maximum));
  }
}

TEST(Statistics, RefuseWhatHasNone) {
  EXPECT_ERROR(MinMax(View<float>(nullptr, {0, 4})), "expected some pixels");
  EXPECT_ERROR(Histogram(*gles::Tensor<float>::Create(gles::TestContext(), {2, 2})), "expected u8");
}

}  // namespace
}  // namespace weft
