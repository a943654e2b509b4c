// What is particular to write-once kernels on GLES.

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "tests/status_matchers.h"

import weft.gles.kernel;
import weft.gles.statistics;
import weft.gles.tensor;
import weft.ops.image;
import weft.reference.compare;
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

// The sum of `count` taps along a row.
constexpr auto kSum = Kernel<Taps{}>([](auto in, auto count) {
  return Fold(count, uint8_t{0}, [&](auto i, auto sum) { return sum + in(i - 1, 0); });
});

// Runs the test on the tiling of the largest GPUs, whichever this is. A software driver gets fewer
// rows, as it takes seconds to compile each.
class LargeBlocks : public testing::Test {
 protected:
  void SetUp() override { Retile(16, TestContext().info().software ? 2 : 4); }
  void TearDown() override {
    ASSERT_OK(gles::SetTiling(TestContext(), gles::DefaultTiling(TestContext().info())));
  }

  static void Retile(int bytes, int rows) {
    ASSERT_OK(gles::SetTiling(TestContext(),
                              {.block_bytes = bytes, .block_rows = rows, .group = {8, 4}}));
  }

  // Rows of 64 are aligned where they are dense, and the others cut blocks on every side.
  const VerifyOptions options_{.sizes = {{64, 13}, {64, 21}, {64, 8}, {37, 19}, {2, 3}},
                               .borders = {Border::Replicate()},
                               .channels = {1}};
};

// How much `counter` grows during one run.
int64_t Count(int64_t gles::Statistics::* counter, const auto& function, const FeatureShape& from,
              const FeatureShape& to, const Border& border = Border::Replicate()) {
  const gles::Tensor<uint8_t> in = OnGpu(from);
  gles::Tensor<uint8_t> out = OnGpu(to);
  const gles::Statistics before = TestContext().statistics();
  EXPECT_OK(weft::Run(function, in, out, border));
  EXPECT_EQ(TestContext().statistics().bytes_downloaded, before.bytes_downloaded);
  return TestContext().statistics().*counter - before.*counter;
}

TEST(Kernels, CompileOnceForAllSizesParametersAndPlaces) {
  const auto compiles_for = [](int size, const Border& border) {
    const auto sum = [&](auto in) { return kSum(in, size / 8 + size % 8); };
    constexpr auto kCompiles = &gles::Statistics::compiles;
    return Count(kCompiles, sum, {size, size}, {size, size}, border) +
           Count(kCompiles, Resize{}, {size * 3, size + 7}, {size, size}, border);
  };
  EXPECT_GT(compiles_for(8, Border::Reflect101()), 0);
  EXPECT_EQ(compiles_for(8, Border::Reflect101()), 0);
  EXPECT_EQ(compiles_for(9, Border::Wrap()), 0);
  EXPECT_EQ(compiles_for(400, Border::Reflect()), 0);
}

TEST(Kernels, CompileAnUnrolledKernelForEachSmallWindow) {
  const auto compiles_for = [](int taps, float weight) {
    const std::vector<float> weights(taps, weight);
    return Count(&gles::Statistics::compiles, Filter2d{weights, 1}, {8, 8}, {8, 8});
  };
  EXPECT_GT(compiles_for(11, 0.5f), 0);
  EXPECT_EQ(compiles_for(11, 0.25f), 0);
  EXPECT_GT(compiles_for(12, 0.5f), 0);
  EXPECT_GT(compiles_for(40, 0.5f), 0);
  EXPECT_EQ(compiles_for(203, 0.5f), 0);
}

// As one shader this has three thousand loads for a pixel, which no driver compiles in minutes.
TEST_F(LargeBlocks, DoNotFuseWindowsThroughAnEnlargement) {
  Retile(4, 1);
  const auto pipeline = [](const AnyImage& in) {
    return GaussianBlur{3, 1}(PyramidUp{}(AbsoluteDifference{}(Dilate{5}(in), Erode{6}(in))));
  };
  EXPECT_GT(Count(&gles::Statistics::dispatches, pipeline, {33, 18}, {66, 36}, Border::Undefined()),
            1);
}

TEST_F(LargeBlocks, FuseWhereThatSavesWork) {
  Retile(4, 1);
  const auto dispatches = [](const auto& function) {
    return Count(&gles::Statistics::dispatches, function, {16, 16}, {16, 16});
  };
  EXPECT_EQ(dispatches(UnsharpMask{}), 1);
  EXPECT_EQ(dispatches([](auto in) { return Dilate{3}(Erode{3}(in)); }), 1);
  EXPECT_EQ(dispatches([](auto in) { return kAdd(kSum(in, 3), uint8_t{1}); }), 1);
  EXPECT_EQ(dispatches(Erode{15}), 2);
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

TEST(Kernels, CoverMoreElementsThanOneRowOfGroups) {
  for (const int64_t count : {int64_t{129}, int64_t{65535} * 128 + 1}) {
    gles::Tensor<uint8_t> values = OnGpu({count, 1});
    ASSERT_OK(weft::Run(kAdd, Inputs(values, uint8_t{1}), values));
    ASSERT_OK_AND_ASSIGN(const auto counts, Histogram(values));
    EXPECT_EQ(counts[0][1], count);
  }
}

// These go through packed copies.
TEST(Kernels, RunOnLargeMirroredAndPlanarImages) {
  const FeatureShape size{601, 301, 3};
  Tensor<uint8_t> planar = *Tensor<uint8_t>::Create(size.In(Layout::kNchw));
  reference::Generate(planar, [next = 0](auto...) mutable { return next++ % 251; });
  Tensor<uint8_t> expected = *Tensor<uint8_t>::CreateImage(size);
  ASSERT_OK(weft::Run(Erode{3}, planar, *Flip(expected, 1)));
  gles::Tensor<uint8_t> out = OnGpu(size);
  const gles::Tensor<uint8_t> in = *gles::ToDevice(TestContext(), planar);
  const int64_t dispatches = TestContext().statistics().dispatches;
  ASSERT_OK(weft::Run(Erode{3}, in, *Flip(out, 1)));
  EXPECT_GE(TestContext().statistics().dispatches, dispatches + 3);
  EXPECT_OK(Compare(*gles::ToHost(out), expected).status());
}

TEST(Kernels, SayWhatTheyWouldMake) {
  ASSERT_OK_AND_ASSIGN(const ImageInfo made, ResultOf(PyramidUp{}, OnGpu<float>({4, 3})));
  EXPECT_EQ(made.type, DataType::kF32);
  EXPECT_EQ(made.size, (FeatureShape{8, 6}));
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

TEST_F(LargeBlocks, AgreeWithTheScalarForm) {
  EXPECT_THAT(GaussianBlur{5}, Verifies<uint8_t>(TestContext(), options_));
  EXPECT_THAT(Median{3}, Verifies<uint8_t>(TestContext(), options_));
  EXPECT_THAT(Sobel(1, 0), Verifies<uint8_t>(TestContext(), options_));
  EXPECT_THAT(Sobel(1, 0), Verifies<float>(TestContext(), options_));
  EXPECT_THAT(PyramidUp{}, Verifies<uint8_t>(TestContext(), options_));
  EXPECT_THAT(BoxBlur(11, 2), Verifies<uint8_t>(TestContext(), options_));
}

TEST_F(LargeBlocks, RelayUnalignedRowsThroughSharedMemory) {
  const auto relays = [](const FeatureShape& size) {
    return gles::ShaderSource(Erode{3}, OnGpu(size), OnGpu(size))->find("relay") !=
           std::string::npos;
  };
  EXPECT_TRUE(relays({1001, 500}));
  EXPECT_FALSE(relays({1000, 500}));
  EXPECT_FALSE(relays({101, 50}));

  // A row takes several groups, and an interleaved one is wide enough to be picked from quads. The
  // group is wider than llvmpipe's vectors, which would hide a missing barrier.
  ASSERT_OK(gles::SetTiling(TestContext(), {.block_rows = 2, .group = {32, 2}}));
  const VerifyOptions options{
      .sizes = {{403, 11}}, .borders = {Border::Undefined()}, .channels = {3}};
  constexpr auto kAcross = Stencil<1, 0>([](auto in) { return Max(in(-1, 0), in(1, 0)); });
  EXPECT_THAT(kAcross, Verifies<uint8_t>(TestContext(), options));
  EXPECT_THAT(kAcross, Verifies<float>(TestContext(), options));
}

TEST_F(LargeBlocks, ApplyTheBorderOfEachFusedStage) {
  if (TestContext().info().software) Retile(4, 1);
  VerifyOptions options = options_;
  options.borders = {Border::Undefined(), Border::Constant(200), Border::Reflect101(),
                     Border::Wrap()};
  const auto open = [](auto in) { return Dilate{3}(Erode{3}(in)); };
  EXPECT_OK(Verify<uint8_t>(open, TestContext(), options).status());
}

// Each result takes pairs through other biases: negative, at the top of 16 bits, and past them.
TEST_F(LargeBlocks, ComputeInPairsAtTheEndsOfTheirRange) {
  static constexpr auto kMixed = Stencil<1, 0>([](auto in, auto factor) {
    const auto at = [&](int dx) { return Widen<int16_t>(in(dx, 0)); };
    const auto slope = at(-1) * 3 - at(1) * 100 + 7;
    const auto wide =
        Widen<uint16_t>(in(0, 0)) * Widen<uint16_t>(factor) + Widen<uint16_t>(in(1, 0));
    return std::tuple{(slope >> 3) - Abs(at(0) - at(1)), Saturate<uint8_t>(at(0) * 2 - at(1) - 9),
                      Cast<uint8_t>(((wide + 255) >> 4) ^ (wide & 0x3c) ^ (wide << 1))};
  });
  const auto mixed = [](auto in) { return kMixed(in, uint8_t{255}); };
  EXPECT_OK(Verify<uint8_t>(mixed, TestContext(), options_).status());
}

TEST(Kernels, RefuseATilingThatCannotBe) {
  EXPECT_ERROR(gles::SetTiling(TestContext(), {.block_bytes = 5}), "4, 8 or 16 bytes");
  EXPECT_ERROR(gles::SetTiling(TestContext(), {.relay_bytes = 1 << 20}), "relays through");
}

}  // namespace
}  // namespace weft
