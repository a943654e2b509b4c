// Values worked out by hand, on the oracle and on every instruction set.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "tests/status_matchers.h"

import weft.iterate.isa;
import weft.ops.conv;
import weft.reference.convolution;
import weft.reference.pooling;
import weft.tensor.memory;
import weft.tensor.subview;

namespace weft {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using Floats = std::vector<float>;
using Signed = std::vector<int8_t>;
using Unsigned = std::vector<uint8_t>;

template <class T>
View<const T> As(const std::vector<T>& values, const Shape& shape) {
  EXPECT_EQ(std::ssize(values), shape.element_count());
  return {values.data(), shape};
}

template <class T>
View<const T> List(const std::vector<T>& values) {
  return As(values, {values.size()});
}

template <class T>
View<T> Nhwc(std::vector<T>& values, const FeatureShape& size) {
  return {values.data(), size.In(kNhwc), kNhwc};
}

Floats Count(int count, float first = 0) {
  Floats values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// The oracle's output, in NHWC, once every instruction set has given exactly the same.
template <class T, bool kRows, ConvolutionLayer L>
std::vector<T> Convolved(const L& layer, const BasicView<T, kRows>& input) {
  const FeatureShape size = OutputShape(layer, input.geometry().feature_shape()).value();
  std::vector<T> expected(size.In(kNhwc).element_count());
  EXPECT_OK(reference::Convolve(layer, input, Nhwc(expected, size)));
  for (const Isa isa : SupportedIsas()) {
    const ScopedIsa forced(isa);
    std::vector<T> actual(expected.size(), 99);
    EXPECT_OK(Pack(layer).value().Run(input, Nhwc(actual, size)));
    EXPECT_EQ(actual, expected) << isa;
  }
  return expected;
}

template <class T, ConvolutionLayer L>
std::vector<T> Convolved(const L& layer, std::vector<T> input, const FeatureShape& size) {
  return Convolved(layer, Nhwc(input, size));
}

template <class T>
std::vector<T> Pooled(const Pooling& pooling, std::vector<T> input, const FeatureShape& size) {
  const FeatureShape output = OutputShape(pooling, size).value();
  std::vector<T> expected(output.In(kNhwc).element_count());
  std::vector<T> actual(expected.size(), 99);
  EXPECT_OK(reference::Pool(pooling, Nhwc(input, size), Nhwc(expected, output)));
  EXPECT_OK(Pool(pooling, Nhwc(input, size), Nhwc(actual, output)));
  EXPECT_EQ(actual, expected);
  return expected;
}

TEST(Depthwise, OneByOneKernelWithBias) {
  const Floats taps = {2, 3, 4};
  const Floats bias = {1, 1, 1};
  const Floats output = Convolved(Depthwise{.weights = {As(taps, {3, 1, 1})}, .bias = List(bias)},
                                  Floats(75, 1), {5, 5, 3});
  for (int index = 0; index < 75; ++index) EXPECT_EQ(output[index], 3 + index % 3);
}

TEST(Depthwise, MultiplierKeepsEachInputsChannelsTogether) {
  Floats taps;
  for (const float value : {1.0f, 2.0f, 3.0f, 4.0f}) taps.insert(taps.end(), 9, value);
  const Depthwise layer{.weights = {As(taps, {3, 3, 1, 4}), WeightOrder::kPyTorch},
                        .multiplier = 2,
                        .sliding = {.pads = Pads::All(1)}};
  EXPECT_THAT(Convolved(layer, Floats{1, 10}, {1, 1, 2}), ElementsAre(1, 2, 30, 40));
}

TEST(Depthwise, Dilation) {
  const Floats taps(9, 1);
  const Depthwise layer{.weights = {As(taps, {1, 3, 3})},
                        .sliding = {.dilation = 2, .pads = Pads::All(2)}};
  EXPECT_THAT(
      Convolved(layer, Floats(25, 1), {5, 5}),
      ElementsAre(4, 4, 6, 4, 4, 4, 4, 6, 4, 4, 6, 6, 9, 6, 6, 4, 4, 6, 4, 4, 4, 4, 6, 4, 4));
}

TEST(Depthwise, PadsAndRounding) {
  const Floats taps = {100, 10, 1};
  const auto row = [&](Pads pads, SizeRounding rounding = SizeRounding::kFloor) {
    return Convolved(Depthwise{.weights = {As(taps, {1, 3, 1})}, .sliding = {2, 1, pads, rounding}},
                     Count(6, 1), {6, 1});
  };
  EXPECT_THAT(row(Pads::Valid()), ElementsAre(123, 345));
  EXPECT_THAT(row(Pads::Valid(), SizeRounding::kCeil), ElementsAre(123, 345, 560));
  EXPECT_THAT(row(Pads::Same()), ElementsAre(123, 345, 560));
  EXPECT_THAT(row({.right = 1, .left = 1}), ElementsAre(12, 234, 456));
}

TEST(Depthwise, ReadsAParentsPixelsOnlyIfAsked) {
  const Floats taps(3, 1);
  const Depthwise layer{.weights = {As(taps, {1, 3, 1})}, .sliding = {.pads = Pads::Same()}};
  Floats ones(12, 1);
  const auto crop = [&](Surroundings surroundings) {
    return CropRect(Nhwc(ones, {4, 3}), {1, 0, 3, 3}, surroundings).value();
  };
  EXPECT_THAT(Convolved(layer, crop(Surroundings::kIsolated)),
              ElementsAre(2, 3, 2, 2, 3, 2, 2, 3, 2));
  EXPECT_THAT(Convolved(layer, crop(Surroundings::kParent)),
              ElementsAre(3, 3, 2, 3, 3, 2, 3, 3, 2));
}

// Long rows go straight to the output, and the longest are cut into several stacks each way.
TEST(Depthwise, FiltersLongRowsOfFewChannels) {
  for (const FeatureShape size : {FeatureShape{301, 5, 1}, {1501, 23, 3}}) {
    Signed bytes(size.In(kNhwc).element_count());
    for (int index = 0; int8_t& value : bytes) value = static_cast<int8_t>(index++ % 101 - 50);
    const Shape shape{size.channels, 3, 3};
    const Floats taps = Count(static_cast<int>(shape.element_count()), -9);
    const Signed weights(taps.begin(), taps.end());
    for (const int stride : {1, 2}) {
      const Sliding sliding{.stride = stride, .pads = Pads::Same()};
      Convolved(Depthwise{.weights = {As(taps, shape)}, .sliding = sliding},
                Floats(bytes.begin(), bytes.end()), size);
      Convolved(Depthwise{.weights = {As(weights, shape), {}, Quantization(0.03f)},
                          .sliding = sliding,
                          .quantized = Quantized{}},
                bytes, size);
    }
  }
}

TEST(Depthwise, TakesABroadcastInput) {
  const Floats taps(9 * 40, 1);
  Floats two = {2};
  const StridedView<float> twos = Broadcast(Nhwc(two, {1, 1}), {40, 20, 3}).value();
  EXPECT_THAT(Convolved(Depthwise{.weights = {As(taps, {40, 3, 3})}}, twos), Each(18));
}

TEST(Dense, PointwiseSumsChannels) {
  const Floats ones(3, 1);
  EXPECT_THAT(Convolved(Pointwise{.weights = {As(ones, {3, 1})}}, Count(12), {2, 2, 3}),
              ElementsAre(3, 12, 21, 30));
}

TEST(Dense, BothWeightOrdersMeanTheSame) {
  // Two outputs from a 2x1 kernel over two channels. The second is the first negated.
  const Floats tflite = {1, 10, 100, 1000, -1, -10, -100, -1000};
  const Floats pytorch = {1, 100, 10, 1000, -1, -100, -10, -1000};
  for (const Weights& weights : {Weights{As(tflite, {2, 2, 1, 2})},
                                 Weights{As(pytorch, {2, 1, 2, 2}), WeightOrder::kPyTorch}}) {
    EXPECT_THAT(Convolved(Conv2d{.weights = weights}, Count(4, 1), {2, 1, 2}),
                ElementsAre(4321, -4321));
  }
}

TEST(Dense, ActivationFollowsTheResidual) {
  const Floats one = {1};
  const auto doubled = [&](Activation activation) {
    return Convolved(
        Pointwise{.weights = {List(one)}, .residual = Residual::kInput, .activation = activation},
        Floats{-2, -0.75, 0.75, 4}, {4, 1});
  };
  EXPECT_THAT(doubled(Activation::Relu()), ElementsAre(0, 0, 1.5, 8));
  EXPECT_THAT(doubled(Activation::Relu6()), ElementsAre(0, 0, 1.5, 6));
  EXPECT_THAT(doubled(Activation::Clamp(-2, 1)), ElementsAre(-2, -1.5, 1, 1));
  EXPECT_THAT(Floats({Activation::HardSwish()(-4), Activation::HardSwish()(-1.5),
                      Activation::HardSwish()(8)}),
              ElementsAre(0, -0.375, 8));
}

// Floats go round the cache from 16 MiB up, which takes aligned stores.
TEST(Dense, WritesAHugeOutputAtAnyAlignment) {
  constexpr int64_t kValues = 1 << 22;
  Floats input = Count(kValues / 8 + 1);
  ASSERT_OK_AND_ASSIGN(const AlignedBytes block, AlignedBytes::Allocate(4 * (kValues + 64)));
  for (const auto& [channels, skipped] : {std::pair(8, 0), {32, 0}, {24, 0}, {32, 1}}) {
    const Floats weights = Count(channels);
    const int64_t pixels = kValues / channels + 1;
    float* const output = reinterpret_cast<float*>(block.data()) + skipped;
    ASSERT_OK(Pack(Pointwise{.weights = {As(weights, {1, channels})}})
                  ->Run(Nhwc(input, {pixels, 1}), View<float>(output, {channels, pixels}, kNhwc)));
    int64_t wrong = 0;
    for (int64_t index = 0; index < pixels * channels; ++index) {
      wrong += output[index] != input[index / channels] * weights[index % channels];
    }
    EXPECT_EQ(wrong, 0) << channels << " channels";
  }
}

TEST(Blocks, PadTheExpandedMapWithZeros) {
  const Floats one = {1};
  const Floats ten = {10};
  const Floats taps(3, 1);
  const InvertedResidual block{
      .expand = {.weights = {List(one)}, .bias = List(ten)},
      .depthwise = {.weights = {As(taps, {1, 3, 1})}, .sliding = {.pads = Pads::Same()}},
      .project = {.weights = {List(ten)}, .residual = Residual::kInput}};
  EXPECT_THAT(Convolved(block, Count(3, 1), {3, 1}), ElementsAre(231, 362, 253));
}

TEST(Blocks, AnInfinityReachesOnlyTheOutputsThatReadIt) {
  for (const int64_t channels : {1, 3, 16, 21}) {
    const Floats taps(9 * channels, 1);
    const Floats matrix(channels * channels, 1);
    Floats input(40 * 5 * channels, 1);
    input[(2 * 40 + 20) * channels] = std::numeric_limits<float>::infinity();
    const Separable block{
        {.weights = {As(taps, {channels, 3, 3})}, .sliding = {.pads = Pads::Same()}},
        {.weights = {As(matrix, {channels, channels})}}};
    const Floats output = Convolved(block, input, {40, 5, channels});
    EXPECT_EQ(std::ranges::count_if(output, [](float value) { return !std::isfinite(value); }),
              9 * channels);
  }
}

TEST(Rescaler, RoundsTheExactProductOnceWithTiesToEven) {
  EXPECT_EQ(Rescaler::Of(static_cast<float>(1583594044 * 0x1p-40))(7984), 11);
  EXPECT_EQ(Rescaler::Of(0.25)(5), 1);
  std::minstd_rand random(1);
  for (int trial = 0; trial < 300'000; ++trial) {
    // Short mantissas make ties common. A long double holds the product exactly.
    const auto mantissa = static_cast<float>(random() % (trial % 2 == 0 ? 8 : 1 << 24));
    const float scale = std::ldexp(mantissa, -5 - static_cast<int>(random() % 55));
    const int32_t sum = static_cast<int32_t>(random() << 1 | random() % 2) >> random() % 31;
    const long double exact = std::rint(static_cast<long double>(sum) * scale);
    const auto capped = [](long double value) {
      return std::clamp<long double>(value, -0x1p27, 0x1p27);
    };
    ASSERT_EQ(capped(Rescaler::Of(scale)(sum)), capped(exact)) << sum << " * " << scale;
  }
}

// Requantises `sums`, given as the biases of a layer that sees only zeros.
Signed Requantized(const std::vector<int32_t>& sums, float scale) {
  const Signed weights(sums.size(), 1);
  return Convolved(Pointwise{.weights = {As(weights, {1, sums.size()}), {}, Quantization(scale)},
                             .bias = List(sums),
                             .quantized = Quantized{}},
                   Signed{0}, {1, 1});
}

TEST(Quantized, EveryInstructionSetFollowsTheRule) {
  EXPECT_THAT(Requantized({7984}, static_cast<float>(1583594044 * 0x1p-40)), ElementsAre(11));
  EXPECT_THAT(Requantized({5, 2, 6, 10, -2, -6, 600, -600}, 0.25),
              ElementsAre(1, 0, 2, 2, 0, -2, 127, -128));
  // One more than a tie, in a sum that a float would round down to the tie.
  EXPECT_THAT(Requantized({(5 << 25) + 1, 5 << 25}, 0x1p-26f), ElementsAre(3, 2));
  EXPECT_THAT(Requantized({2'000'000'000, -2'000'000'000, -20'000}, 1000),
              ElementsAre(127, -128, -128));
}

TEST(Quantized, NoPairOfProductsSaturates) {
  // The bias takes off all of each sum but 7. Two products pass 16 bits from a weight of 65 up.
  for (const int64_t depth : {16, 256}) {
    for (const int weight : {-128, -65, -64, 64, 65, 127}) {
      const Signed weights(depth * 256, static_cast<int8_t>(weight));
      const std::vector<int32_t> bias(256, static_cast<int32_t>((7 - 255 * weight) * depth));
      const Quantization scale(1 / static_cast<float>(depth));
      const Pointwise layer{.weights = {As(weights, {depth, 256}), {}, scale},
                            .bias = List(bias),
                            .quantized = Quantized{.type = DataType::kU8}};
      EXPECT_THAT(Convolved(layer, Unsigned(depth * 7, 255), {7, 1, depth}), Each(7)) << weight;
    }
  }
}

TEST(Quantized, SmallWeightsOfEverySignMeetExtremeInputs) {
  // Channel o weighs input i by 64 or -64 as bit i of o says, and pixels are 255 or 0 likewise.
  Signed weights;
  Unsigned input;
  for (int index = 0; index < 256 * 16; ++index) {
    const bool bit = (index / 16 >> index % 8 & 1) != 0;
    weights.push_back(bit ? 64 : -64);
    input.push_back(bit ? 255 : 0);
  }
  const Pointwise layer{.weights = {As(weights, {16, 256}), {}, Quantization(1.0f / (64 * 255))},
                        .quantized = Quantized{.type = DataType::kU8, .output = {1, 100}}};
  const Unsigned output = Convolved(layer, input, {256, 1, 16});
  EXPECT_EQ(output[255 * 256], 100 - 16);
  EXPECT_EQ(output[255 * 256 + 255], 100 + 16);
}

TEST(Quantized, PaddingIsTheInputsZeroPoint) {
  const Unsigned taps(9, 131);
  const Depthwise layer{.weights = {As(taps, {1, 3, 3}), {}, {1, 130}},
                        .sliding = {.pads = Pads::Same()},
                        .quantized = Quantized{DataType::kU8, {1, 100}, {1, 7}}};
  EXPECT_THAT(Convolved(layer, Unsigned(6, 101), {3, 2}), ElementsAre(11, 13, 11, 11, 13, 11));
}

TEST(Quantized, ResidualAndActivationsAreInRealUnits) {
  const Signed two = {2};
  Pointwise layer{.weights = {List(two), {}, Quantization(0.5)},
                  .residual = Residual::kInput,
                  .activation = Activation::Relu6(),
                  .quantized = Quantized{.input = {0.25, 4}, .output = {0.125, -10}}};
  // The inputs are -2, -0.75, 0.75 and 4, and the layer doubles them.
  const Signed input = {-4, 1, 7, 20};
  EXPECT_THAT(Convolved(layer, input, {4, 1}), ElementsAre(-10, -10, 2, 38));
  layer.activation = Activation::HardSwish();
  EXPECT_THAT(Convolved(layer, input, {4, 1}), ElementsAre(-10, -13, -1, 54));
}

TEST(Pooling, PaddingTakesNoPart) {
  const Pooling average{.window = XY(2, 1), .stride = 2, .rounding = SizeRounding::kCeil};
  EXPECT_THAT(Pooled(average, Count(5, 1), {5, 1}), ElementsAre(1.5, 3.5, 5));
  EXPECT_THAT(Pooled(average, Signed{1, 2, 2, 3, -3, -2}, {6, 1}), ElementsAre(2, 2, -2));
  EXPECT_THAT(Pooled({PoolingKind::kMax, 3, 1, Pads::Same()}, Floats{-3, -2, -5, -7}, {4, 1}),
              ElementsAre(-2, -2, -2, -5));
  EXPECT_THAT(Pooled({}, Count(8), {2, 2, 2}), ElementsAre(3, 4));
  // A third step would start in the padding.
  EXPECT_EQ(
      OutputShape({.window = 2, .stride = 2, .pads = Pads::All(1), .rounding = SizeRounding::kCeil},
                  {3, 3})
          .value()
          .width,
      2);
}

TEST(Pooling, AveragesAWholeImageOfBytesExactly) {
  Unsigned image(600 * 600, 200);
  std::fill_n(image.begin(), 600 * 300 + 1, 201);
  EXPECT_THAT(Pooled({}, image, {600, 600}), ElementsAre(201));
}

TEST(Softmax, WorksInPlaceOnLargeAndMaskedLogits) {
  Floats values = {1000, 1000 + std::log(3.0f), -std::numeric_limits<float>::infinity()};
  ASSERT_OK(Softmax(Nhwc(values, {1, 1, 3}), Nhwc(values, {1, 1, 3})));
  EXPECT_THAT(values, ::testing::Pointwise(FloatNear(1e-5), Floats{0.25, 0.75, 0}));
}

}  // namespace
}  // namespace weft
