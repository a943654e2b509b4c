// The GLES network operators against the oracles.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "tests/status_matchers.h"

import weft.gles;
import weft.gles.conv.choice;
import weft.tensor;
import weft.tests.gles.support;
import weft.tests.ops.conv.cases;

namespace weft::gles {
namespace {

using ::testing::ElementsAre;

// Each case costs a software driver a compile or more. A GPU has time for WEFT_SWEEP times as many.
uint32_t Seeds(uint32_t usual) {
  const char* factor = std::getenv("WEFT_SWEEP");
  return factor == nullptr ? usual : usual * std::strtoul(factor, nullptr, 10);
}

AnyView OnDevice(const cases::Argument& argument) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(argument.bytes.data());
  const auto block =
      ToDevice(TestContext(), weft::View<const uint8_t>(bytes, {argument.bytes.size()}));
  return {block.value().buffer(), argument.offset, argument.type, argument.geometry};
}

// `run(input, output)` is the operator under test.
absl::Status Check(const cases::Case& made, auto run) {
  const AnyView output = OnDevice(made.output);
  WEFT_RETURN_IF_ERROR(run(OnDevice(made.input), output));
  std::vector<std::byte> result(made.output.bytes.size());
  const weft::View<uint8_t> host(reinterpret_cast<uint8_t*>(result.data()), {result.size()});
  WEFT_RETURN_IF_ERROR(Download(View<uint8_t>(output.buffer(), 0, host.geometry()), host));
  return made.Check(result);
}

absl::Status CheckConvolution(const cases::ConvolutionCase& made,
                              const ConvolutionTiles& tiles = {}) {
  WEFT_ASSIGN_OR_RETURN(auto packed, PackedConvolution::Create(made.spec, TestContext()));
  packed.set_tiles(tiles);
  return Check(made, [&](const AnyView& input, const AnyView& output) {
    if (made.spec.signature.residual != Residual::kArgument) return packed.Run(input, output);
    return packed.Run(input, made.adds_in_place ? output : OnDevice(made.residual), output);
  });
}

TEST(SweepTest, Convolutions) {
  for (uint32_t seed = 0; seed < Seeds(50); ++seed) {
    ASSERT_OK_AND_ASSIGN(const auto made, cases::RandomConvolution(seed, seed % 7 == 0));
    ASSERT_OK(CheckConvolution(made, {.intermediate_bytes = 300 << seed % 8}))
        << "in parts, seed " << seed << ": " << made.description;
    ASSERT_OK(CheckConvolution(made)) << "seed " << seed << ": " << made.description;
  }
}

DeviceInfo WideGpu() {
  DeviceInfo wide;
  wide.limits = {.group_invocations = 1024, .group_size = {1024, 1024, 64}, .shared_bytes = 49152};
  return wide;
}

// What the widest GPUs choose for work of every size, on whichever GPU this is.
TEST(SweepTest, TheTilesOfWideGpus) {
  for (uint32_t seed = 1000, tried = 0; tried < Seeds(12); ++seed) {
    ASSERT_OK_AND_ASSIGN(const auto made, cases::RandomConvolution(seed, seed % 2 == 0));
    const ConvolutionStage& last = made.spec.stages.back();
    const int64_t depth = last.kernel.x * last.kernel.y * ((last.input_channels + 3) / 4);
    const internal::DenseWork work{int64_t{16} << tried % 6 * 4, depth, 8 << tried % 3};
    DenseTile tile = internal::ChooseDenseTile(WideGpu(), work, tried % 4 == 0);
    if (tried % 5 == 0) tile.pixels = 3;
    while (tile.rows > 1 && !tile.Fits(TestContext().limits(), depth)) tile.rows /= 2;
    if (made.spec.stages.size() > 2 || depth % 2 != 0 || !tile.Fits(TestContext().limits(), depth))
      continue;
    ++tried;
    ASSERT_OK(CheckConvolution(made, {.depthwise = {{2, 2}}, .dense = tile, .fuse = seed % 3 != 0}))
        << "seed " << seed << ", " << ToString(tile) << ": " << made.description;
  }
}

// Between them these take each branch of the shader.
TEST(SweepTest, InvertedResidualsInEachKindOfTile) {
  using enum InvertedTile::Input;
  constexpr InvertedTile kTiles[] = {{4, 2, 2, 1, 1, kInRegisters},
                                     {2, 2, 1, 2, 1, kShared},
                                     {2, 2, 2, 1, 3, kShared},
                                     {3, 2, 1, 4, 2, kInMemory}};
  uint32_t tried = 0;
  for (uint32_t seed = 2000; tried < Seeds(8); ++seed) {
    ASSERT_LT(seed, 2000 + Seeds(2000)) << "too few cases fit";
    ASSERT_OK_AND_ASSIGN(const auto made, cases::RandomConvolution(seed));
    const std::vector<ConvolutionStage>& stages = made.spec.stages;
    if (stages.size() != 3 || stages[1].input_channels != stages[1].output_channels ||
        made.output.geometry.shape.empty()) {
      continue;
    }
    const InvertedTile& tile = kTiles[tried % std::size(kTiles)];
    const absl::Status status = CheckConvolution(made, {.inverted = tile});
    if (status.message().find("does not fit this device and block") != std::string::npos) continue;
    ASSERT_OK(status) << "seed " << seed << ", " << ToString(tile) << ": " << made.description;
    ++tried;
  }
}

TEST(TileTest, EveryBlockOfMobileNetHasAnInvertedTile) {
  for (const DeviceInfo& device : {DeviceInfo(), WideGpu()}) {
    for (const auto [side, inputs, outputs] :
         {std::array{112, 4, 6}, {56, 6, 6}, {28, 8, 16}, {14, 24, 40}, {7, 40, 80}}) {
      for (const int taps : {3, 5}) {
        const internal::InvertedWork::Axis axis{side, taps, 2, 1};
        EXPECT_TRUE(internal::ChooseInvertedTile(
            device, {axis, axis, 1, inputs, int64_t{6} * inputs, outputs, false}))
            << side << "x" << side << ", " << taps << " taps";
      }
    }
  }
}

TEST(TileTest, EveryChoiceFitsItsDevice) {
  for (const DeviceInfo& device : {DeviceInfo(), WideGpu()}) {
    for (int64_t pixels = 1; pixels < 1 << 30; pixels *= 5) {
      for (const int64_t depth : {1, 2, 3, 8, 10, 48, 256, 8192}) {
        for (int quads = 1; quads < 140; ++quads) {
          const DenseTile tile =
              internal::ChooseDenseTile(device, {pixels, depth, quads}, quads % 3 == 0);
          ASSERT_TRUE(tile.Fits(device.limits, depth))
              << ToString(tile) << " for " << pixels << "x" << depth << "x" << quads;
        }
      }
    }
  }
}

TEST(SweepTest, Pooling) {
  for (uint32_t seed = 0; seed < Seeds(60); ++seed) {
    ASSERT_OK_AND_ASSIGN(const auto made, cases::RandomPooling(seed));
    ASSERT_OK(Check(
        made, [&](const AnyView& in, const AnyView& out) { return Pool(made.pooling, in, out); }))
        << "seed " << seed << ": " << made.description;
  }
}

TEST(SweepTest, Softmax) {
  for (uint32_t seed = 0; seed < Seeds(40); ++seed) {
    ASSERT_OK_AND_ASSIGN(const auto made, cases::RandomSoftmax(seed));
    ASSERT_OK(Check(
        made, [&](const AnyView& in, const AnyView& out) { return Softmax(in, out, made.scale); }))
        << "seed " << seed << ": " << made.description;
  }
}

template <class T = float>
Tensor<T> Map(const FeatureShape& size, double value = 0) {
  Tensor<T> map = Tensor<T>::Create(TestContext(), size.In(kNhwc), kNhwc).value();
  if (value != 0) EXPECT_OK(Fill(map, value));
  return map;
}

Tensor<float> Map(const FeatureShape& size, std::vector<float> values) {
  return ToDevice(TestContext(), weft::View<float>(values.data(), size.In(kNhwc), kNhwc)).value();
}

template <class T>
std::vector<T> Values(const Tensor<T>& tensor) {
  const auto host = ToHost(tensor).value();
  return {host.data(), host.data() + host.shape().element_count()};
}

StridedView<const float> Ones(const Shape& shape) {
  static constexpr float kOne = 1;
  return {&kOne, Geometry{shape, {}}};
}

std::vector<float> Apply(const ConvolutionLayer auto& layer, const Tensor<float>& input) {
  const PackedConvolution packed = Pack(layer, TestContext()).value();
  Tensor<float> output =
      Map(packed.signature().OutputShape(FeatureShape::Of(input.shape(), kNhwc)).value());
  EXPECT_OK(packed.Run(input, output));
  return Values(output);
}

TEST(ConvolutionTest, KnownAnswers) {
  EXPECT_THAT(Apply(Pointwise{.weights = {Ones({3, 1})}},
                    Map({2, 2, 3}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11})),
              ElementsAre(3, 12, 21, 30));
  const float gains[] = {1, 2, 3, 4};
  const StridedView<const float> taps(gains, Geometry{{4, 3, 3}, {4}});
  EXPECT_THAT(
      Apply(Depthwise{.weights = {taps}, .multiplier = 2, .sliding = {.pads = Pads::All(1)}},
            Map({1, 1, 2}, {1, 10})),
      ElementsAre(1, 2, 30, 40));
  EXPECT_THAT(
      Apply(
          Depthwise{.weights = {Ones({1, 3, 3})}, .sliding = {.dilation = 2, .pads = Pads::All(2)}},
          Map({5, 5, 1}, 1)),
      ElementsAre(4, 4, 6, 4, 4, 4, 4, 6, 4, 4, 6, 6, 9, 6, 6, 4, 4, 6, 4, 4, 4, 4, 6, 4, 4));

  const std::vector<float> scaled = Apply(
      Depthwise{.weights = {weft::View<const float>(gains + 1, {3, 1, 1})}, .bias = Ones({3})},
      Map({5, 5, 3}, 1));
  ASSERT_EQ(scaled.size(), 75);
  for (int i = 0; i < 75; ++i) EXPECT_EQ(scaled[i], 3 + i % 3);
}

TEST(ConvolutionTest, ReadsAParentsPixelsOnlyIfAsked) {
  const Depthwise layer{.weights = {Ones({1, 3, 1})}, .sliding = {.pads = Pads::Same()}};
  ASSERT_OK_AND_ASSIGN(const PackedConvolution packed, Pack(layer, TestContext()));
  const Tensor<float> ones = Map({4, 3, 1}, 1);
  Tensor<float> output = Map({3, 3, 1});
  ASSERT_OK(packed.Run(*CropRect(ones, {1, 0, 3, 3}), output));
  EXPECT_THAT(Values(output), ElementsAre(2, 3, 2, 2, 3, 2, 2, 3, 2));
  ASSERT_OK(packed.Run(*CropRect(ones, {1, 0, 3, 3}, Surroundings::kParent), output));
  EXPECT_THAT(Values(output), ElementsAre(3, 3, 2, 3, 3, 2, 3, 3, 2));
}

// Two roundings would give 12 and 2.
TEST(ConvolutionTest, RequantisesWithOneRounding) {
  const auto rescaled = [](int32_t sum, float scale) {
    constexpr int8_t kZero = 0;
    const Pointwise layer{.weights = {.values = weft::View<const int8_t>(&kZero, {1, 1}),
                                      .quantization = Quantization(scale)},
                          .bias = weft::View<const int32_t>(&sum, {1}),
                          .quantized = Quantized{}};
    Tensor<int8_t> output = Map<int8_t>({1, 1, 1});
    EXPECT_OK(Pack(layer, TestContext())->Run(Map<int8_t>({1, 1, 1}), output));
    return Values(output)[0];
  };
  EXPECT_EQ(rescaled(7984, static_cast<float>(1583594044 * 0x1p-40)), 11);
  EXPECT_EQ(rescaled(5, 0.25f), 1);
}

TEST(ConvolutionTest, AnInvertedResidualIsOneDispatch) {
  const InvertedResidual block{.expand = {.weights = {Ones({4, 24})}},
                               .depthwise = {.weights = {Ones({24, 3, 3})}},
                               .project = {.weights = {Ones({24, 4})}}};
  const Tensor<float> input = Map({7, 7, 4}, 1);
  const Statistics before = TestContext().statistics();
  EXPECT_EQ(Apply(block, input), std::vector<float>(100, 4 * 9 * 24));
  EXPECT_EQ(TestContext().statistics().dispatches, before.dispatches + 1);
}

TEST(ConvolutionTest, ANewSizeCompilesAndAllocatesNothing) {
  const Separable block{.depthwise = {.weights = {Ones({8, 3, 3})}},
                        .pointwise = {.weights = {Ones({8, 4})}}};
  ASSERT_OK_AND_ASSIGN(const PackedConvolution packed, Pack(block, TestContext()));
  const Tensor<float> inputs[] = {Map({9, 9, 8}, 1), Map({8, 8, 8}, 1)};
  Tensor<float> outputs[] = {Map({7, 7, 4}), Map({6, 6, 4})};
  ASSERT_OK(packed.Run(inputs[0], outputs[0]));
  const Statistics before = TestContext().statistics();
  ASSERT_OK(packed.Run(inputs[1], outputs[1]));
  EXPECT_EQ(TestContext().statistics().compiles, before.compiles);
  EXPECT_EQ(TestContext().statistics().buffer_allocations, before.buffer_allocations);
  EXPECT_EQ(Values(outputs[1]), std::vector<float>(144, 72));
}

TEST(ConvolutionTest, RefusesBadArgumentsAndLeavesTheOutput) {
  ASSERT_OK_AND_ASSIGN(auto packed, Pack(Conv2d{.weights = {Ones({1, 3, 3, 1})}}, TestContext()));
  Tensor<float> output = Map({1, 1, 1}, 5);
  EXPECT_ERROR(packed.Run(Map({2, 2, 1}), output), "kernel");
  const Conv2d strided{.weights = {Ones({1, 3, 3, 1})}, .sliding = {.stride = 2}};
  EXPECT_ERROR(Pack(strided, TestContext())->Run(Map({2, 2, 1}), output), "kernel");
  EXPECT_ERROR(packed.Run(Map({4, 3, 1}), output), "output");
  EXPECT_ERROR(packed.Run(Map<int8_t>({3, 3, 1}), output), "input");
  EXPECT_ERROR(packed.Run(output, output), "output overlaps input");
  EXPECT_ERROR(PackedConvolution().Run(Map({3, 3, 1}), output), "not been packed");
  packed.set_tiles({.dense = {{.rows = 64, .columns = 64}}});
  EXPECT_ERROR(packed.Run(Map({3, 3, 1}), output), "does not fit this device");
  EXPECT_THAT(Values(output), ElementsAre(5));
}

// llvmpipe silently ends an invocation's loops after 65535 iterations.
TEST(LongLoopTest, TheLargestLayersAreSummedWhole) {
  EXPECT_THAT(Apply(Pointwise{.weights = {Ones({32768, 1})}}, Map({1, 1, 32768}, 1)),
              ElementsAre(32768));
  EXPECT_THAT(Apply(Conv2d{.weights = {Ones({1, 64, 128, 1})}}, Map({64, 128, 1}, 1)),
              ElementsAre(8192));
  EXPECT_THAT(Apply(Depthwise{.weights = {Ones({1, 1, 8192})}}, Map({1, 8192, 1}, 1)),
              ElementsAre(8192));
  EXPECT_ERROR(Pack(Pointwise{.weights = {Ones({32769, 1})}}, TestContext()), "at most 8192");
  EXPECT_ERROR(Pack(Depthwise{.weights = {Ones({1, 91, 91})}}, TestContext()), "at most 8192");
}

TEST(LongLoopTest, TheLargestPoolAndSoftmaxSeeEveryElement) {
  Tensor<float> map = Map({4096, 2048, 1}, 0.1);
  ASSERT_OK(Fill(CropRect(map, {0, 2047, 4096, 1}).value(), 0.1 + 2048));
  Tensor<float> mean = Map({1, 1, 1});
  ASSERT_OK(Pool({}, map, mean));
  EXPECT_NEAR(Values(mean)[0], 1.1, 1e-5);

  Tensor<int8_t> bytes = Map<int8_t>({300, 200, 5}, -100);
  ASSERT_OK(Fill(CropRect(bytes, {0, 199, 300, 1}).value(), 100));
  Tensor<int8_t> pooled = Map<int8_t>({1, 1, 5});
  ASSERT_OK(Pool({}, bytes, pooled));
  EXPECT_EQ(Values(pooled), std::vector<int8_t>(5, -99));
  ASSERT_OK(Pool({.kind = PoolingKind::kMax}, bytes, pooled));
  EXPECT_EQ(Values(pooled), std::vector<int8_t>(5, 100));

  Tensor<float> logits = Map({1, 1, 1 << 21});
  ASSERT_OK(Softmax(logits, logits));
  EXPECT_NEAR(Values(logits).back() * (1 << 21), 1, 1e-5);
  logits = Map({1, 1, (1 << 21) + 1});
  EXPECT_ERROR(Softmax(logits, logits), "at most 2097152 channels");
}

}  // namespace
}  // namespace weft::gles
