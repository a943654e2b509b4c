#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "tests/status_matchers.h"

import weft.iterate;
import weft.reference.compare;
import weft.tensor;

namespace weft {
namespace {

using ::testing::ElementsAre;

struct Rgb {
  uint8_t r, g, b;
  friend bool operator==(const Rgb&, const Rgb&) = default;
};

// A view with random strides, in a heap block that ends where the view does.
template <class T>
class Scattered {
 public:
  Scattered(const Shape& shape, Layout layout, std::mt19937& random) {
    std::array<int, kMaxRank> order = {0, 1, 2, 3, 4, 5};
    if (random() % 2 == 0) std::shuffle(order.begin(), order.begin() + shape.rank(), random);
    Geometry geometry{shape, {}, layout};
    int64_t stride = int64_t{sizeof(T)} * (random() % 8 == 0 ? 2 : 1);
    for (const int axis : order) {
      geometry.strides[axis] = random() % 6 == 0 ? -stride : stride;
      stride *= std::max<int64_t>(shape[axis], 1) + (random() % 4 == 0 ? 1 : 0);
    }
    const ByteRange span = geometry.Span(sizeof(T));
    memory.resize(span.size() / sizeof(T));
    for (T& value : memory) value = static_cast<T>(random() % 101);
    view = StridedView<T>::Wrap(memory, geometry, -span.begin / int64_t{sizeof(T)}).value();
  }

  // What `memory` should hold once each element is `value(at)`.
  template <class Value>
  std::vector<T> Expected(Value value) const {
    std::vector<T> expected = memory;
    for (const Coordinates at : Window::Of(view.shape())) {
      expected[view.Pointer(at) - memory.data()] = static_cast<T>(value(at));
    }
    return expected;
  }

  std::vector<T> memory;
  StridedView<T> view;
};

Shape RandomShape(std::mt19937& random) {
  constexpr int64_t kExtents[] = {1, 1, 2, 3, 3, 4, 5, 8, 16, 17, 33, 67, 130, 700};
  while (true) {
    Shape shape;
    for (int axis = static_cast<int>(random() % kMaxRank); axis >= 0; --axis) {
      shape.Set(axis, kExtents[random() % std::size(kExtents)]);
    }
    if (shape.element_count() <= 12000) return shape;
  }
}

Layout RandomLayout(std::mt19937& random) { return static_cast<Layout>(random() % 2); }

template <class From, class To>
void CheckRandomCopies() {
  std::mt19937 random(sizeof(From));
  for (const Isa isa : SupportedIsas()) {
    const ScopedIsa scope(isa);
    for (int round = 0; round < 300; ++round) {
      const Layout to_layout = RandomLayout(random);
      const Layout from_layout = RandomLayout(random);
      const Shape shape = RandomShape(random);
      Scattered<To> to(shape, to_layout, random);
      const Scattered<From> from(Relaid(shape, to_layout, from_layout), from_layout, random);
      const std::vector<To> expected = to.Expected(
          [&](const Coordinates& at) { return from.view[Relaid(at, to_layout, from_layout)]; });
      ASSERT_OK(round % 2 == 0 ? Copy(from.view, to.view) : Copy(AnyView(from.view), to.view));
      ASSERT_TRUE(to.memory == expected)
          << isa << ": " << from.view.geometry() << " to " << to.view.geometry();
    }
  }
}

TEST(Copy, WritesEachElementAndNothingElseForAnyStrides) {
  CheckRandomCopies<uint8_t, uint8_t>();
  CheckRandomCopies<int16_t, int16_t>();
  CheckRandomCopies<float, float>();
  CheckRandomCopies<double, double>();
  CheckRandomCopies<uint8_t, float>();
}

template <class T>
void CheckLayoutRoundTrip(const FeatureShape& size) {
  ASSERT_OK_AND_ASSIGN(auto planar, Tensor<T>::Create(size.In(kNchw)));
  ASSERT_OK_AND_ASSIGN(auto back, Tensor<T>::Create(size.In(kNchw)));
  ASSERT_OK_AND_ASSIGN(auto interleaved, Tensor<T>::Create(size.In(kNhwc), kNhwc));
  std::generate_n(planar.data(), planar.shape().element_count(), std::minstd_rand());
  ASSERT_OK(Copy(planar, interleaved));
  EXPECT_OK(Compare(interleaved, planar)) << size;
  ASSERT_OK(Copy(interleaved, back));
  EXPECT_OK(Compare(back, planar)) << size;
}

TEST(Copy, ChangesLayoutForEveryChannelCountOnAllThreads) {
  for (const int threads : {1, 3}) {
    const ScopedExecutor scope(MakeThreadPool(threads));
    for (const int64_t channels : {1, 2, 3, 4, 5, 16, 37}) {
      CheckLayoutRoundTrip<uint32_t>({211, 2600 / channels, channels});
      CheckLayoutRoundTrip<uint16_t>({7, 9, channels});
      CheckLayoutRoundTrip<uint8_t>({64, 64, channels});
    }
  }
}

TEST(Copy, SkipsPadding) {
  ASSERT_OK_AND_ASSIGN(TensorInfo info, TensorInfo::Create({3, 2}, DataType::kF32));
  ASSERT_OK(info.ExtendPadding({.right = 1}));
  ASSERT_OK_AND_ASSIGN(auto padded, Tensor<float>::FromInfo(info));
  float dense[] = {1, 2, 3, 4, 5, 6};
  ASSERT_OK(Copy(View<float>(dense, {3, 2}), padded));
  EXPECT_EQ(info.OffsetOf({0, 1}), 16);
  EXPECT_THAT(std::vector(padded.data(), padded.data() + 8), ElementsAre(1, 2, 3, 0, 4, 5, 6, 0));
  float out[6] = {};
  ASSERT_OK(Copy(padded, View<float>(out, {3, 2})));
  EXPECT_THAT(out, ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST(Copy, RoundsAndSaturates) {
  const float values[] = {-3, 0.5f, 1.5f, 2.5f, 254.6f, 1e20f, std::nanf("")};
  std::vector<float> from;
  for (int repeat = 0; repeat < 20; ++repeat) from.insert(from.end(), values, values + 7);
  for (const Isa isa : SupportedIsas()) {
    const ScopedIsa scope(isa);
    std::vector<uint8_t> to(from.size(), 9);
    ASSERT_OK(Copy(View<float>(from.data(), {from.size()}), View<uint8_t>(to.data(), {to.size()})));
    for (auto run = to.begin(); run != to.end(); run += 7) {
      EXPECT_THAT(std::vector(run, run + 7), ElementsAre(0, 0, 2, 2, 255, 255, 0));
    }
  }
}

TEST(Copy, ConvertsBetweenAllRunTimeTypes) {
  uint8_t values[] = {0, 1, 100, 127};
  const View<uint8_t> original(values, {4});
  const auto tensor = [](int type) {
    return AnyTensor::Create(TensorInfo::Create({4}, static_cast<DataType>(type)).value()).value();
  };
  for (int from = 1; from <= static_cast<int>(DataType::kQAsymm16); ++from) {
    for (int to = 1; to <= static_cast<int>(DataType::kQAsymm16); ++to) {
      AnyTensor first = tensor(from);
      AnyTensor second = tensor(to);
      uint8_t back[4] = {};
      ASSERT_OK(Copy(original, first));
      ASSERT_OK(Copy(first, second));
      ASSERT_OK(Copy(second, View<uint8_t>(back, {4})));
      EXPECT_THAT(back, ElementsAre(0, 1, 100, 127)) << first.info() << " to " << second.info();
    }
  }
}

TEST(Copy, TakesPixelsOfAnySizeAtAnyPitch) {
  uint8_t bytes[] = {1, 2, 3, 4, 5, 6, 0, 0, 7, 8, 9, 10, 11, 12};
  const View<Rgb> image = ImageView(reinterpret_cast<Rgb*>(bytes), {.width = 2, .height = 2}, 8);
  Rgb out[4];
  ASSERT_OK(Copy(*Flip(*Flip(image, 1), 0), View<Rgb>(out, {2, 2})));
  EXPECT_THAT(out, ElementsAre(Rgb{10, 11, 12}, Rgb{7, 8, 9}, Rgb{4, 5, 6}, Rgb{1, 2, 3}));
}

TEST(Copy, GivesTheOutOfPlaceResultWhenArgumentsOverlap) {
  int values[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  const View<int> square(values, {3, 3});
  ASSERT_OK(Copy(square, square));
  ASSERT_OK(Copy(*Permute(square, {1, 0}), square));
  EXPECT_THAT(values, ElementsAre(1, 4, 7, 2, 5, 8, 3, 6, 9));
  ASSERT_OK(Copy(View<int>(values, {8}), View<int>(values + 1, {8})));
  EXPECT_THAT(values, ElementsAre(1, 1, 4, 7, 2, 5, 8, 3, 6));
  ASSERT_OK(Copy(*CropRect(square, {0, 0, 2, 2}), *CropRect(square, {1, 1, 2, 2})));
  EXPECT_THAT(values, ElementsAre(1, 1, 4, 7, 1, 1, 8, 7, 2));
}

TEST(Copy, RefusesBadArgumentsAndWritesNothing) {
  int from[6] = {1, 2, 3, 4, 5, 6};
  int to[6] = {};
  const View<int> source(from, {3, 2});
  const View<int> destination(to, {3, 2});
  EXPECT_ERROR(Copy(source, View<int>(to, {2, 3})), "source has shape 3x2 in NCHW; expected 2x3");
  EXPECT_ERROR(Copy(View<int>(from, {3, 1}), destination), "source has shape 3x1");
  EXPECT_ERROR(Copy(source, View<int>(to, {3, 2}, kNhwc)), "destination has shape 3x2 in NHWC");
  EXPECT_ERROR(Copy(source, *Broadcast(View<int>(to, {3}), {3, 2})), "do not overlap");
  EXPECT_ERROR(Copy(View<int>(nullptr, {3, 2}), destination), "null pointer");
  EXPECT_ERROR(Copy(View<int>(from, {-3, -2}), View<int>(to, {-3, -2})), "negative");
  const Shape huge{int64_t{1} << 32, int64_t{1} << 32};
  EXPECT_ERROR(Copy(View<int>(from, huge), View<int>(to, huge)), "overflows");
  EXPECT_ERROR(Copy(source, AnyView(View<const int>(destination))), "read-only");
  EXPECT_THAT(to, ::testing::Each(0));
  EXPECT_OK(Copy(View<int>(nullptr, {0, 15}), View<int>(nullptr, {0, 15})));
}

TEST(Transform, BroadcastsInputsOfAnyStridesAndLayouts) {
  std::mt19937 random(1);
  for (int round = 0; round < 600; ++round) {
    const Shape shape = RandomShape(random);
    Shape thin = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (random() % 2 == 0) thin.Set(axis, 1);
    }
    const Layout other = RandomLayout(random);
    Scattered<int32_t> out(shape, kNchw, random);
    const Scattered<uint8_t> a(Relaid(shape, kNchw, other), other, random);
    const Scattered<int16_t> b(thin, kNchw, random);
    const StridedView<int16_t> wide_b = *Broadcast(b.view, shape);
    const auto function = [](int32_t old, uint8_t x, int16_t y) { return old + 200 * x - 7 * y; };
    const std::vector<int32_t> expected = out.Expected([&](const Coordinates& at) {
      return function(out.view[at], a.view[Relaid(at, kNchw, other)], wide_b[at]);
    });
    ASSERT_OK(Transform(out.view, function, out.view, a.view, b.view));
    ASSERT_TRUE(out.memory == expected)
        << out.view.geometry() << " from " << a.view.geometry() << " and " << b.view.geometry();
  }
}

TEST(Transform, ReadsAnOverlappingInputBeforeWriting) {
  std::vector<int> values(100'000, 3);
  const View<int> all(values.data(), {values.size()});
  const auto subtract = [](int a, int b) { return a - b; };
  ASSERT_OK(Transform(all, subtract, all, View<int>(values.data(), {1})));
  EXPECT_EQ(std::ranges::count(values, 0), values.size());
  EXPECT_ERROR(Transform(all, subtract, all, View<int>(values.data(), {2})),
               "input 1 has shape 2 in NCHW; expected 100000 or 1s");
}

TEST(Transform, TakesAccessorsWithNoMemoryOnEitherSide) {
  std::mt19937 random(6);
  for (int round = 0; round < 200; ++round) {
    const Shape shape = RandomShape(random);
    Shape thin = Relaid(shape, kNchw, kNhwc);
    thin.Set(round % 3, 1);
    Scattered<int32_t> out(shape, kNchw, random);
    const Scattered<int32_t> in(thin, kNhwc, random);
    const StridedView<int32_t> wide = *Broadcast(*InLayout(in.view, kNchw), shape);
    const std::vector<int32_t> expected =
        out.Expected([&](const Coordinates& at) { return wide[at] - out.view[at]; });
    const AnyAccessor erased(out.view);
    ASSERT_OK(Transform(erased, std::minus<>(), AnyAccessor(in.view), erased));
    ASSERT_TRUE(out.memory == expected) << out.view.geometry() << " from " << in.view.geometry();
  }
  std::vector<int> values(50'000);
  std::iota(values.begin(), values.end(), 0);
  const View<int> all(values.data(), {values.size()});
  ASSERT_OK(Copy(AnyAccessor(*Flip(all, 0)), all));
  EXPECT_TRUE(std::ranges::is_sorted(values, std::greater<>()));
}

TEST(Quantize, TakesOneScaleOrOneForEachChannel) {
  const float planar[] = {1, -1, 1, 100};
  const View<const float> real(planar, {2, 1, 2});
  int8_t stored[4];
  const View<int8_t> interleaved(stored, {2, 2, 1}, kNhwc);
  ASSERT_OK(Quantize(real, Quantization(0.4f, 1), interleaved));
  EXPECT_THAT(stored, ElementsAre(4, 4, -2, 127));
  const auto per_channel = Quantization::PerChannel({0.5f, 1}, {0, -10});
  ASSERT_OK(Quantize(real, per_channel, interleaved));
  EXPECT_THAT(stored, ElementsAre(2, -9, -2, 90));
  float back[4];
  ASSERT_OK(Dequantize(interleaved, per_channel, View<float>(back, {2, 1, 2})));
  EXPECT_THAT(back, ElementsAre(1, -1, 1, 100));
  EXPECT_ERROR(Quantize(real, per_channel, interleaved, 2), "each of 1 channels");
  EXPECT_ERROR(Quantize(real, per_channel, interleaved, 6), "axis is 6");
  EXPECT_ERROR(Quantize(View<const float>(planar, {1}), per_channel, interleaved), "source has");
}

TEST(Fill, WritesEachElementAndNothingElse) {
  std::mt19937 random(2);
  for (int round = 0; round < 200; ++round) {
    Scattered<uint16_t> out(RandomShape(random), kNchw, random);
    const std::vector<uint16_t> expected = out.Expected([](const Coordinates&) { return 999; });
    ASSERT_OK(Fill(out.view, 999));
    ASSERT_TRUE(out.memory == expected) << out.view.geometry();
  }
}

TEST(Reduce, AgreesWithAPlainLoop) {
  std::mt19937 random(3);
  for (int round = 0; round < 200; ++round) {
    const Scattered<float> in(RandomShape(random), kNchw, random);
    std::vector<float> values;
    for (const Coordinates at : Window::Of(in.view.shape())) values.push_back(in.view[at]);
    ASSERT_EQ(Reduce(in.view, Sum{}), std::accumulate(values.begin(), values.end(), 0.0));
    ASSERT_EQ(Reduce(in.view, Minimum{}), std::ranges::min(values));
    ASSERT_EQ(Reduce(in.view, Maximum{}), std::ranges::max(values));
  }
}

TEST(Reduce, HandlesTheExtremes) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  uint8_t white = 255;
  EXPECT_EQ(Reduce(*Broadcast(View<uint8_t>(&white, {1}), {5000, 5000}), Sum{}), 6'375'000'000u);
  float values[] = {std::nanf(""), -2, -5, std::nanf("")};
  EXPECT_EQ(Reduce(View<float>(values, {4}), Maximum{}), -2);
  EXPECT_EQ(Reduce(View<float>(values, {4}), Minimum{}), -5);
  EXPECT_EQ(Reduce(View<float>(values, {0, 3}), Maximum{}), -kInfinity);
  EXPECT_EQ(Reduce(View<float>(), Sum{}), 0);
  Float16 halves[] = {Float16(1.5f), Float16(-4.0f)};
  EXPECT_EQ(Reduce(View<Float16>(halves, {2}), Minimum{}), -4);
  int8_t bits[] = {1, 4, 16};
  EXPECT_EQ(Reduce(View<int8_t>(bits, {3}), 0, [](int a, int b) { return a | b; }), 21);
}

TEST(Reduce, GivesTheSameFloatForAnyThreadCountAndInstructionSet) {
  std::mt19937 random(4);
  std::vector<float> values(1001 * 777);
  for (float& value : values) value = std::normal_distribution<float>(0, 1000)(random);
  const View<float> view(values.data(), {1001, 777});
  const float first = Reduce(view, 0.0f, std::plus<>());
  EXPECT_NEAR(first, std::accumulate(values.begin(), values.end(), 0.0), 50);
  for (const int threads : {1, 2, 3, 7}) {
    for (const Isa isa : SupportedIsas()) {
      const ScopedExecutor executor(MakeThreadPool(threads));
      const ScopedIsa scope(isa);
      EXPECT_EQ(Reduce(view, 0.0f, std::plus<>()), first);
    }
  }
}

TEST(Equal, FindsASingleDifferenceAnywhere) {
  std::mt19937 random(5);
  for (int round = 0; round < 200; ++round) {
    const Shape shape = RandomShape(random);
    const Scattered<float> a(shape, kNchw, random);
    const Scattered<float> b(Relaid(shape, kNchw, kNhwc), kNhwc, random);
    ASSERT_OK(Copy(a.view, b.view));
    ASSERT_TRUE(Equal(a.view, b.view));
    a.view[shape.CoordinatesOf(static_cast<int64_t>(random()) % shape.element_count())] += 1;
    ASSERT_FALSE(Equal(a.view, b.view));
  }
  int same[] = {1, 1, 2};
  EXPECT_FALSE(Equal(View<int>(same, {2}), View<int>(same, {1})));
  EXPECT_FALSE(Equal(View<int>(same, {2}), View<int>(same + 1, {2})));
  float odd[] = {0.0f, -0.0f, std::nanf("")};
  EXPECT_TRUE(Equal(View<float>(odd, {1}), View<float>(odd + 1, {1})));
  EXPECT_FALSE(Equal(View<float>(odd, {3}), View<float>(odd, {3})));
}

}  // namespace
}  // namespace weft
