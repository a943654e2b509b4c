// What the operators refuse, and what they promise about memory and threads.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <thread>
#include <utility>
#include <vector>

#include "tests/status_matchers.h"

import weft.iterate.executor;
import weft.iterate.scratch;
import weft.ops.conv;
import weft.ops.conv.job;
import weft.reference.convolution;

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
void* operator new(size_t size, const std::nothrow_t&) noexcept { return operator new(size); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }

namespace weft {
namespace {

// Ones, as many as any shape has.
template <class T = float>
StridedView<const T> Ones(const Shape& shape) {
  static constexpr T kOne = 1;
  return {&kOne, Geometry{shape, {}}};
}

Depthwise Filter(int64_t channels, int64_t kernel = 3, Sliding sliding = {.pads = Pads::Same()}) {
  return {.weights = {Ones({channels, kernel, kernel})}, .sliding = sliding};
}

Pointwise Mix(int64_t inputs, int64_t outputs, Residual residual = Residual::kNone) {
  return {.weights = {Ones({inputs, outputs})}, .residual = residual};
}

Pointwise ByteMix(int64_t inputs = 2, int64_t outputs = 2) {
  return {.weights = {Ones<int8_t>({inputs, outputs}), {}, Quantization(0.5)},
          .quantized = Quantized{}};
}

// `layer` after `edit`.
template <class Layer>
absl::Status PackEdited(Layer layer, auto edit) {
  edit(layer);
  return Pack(layer).status();
}

TEST(Packing, NamesTheFieldThatIsWrong) {
  EXPECT_ERROR(Pack(Depthwise{}), "depthwise.weights has no data type");
  EXPECT_ERROR(Pack(Filter(2, 3, {.stride = {1, 0}})),
               "depthwise has stride 1 and 0; expected 1 to");
  EXPECT_ERROR(Pack(Filter(2, 3, {.dilation = INT64_MAX})), "dilation 9223372036854775807");
  EXPECT_ERROR(Pack(Filter(2, 3, {.pads = {.left = -1}})), "left and right pads -1 and 0");
  EXPECT_ERROR(Pack(Filter(2, 3, {.pads = {.top = 1, .same = true}})), "both `same` and given");
  EXPECT_ERROR(Pack(Filter(0)), "depthwise.weights has shape 0x3x3");
  EXPECT_ERROR(Pack(Mix(1 << 20, 1 << 20)), "with 1 to 268435456 elements");
  EXPECT_ERROR(Pack(Depthwise{.weights = {Ones({3, 3, 1, 8})}}),
               "in TFLite's order expected O x KW x KH");
  EXPECT_ERROR(Pack(Pointwise{.weights = {Ones({4, 3, 3, 8})}}),
               "pointwise.weights has shape 4x3x3x8");
  EXPECT_ERROR(Pack(Conv2d{.weights = {Ones<double>({1, 1})}}), "conv2d.weights has type f64");
  EXPECT_ERROR(PackEdited(Filter(4), [](auto& l) { l.multiplier = 3; }), "multiplier is 3");
  EXPECT_ERROR(PackEdited(Filter(4), [](auto& l) { l.multiplier = 0; }), "multiplier is 0");
  EXPECT_ERROR(PackEdited(Filter(4), [](auto& l) { l.bias = Ones({3}); }),
               "depthwise.bias has shape 3");
  EXPECT_ERROR(PackEdited(Filter(4), [](auto& l) { l.activation = Activation::Clamp(2, 1); }),
               "activation clamps to [2, 1]");
  EXPECT_ERROR(Pack(Separable{Filter(4), Mix(5, 2)}),
               "pointwise takes 5 channels, but depthwise gives 4");
  EXPECT_ERROR(Pack(Separable{Filter(2), ByteMix()}),
               "pointwise takes s8, but depthwise gives f32");
  EXPECT_ERROR(Pack(InvertedResidual{Mix(2, 2, Residual::kInput), Filter(2), Mix(2, 2)}),
               "expand has a residual");
}

TEST(Packing, RefusesUnsoundQuantisation) {
  const auto edited = [](auto edit) { return PackEdited(ByteMix(), edit); };
  EXPECT_ERROR(edited([](auto& l) { l.quantized.reset(); }), "`quantized` is unset");
  EXPECT_ERROR(edited([](auto& l) { l.quantized->type = DataType::kS16; }),
               "quantized.type is s16");
  EXPECT_ERROR(edited([](auto& l) { l.quantized->input.zero_point = 128; }), "quantized.input has");
  EXPECT_ERROR(edited([](auto& l) { l.quantized->output.scale = 0; }),
               "quantized.output has scale 0");
  EXPECT_ERROR(edited([](auto& l) { l.quantized->output.scale = 1e-9; }), "/ output scale = 5e+08");
  EXPECT_ERROR(edited([](auto& l) { l.weights.quantization = {}; }), "8-bit weights need a scale");
  EXPECT_ERROR(
      edited([](auto& l) { l.weights.quantization = Quantization::PerChannel({1, 2, 3}); }),
      "has 3 scales");
  EXPECT_ERROR(edited([](auto& l) { l.bias = Ones({2}); }), "bias has type f32; expected s32");
  const int32_t bias[] = {0, INT32_MAX - 255};
  EXPECT_ERROR(edited([&](auto& l) { l.bias = View<const int32_t>(bias, {2}); }),
               "the sum of channel 1 to 2147483648");

  Depthwise filter{.weights = {Ones<int8_t>({2, 1, 1}), {}, Quantization(1)},
                   .quantized = Quantized{.output = {2, 0}}};
  EXPECT_ERROR(Pack(Separable{filter, ByteMix()}), "but depthwise gives scale 2");
}

class Running : public ::testing::Test {
 protected:
  View<float> In(const FeatureShape& size, Layout layout = kNhwc) {
    return {input_.data(), size.In(layout), layout};
  }
  View<float> Out(const FeatureShape& size, Layout layout = kNhwc) {
    return {output_.data(), size.In(layout), layout};
  }

  // Both the operator and the oracle refuse.
  void ExpectRefused(const auto& layer, View<float> input, View<float> output,
                     const char* message) {
    EXPECT_ERROR(Pack(layer).value().Run(input, output), message);
    EXPECT_ERROR(reference::Convolve(layer, input, output), message);
  }

  void TearDown() override { EXPECT_THAT(output_, ::testing::Each(7)); }

  std::vector<float> input_ = std::vector<float>(256, 1);
  std::vector<float> output_ = std::vector<float>(256, 7);
};

TEST_F(Running, RefusesMismatchedMaps) {
  ExpectRefused(Filter(2), In({4, 4, 3}), Out({4, 4, 2}),
                "input is W=4 H=4 C=3 N=1; expected 2 channels");
  ExpectRefused(Filter(2), In({4, 4, 2}), Out({4, 3, 2}), "output has shape 2x4x3; expected 2x4x4");
  ExpectRefused(Filter(2), In({4, 4, 2}), Out({4, 4, 2}, kNchw), "output has layout NCHW");
  ExpectRefused(Filter(2), {input_.data(), {2, 2, 2, 2, 2}, kNhwc}, Out({2, 2, 2, 2}),
                "at most 4 axes");
  ExpectRefused(ByteMix(), In({4, 4, 2}), Out({4, 4, 2}), "input has type f32; expected s8");
  ExpectRefused(Mix(2, 3, Residual::kInput), In({4, 4, 2}), Out({4, 4, 3}),
                "as the residual it must match");
  ExpectRefused(Mix(2, 2, Residual::kArgument), In({4, 4, 2}), Out({4, 4, 2}),
                "residual is missing");
  ExpectRefused(Filter(2), {nullptr, {2, 4, 4}, kNhwc}, Out({4, 4, 2}), "null pointer");
  EXPECT_ERROR(Pack(Mix(2, 2))->Run(In({4, 4, 2}), In({4, 4, 2}), Out({4, 4, 2})),
               "residual is given");
  EXPECT_ERROR(
      Pack(Mix(2, 2, Residual::kArgument))->Run(In({4, 4, 2}), In({4, 3, 2}), Out({4, 4, 2})),
      "residual has shape");
  EXPECT_ERROR(Pack(Filter(2))->Run(In({4, 4, 2}), View<const float>(Out({4, 4, 2}))),
               "output is read-only");
}

TEST_F(Running, RefusesAKernelLargerThanThePaddedInput) {
  for (const int64_t stride : {1, 2}) {
    for (const SizeRounding rounding : {SizeRounding::kFloor, SizeRounding::kCeil}) {
      ExpectRefused(Filter(1, 3, {.stride = stride, .rounding = rounding}), In({2, 2}), Out({1, 1}),
                    "input is 2x2 with its pads; expected at least 3x3");
    }
  }
}

TEST_F(Running, RefusesSizesThatOverflow) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  ExpectRefused(Filter(2), In({kHuge, kHuge, 2}), Out({kHuge, kHuge, 2}), "input");
  EXPECT_ERROR(OutputShape(Filter(1), {INT64_MAX, 1}), "expected a width and height of at most");
  EXPECT_ERROR(OutputShape(Mix(1, 64), {1 << 30, 1 << 30}), "output");
  EXPECT_ERROR(OutputShape(Filter(1), {-1, 4}), "input");
}

TEST_F(Running, RefusesOverlap) {
  const View<float> shifted(output_.data() + 2, {2, 4, 4}, kNhwc);
  EXPECT_ERROR(Pack(Mix(2, 2))->Run(Out({4, 4, 2}), Out({4, 4, 2})), "output overlaps input");
  EXPECT_ERROR(Pack(Filter(2))->Run(shifted, Out({4, 4, 2})), "output overlaps input");
  EXPECT_ERROR(Pack(Mix(2, 2, Residual::kArgument))->Run(In({4, 4, 2}), shifted, Out({4, 4, 2})),
               "output overlaps residual");
  EXPECT_ERROR(Pool({.window = 1}, shifted, Out({4, 4, 2})), "output overlaps input");
  EXPECT_ERROR(Softmax(shifted, Out({4, 4, 2})), "output overlaps input");
}

TEST_F(Running, RefusesBadPoolingAndSoftmax) {
  EXPECT_ERROR(Pool({.window = 2, .stride = 0}, In({4, 4}), Out({2, 2})), "stride 0");
  EXPECT_ERROR(Pool({.window = 5}, In({4, 4}), Out({1, 1})), "expected at least 5x5");
  EXPECT_ERROR(Pool({.window = 2, .pads = Pads::All(2)}, In({4, 4}), Out({7, 7})),
               "pooling.pads reach 2x2");
  EXPECT_ERROR(Pool({}, In({0, 4}), Out({1, 1})), "at least one pixel");
  EXPECT_ERROR(OutputShape(Pooling{}, {4096, 4096}), "expected at most 8388608 pixels");
  EXPECT_ERROR(Softmax(In({1, 1, 4}), Out({1, 1, 4}), 0), "scale is 0");
  EXPECT_ERROR(Softmax(Ones<int32_t>({4}), Out({1, 1, 4})), "input has type s32");
}

TEST_F(Running, AnEmptyBatchWritesNothing) {
  EXPECT_OK(Pack(Filter(2))->Run(In({4, 4, 2, 0}), Out({4, 4, 2, 0})));
}

TEST(Memory, ScratchIsUnderAMegabyteAThreadAtAnySize) {
  const ScopedExecutor executor(MakeThreadPool(1));
  for (const int64_t channels : {1, 3, 32, 160, 1024}) {
    const Sliding dilated{.stride = 2, .dilation = 2, .pads = Pads::Same()};
    for (const auto& spec :
         {Describe(Filter(channels, 7)), Describe(ByteMix(channels, 64)),
          Describe(Separable{Filter(channels, 3, dilated), Mix(channels, 1024)}),
          Describe(Conv2d{.weights = {Ones({channels, 3, 3, 32})}, .sliding = dilated}),
          Describe(InvertedResidual{Mix(channels, 960), Filter(960, 5),
                                    Mix(960, channels, Residual::kInput)})}) {
      ASSERT_OK(spec);
      ASSERT_OK_AND_ASSIGN(const conv::Chain chain, conv::Chain::Pack(*spec));
      for (const Layout layout : {Layout::kNhwc, Layout::kNchw}) {
        for (const int64_t side : {14, 300, 20'000}) {
          // Planning touches no element.
          const auto view = [&](const FeatureShape& size) {
            const DataType type = spec->signature.type;
            return AnyView(static_cast<const void*>(&side), type,
                           Geometry::Dense(size.In(layout), SizeOf(type), layout));
          };
          const AnyView input = view({side, side, channels});
          const AnyView output = view(spec->signature.OutputShape({side, side, channels}).value());
          ASSERT_OK_AND_ASSIGN(const SlidingPlan plan,
                               spec->signature.Plan({input.type(), input.geometry()}, nullptr,
                                                    {output.type(), output.geometry()}));
          const AnyView* residual = spec->signature.residual == Residual::kInput ? &input : nullptr;
          EXPECT_LE(conv::Job(chain, spec->signature.sliding, plan, input, residual, output)
                        .scratch_bytes(),
                    1'000'000)
              << input.geometry();
        }
      }
    }
  }
}

TEST(Memory, ASecondRunAllocatesNothing) {
  const ScopedExecutor executor(MakeThreadPool(2));
  ASSERT_OK_AND_ASSIGN(const auto block,
                       Pack(InvertedResidual{Mix(32, 256), Filter(256), Mix(256, 32)}));
  std::vector<float> input(32 * 40 * 40, 1);
  std::vector<float> output(input.size());
  const auto frame = [&] {
    bool ok = true;
    for (const int64_t side : {7, 40}) {
      const View<float> map(output.data(), {32, side, side}, kNhwc);
      ok = ok && block.Run(View<float>(input.data(), map.shape(), kNhwc), map).ok() &&
           Softmax(map, map).ok() && Pool({}, map, View<float>(input.data(), {32}, kNhwc)).ok();
    }
    return ok;
  };
  ASSERT_TRUE(frame());
  const std::byte* const scratch = Scratch::Borrow(1)->data();
  const int64_t before = allocations;
  ASSERT_TRUE(frame());
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(Scratch::Borrow(1)->data(), scratch);
}

TEST(Threads, SeveralMayRunOneLayerAtOnce) {
  ASSERT_OK_AND_ASSIGN(const auto block, Pack(Separable{Filter(16, 3, {}), Mix(16, 16)}));
  std::vector<std::jthread> threads;
  for (const float value : {1.0f, 2.0f, 3.0f}) {
    threads.emplace_back([&block, value] {
      std::vector<float> input(16 * 62 * 62, value);
      std::vector<float> output(16 * 60 * 60);
      for (int run = 0; run < 20; ++run) {
        ASSERT_OK(block.Run(View<float>(input.data(), {16, 62, 62}, kNhwc),
                            View<float>(output.data(), {16, 60, 60}, kNhwc)));
        ASSERT_EQ(std::ranges::count(output, 144 * value), std::ssize(output));
      }
    });
  }
}

}  // namespace
}  // namespace weft
