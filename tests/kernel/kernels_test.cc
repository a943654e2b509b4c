// Each feature of a single kernel: against known values, and on every back end against the scalar
// form.

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <span>
#include <tuple>
#include <vector>

#include "tests/status_matchers.h"

import weft.border.valid_region;
import weft.iterate.isa;
import weft.tests.kernel.everywhere;

namespace weft {
namespace {

constexpr auto kSharpen = Stencil<1>([](auto in) {
  auto at = [&](int dx, int dy) { return Widen<int16_t>(in(dx, dy)); };
  return Saturate<uint8_t>(at(0, 0) * 5 - at(-1, 0) - at(1, 0) - at(0, -1) - at(0, 1));
});
constexpr auto kRowSum = Stencil<1, 0>([](auto in) { return in(-1, 0) + in(0, 0) + in(1, 0); });
constexpr auto kAddOne = Elementwise([](auto v) { return v + 1; });

// The sum of weights[i + j * width] * in(i - left, j - top).
constexpr auto kCorrelate = Stencil<20>([](auto in, auto weights, auto width, auto left, auto top) {
  return Fold(weights.size() / width, 0, [&](auto j, auto outer) {
    return Fold(width, outer, [&](auto i, auto sum) {
      return sum + Widen<int32_t>(in(i - left, j - top)) * weights[i + j * width];
    });
  });
});

TEST(Stencil, AgreesEverywhere) {
  EXPECT_THAT(kSharpen, Verifies<uint8_t>(Everywhere({1, 2, 3, 4, 7})));
  constexpr auto kLopsided =
      Stencil<4, 3>([](auto in) { return in(-4, 0) * 0.5f + in(-1, 3) - in(0, 2); });
  EXPECT_THAT(kLopsided, Verifies<float>(Everywhere()));
}

TEST(Tuning, ChangesNoResult) {
  static constexpr auto kUneven = Stencil<3, 2>([](auto in) {
    return std::tuple{in(-3, 0) * 3 + in(2, -2) - in(1, 1), in(0, 2) + in(-2, 1)};
  });
  EXPECT_THAT(kUneven.WithRows<3>(), Verifies<uint8_t>(Everywhere({1, 3})));
  EXPECT_THAT(kUneven.WithRowsInLanes<4>(), Verifies<float>(Everywhere({1, 3})));
  const auto halved = []<class T>(const Image<T>& in) {
    return kUneven.WithColumnPairs()(in.Strided(2, 1));
  };
  EXPECT_THAT([=](const Image<uint8_t>& in) { return halved(in); },
              Verifies<uint8_t>(Everywhere({1, 2})));
  EXPECT_THAT([=](const Image<float>& in) { return halved(in); }, Verifies<float>(Everywhere({1})));
}

// Outputs this large go around the caches, in pieces that depend on where their rows lie.
TEST(Run, WritesLargeOutputsAtAnyAlignment) {
  constexpr int64_t kWidth = 4160;
  constexpr int64_t kHeight = 2203;
  auto in = *Tensor<uint8_t>::Create({kWidth, kHeight});
  for (int64_t index = 0; index < kWidth * kHeight; ++index) in.data()[index] = index * index >> 9;
  auto room = *Tensor<uint8_t>::Create({kWidth, kHeight});
  const auto wrong = [&](const auto& kernel, const Rect& rect, auto expected) {
    std::fill_n(room.data(), kWidth * kHeight, 77);
    EXPECT_OK(weft::Run(kernel, *CropRect(in, rect, Surroundings::kParent), *CropRect(room, rect)));
    int64_t count = 0;
    for (int64_t y = 0; y < kHeight; ++y) {
      for (int64_t x = 0; x < kWidth; ++x) {
        const bool inside =
            x >= rect.x && x < rect.x + rect.width && y >= rect.y && y < rect.y + rect.height;
        count += room(x, y) != static_cast<uint8_t>(inside ? expected(x, y) : 77);
      }
    }
    return count;
  };
  constexpr auto kCross = Stencil<1>([](auto v) { return v(-1, -1) + v(1, 1); });
  for (const Isa isa : SupportedIsas()) {
    const ScopedIsa scope(isa);
    for (const Rect rect : {Rect{1, 1, 4100, 2201}, {64, 1, 4032, 2200}}) {
      EXPECT_EQ(wrong(kAddOne, rect, [&](int64_t x, int64_t y) { return in(x, y) + 1; }), 0);
      EXPECT_EQ(wrong(kCross, rect,
                      [&](int64_t x, int64_t y) { return in(x - 1, y - 1) + in(x + 1, y + 1); }),
                0);
    }
  }
}

TEST(Stencil, TakesEveryBorder) {
  const uint8_t pixels[] = {1, 2, 3, 4};
  const View<const uint8_t> row(pixels, {4, 1});
  EXPECT_OK(AllGive(RunEverywhere(kRowSum, Border::Wrap(), row), {7, 6, 9, 8}));
  EXPECT_OK(AllGive(RunEverywhere(kRowSum, Border::Constant(10), row), {13, 6, 9, 17}));
  EXPECT_OK(AllGive(RunEverywhere(kRowSum, Border::Replicate(), row), {4, 6, 9, 11}));
  EXPECT_OK(AllGive(RunEverywhere(kRowSum, Border::Reflect(), row), {4, 6, 9, 11}));
  EXPECT_OK(AllGive(RunEverywhere(kRowSum, Border::Reflect101(), row), {5, 6, 9, 10}));
  EXPECT_OK(AllGive(RunEverywhere(kRowSum, Border::Undefined(), row), {99, 6, 9, 99}));
}

TEST(Stencil, ReadsTheParentOnlyWhenAsked) {
  const std::vector<uint8_t> ones(12, 1);
  const View<const uint8_t> parent(ones.data(), {4, 3});
  const Rect right{.x = 1, .width = 3, .height = 3};
  EXPECT_OK(AllGive(RunEverywhere(kRowSum, Border::Constant(), *CropRect(parent, right)),
                    {2, 3, 2, 2, 3, 2, 2, 3, 2}));
  EXPECT_OK(AllGive(
      RunEverywhere(kRowSum, Border::Constant(), *CropRect(parent, right, Surroundings::kParent)),
      {3, 3, 2, 3, 3, 2, 3, 3, 2}));
}

TEST(Stencil, TheReferenceComputesOnlyWhatACropNeedsOfItsParent) {
  static int calls;
  static constexpr auto kCounted = Elementwise([](auto v) {
    ++calls;
    return v + 1;
  });
  const auto parent = *Tensor<uint8_t>::Create({500, 500});
  auto out = *Tensor<uint8_t>::Create({4, 2});
  const auto run = [&] {
    calls = 0;
    return RunReference([](auto in) { return kRowSum(kCounted(in)); },
                        *CropRect(parent, {100, 0, 4, 2}, Surroundings::kParent), out);
  };
  ASSERT_OK(run());  // The first run also traces the kernel.
  ASSERT_OK(run());
  EXPECT_EQ(calls, 6 * 2);
  for (const uint8_t sum : ElementsOf(out)) EXPECT_EQ(sum, 3);
}

TEST(Stencil, AnUndefinedBorderShrinksTheValidRegion) {
  auto a = *Tensor<uint8_t>::Create({16, 16});
  auto b = *Tensor<uint8_t>::Create({16, 16});
  ASSERT_OK(weft::Run(kSharpen, a, b, Border::Undefined()));
  EXPECT_EQ(b.info().valid_region(), (Region{{1, 1}, {14, 14}}));
  ASSERT_OK(weft::Run(kSharpen, b, a, Border::Undefined()));
  EXPECT_EQ(a.info().valid_region(), (Region{{2, 2}, {12, 12}}));
  ASSERT_OK(weft::Run(kSharpen, b.view(), a));
  EXPECT_EQ(a.info().valid_region(), (Region{{}, {16, 16}}));
}

TEST(Stencil, OutputsThatReadInvalidPixelsAreNotValid) {
  auto in = *Tensor<uint8_t>::Create({16, 16});
  auto out = *Tensor<uint8_t>::Create({16, 16});
  ASSERT_OK(in.SetValidRegion({{0, 3}, {12, 13}}));
  const auto twice = [](auto image) { return kSharpen(kSharpen(image)); };
  for (const Border& border : VerifyOptions().borders) {
    ASSERT_OK(weft::Run(twice, in, out, border));
    EXPECT_EQ(out.info().valid_region(), ValidRegionAfterFilter(in.info(), Padding::All(2), border))
        << border;
  }
  auto half = *Tensor<uint8_t>::Create({8, 8});
  ASSERT_OK(weft::Run([](auto image) { return kSharpen(image.Strided(2, 2)); }, in, half));
  EXPECT_EQ(half.info().valid_region(), (Region{{0, 2}, {6, 6}}));
  ASSERT_OK(weft::Run(Kernel<Samples{}>([](auto image) { return image(1, 1); }), in, out));
  EXPECT_TRUE(out.info().valid_region().shape.empty());
}

TEST(Stencil, TakesEmptyPaddedImages) {
  for (const Shape& shape : {Shape(0, 15), Shape(15, 0)}) {
    const View<const uint8_t> empty(nullptr, Geometry{shape, {1, 16}});
    EXPECT_OK(AllGive(RunEverywhere(kSharpen, Border::Replicate(), empty), {}));
  }
}

TEST(Elementwise, TakesSeveralInputsOutputsAndParameters) {
  constexpr auto kMix = Elementwise([](auto a, auto b, auto gain, auto shift) {
    return std::tuple{Widen<float>(a) * gain, Saturate<int8_t>(b >> shift), Saturate<Float16>(a)};
  });
  const auto mix = [&](auto a, auto b) { return kMix(a, b, 0.25, int16_t{3}); };
  EXPECT_THAT(mix, (Verifies<uint8_t, int16_t>(Everywhere())));

  uint8_t a[] = {4, 8};
  int16_t b[] = {-64, 32000};
  float scaled[2];
  int8_t shifted[2];
  Float16 halves[2];
  ASSERT_OK(weft::Run(
      kMix, Inputs(ImageView(a, {2, 1}), ImageView(b, {2, 1}), 0.5f, int16_t{4}),
      Outputs(ImageView(scaled, {2, 1}), ImageView(shifted, {2, 1}), ImageView(halves, {2, 1}))));
  EXPECT_THAT(scaled, testing::ElementsAre(2, 4));
  EXPECT_THAT(shifted, testing::ElementsAre(-4, 127));
  EXPECT_THAT(halves, testing::ElementsAre(4.0f, 8.0f));
}

TEST(Elementwise, TakesMoreImagesThanAGpuMustBind) {
  constexpr auto kSums = Elementwise([](auto a, auto b, auto c, auto d, auto e) {
    return std::tuple{a + b - c, d ^ e, a, e - a};
  });
  EXPECT_THAT(kSums, (Verifies<uint8_t, uint8_t, uint8_t, uint8_t, uint8_t>(Everywhere({1}))));
}

TEST(Elementwise, RunsInPlace) {
  for (const int64_t width : {1, 9, 1001}) {
    std::vector<uint8_t> pixels(width * 3, 1);
    const auto image = ImageView(pixels.data(), {width, 3});
    ASSERT_OK(weft::Run(kAddOne, image, image));
    EXPECT_THAT(pixels, testing::Each(2));
  }
}

TEST(Channels, CanBeReadAndWrittenTogether) {
  constexpr auto kTurn = Kernel<Taps{1, 0, 3}>([](auto in) {
    return std::array{in(0, 0)[2], in(-1, 0)[0], in(1, 0)[1], in(0, 0)[0] + in(0, 0)[1]};
  });
  const uint8_t pixels[] = {1, 2, 3, 4, 5, 6};
  EXPECT_OK(
      AllGive(RunEverywhere(kTurn, {}, ImageView(pixels, {2, 1, 3})), {3, 1, 5, 3, 6, 1, 5, 9}));
  EXPECT_THAT(kTurn, Verifies<uint8_t>(Everywhere({3})));

  constexpr auto kSpread =
      Kernel<Point{.channels = 2}>([](auto v) { return std::array{v[1], v[0], v[0] * v[1]}; });
  EXPECT_THAT(kSpread, Verifies<float>(Everywhere({2})));
}

TEST(Position, GivesEveryCoordinate) {
  constexpr auto kWhere = Kernel<Position{}, Point{}>([](auto at, auto) {
    return at.x + 10 * at.y + 100 * at.channel + 1000 * at.batch + 10000 * at.width +
           100000 * at.height;
  });
  const uint8_t pixels[8] = {};
  EXPECT_OK(AllGive(RunEverywhere(kWhere, {}, ImageView(pixels, {2, 1, 2, 2})),
                    {120000, 120100, 120001, 120101, 121000, 121100, 121001, 121101}));
  EXPECT_THAT(kWhere, Verifies<uint8_t>(Everywhere()));

  constexpr auto kRamp = Kernel<Position{}>([](auto at, auto step) { return at.x * step + at.y; });
  int32_t ramp[6];
  ASSERT_OK(weft::Run(kRamp, Inputs(10), ImageView(ramp, {3, 2})));
  EXPECT_THAT(ramp, testing::ElementsAre(0, 10, 20, 1, 11, 21));
}

TEST(Tables, AreLookedUpWithTheIndexClamped) {
  constexpr auto kLookUp = Elementwise([](auto v, auto table) { return table[v]; });
  const std::vector<float> few = {0.5f, 1.5f, 2.5f};
  const int16_t indices[] = {-5, 0, 1, 2, 300};
  EXPECT_OK(AllGive(
      RunEverywhere([&](auto in) { return kLookUp(in, few); }, {}, ImageView(indices, {5, 1})),
      {0.5, 0.5, 1.5, 2.5, 2.5}));

  std::array<uint8_t, 256> bytes;
  for (int index = 0; uint8_t& entry : bytes) entry = index++ * 37 + 11;
  EXPECT_THAT([&](auto in) { return kLookUp(in, bytes); }, Verifies<uint8_t>(Everywhere({1})));
  std::vector<int16_t> many(40000);
  std::iota(many.rbegin(), many.rend(), -20000);
  EXPECT_THAT([&](auto in) { return kLookUp(in, many); }, Verifies<uint16_t>(Everywhere({1})));
}

TEST(Fold, LoopsToARunTimeBound) {
  const uint8_t pixels[] = {1, 2, 3, 4};
  const auto small = [](auto in) { return kCorrelate(in, std::vector{1, 10, 100, 1000}, 2, 0, 0); };
  EXPECT_OK(AllGive(RunEverywhere(small, Border::Constant(), ImageView(pixels, {2, 2})),
                    {4321, 402, 43, 4}));

  std::vector<int32_t> weights(size_t{13} * 9);
  std::iota(weights.begin(), weights.end(), -50);
  EXPECT_THAT([&](auto in) { return kCorrelate(in, weights, 13, 2, 7); },
              Verifies<uint8_t>(Everywhere()));
}

TEST(Fold, CarriesSeveralValues) {
  constexpr auto kFibonacci = Elementwise([](auto seed, auto count) {
    const auto [a, b] = Fold(count, std::tuple{seed, uint8_t{1}}, [](auto, auto pair) {
      return std::tuple{std::get<1>(pair), std::get<0>(pair) + std::get<1>(pair)};
    });
    return Select(a > 100, a, b);
  });
  const uint8_t seeds[] = {0, 1, 30};
  const auto after = [&](int count) {
    return RunEverywhere([&](auto in) { return kFibonacci(in, count); }, {},
                         ImageView(seeds, {3, 1}));
  };
  EXPECT_OK(AllGive(after(0), {1, 1, 1}));
  EXPECT_OK(AllGive(after(5), {8, 13, 158}));
  EXPECT_OK(AllGive(after(6), {13, 21, 158}));
}

TEST(Mapped, ReadsStridedAndStretched) {
  const uint8_t pixels[] = {1, 2, 3, 4, 5};
  const auto row = ImageView(pixels, {5, 1});
  EXPECT_OK(AllGive(RunEverywhere([](auto in) { return kRowSum(in.Strided(2, 1)); }, {}, row),
                    {4, 9, 14}));
  const auto stretch = [](auto in) {
    return kAddOne(in.MappedX({.extent = 7, .scale = 2, .offset = -1, .divisor = 3}));
  };
  EXPECT_OK(AllGive(RunEverywhere(stretch, Border::Wrap(), row), {6, 2, 3, 3, 4, 5, 5}));

  const AxisMap maps[] = {{0, 2, 0, 1, true}, {0, 1, -1, 2, true}, {0, 17, 3, 5},
                          {0, 3, -4, 7},      {0, 1, 2, 1},        {0, 0, 1, 1}};
  for (const AxisMap& map : maps) {
    const auto mapped = [&](auto in) {
      const auto over = [&](int64_t extent) {
        AxisMap sized = map;
        sized.extent = extent * map.divisor / std::max<int64_t>(map.scale, 1) + 2;
        return sized;
      };
      return kSharpen(in.Mapped(over(in.size().width), over(in.size().height)));
    };
    EXPECT_THAT(mapped, Verifies<uint8_t>(Everywhere({1, 3, 19})))
        << map.scale << "/" << map.divisor;
  }
}

TEST(Samples, ReadAnywhere) {
  constexpr auto kTranspose =
      Kernel<Position{}, Samples{}>([](auto at, auto in) { return in(at.y, at.x); });
  const float pixels[] = {1, 2, 3, 4, 5, 6};
  const auto transpose = [&](auto in) {
    return kTranspose(in.canvas(in.size().height, in.size().width), in);
  };
  EXPECT_OK(AllGive(RunEverywhere(transpose, {}, ImageView(pixels, {3, 2})), {1, 4, 2, 5, 3, 6}));
  EXPECT_THAT(transpose, Verifies<float>(Everywhere()));

  // Coordinates as wild as 32 bits can be.
  constexpr auto kRemap = Kernel<Samples{.channels = 2}, Point{.channels = 2}>(
      [](auto in, auto where) { return in(where[0], where[1] >> 26); });
  EXPECT_THAT(kRemap, (Verifies<uint16_t, int32_t>(Everywhere({2}))));
}

TEST(Run, RefusesAWrongKernelBeforeWriting) {
  std::vector<uint8_t> pixels(16, 7);
  std::vector<int32_t> sums(16, 7);
  const auto in = ImageView(pixels.data(), {4, 2});
  const auto out = ImageView(pixels.data() + 8, {4, 2});
  const auto wide = ImageView(sums.data(), {4, 2});
  EXPECT_ERROR(weft::Run(Stencil<1>([](auto v) { return v(0, 2); }), in, out),
               "read at dy from 0 to 2; expected no tap outside the radius of 1");
  EXPECT_ERROR(weft::Run(kCorrelate, Inputs(in, std::vector<int32_t>(30), 30, 4, 0), wide),
               "dx from -4 to 25");
  EXPECT_ERROR(weft::Run(Elementwise([](auto v) { return v + 300; }), in, out),
               "constant 300 with u8");
  EXPECT_ERROR(weft::Run(Elementwise([](auto v, auto table) { return v + table[3]; }),
                         Inputs(in, std::vector<uint8_t>(3)), out),
               "has 3 entries; expected at least 4");
  constexpr auto kEndless = Elementwise([](auto v) {
#pragma nounroll
    for (int step = 0; step < 70000; ++step) v = v * v + 1;
    return v;
  });
  EXPECT_ERROR(weft::Run(kEndless, in, out), "more than 65536 operations");
  EXPECT_THAT(pixels, testing::Each(7));
  EXPECT_THAT(sums, testing::Each(7));
}

TEST(Run, RefusesWrongTensorsBeforeWriting) {
  std::vector<uint8_t> pixels(64, 7);
  const auto image = [&](int64_t first, FeatureShape size) {
    return ImageView(&pixels[first], size);
  };
  const auto in = image(0, {4, 2});
  EXPECT_ERROR(weft::Run(kAddOne, in, image(32, {2, 4})),
               "output 1 has shape 2x4 in NCHW; expected 4x2");
  EXPECT_ERROR(weft::Run(kAddOne, in, image(1, {4, 2})), "the output overlaps the input");
  EXPECT_ERROR(weft::Run(kRowSum, in, in), "only pointwise work runs in place");
  EXPECT_ERROR(weft::Run(kAddOne, in, *Broadcast(image(32, {4, 1}), {4, 2})),
               "do not overlap each other");
  EXPECT_ERROR(weft::Run(kAddOne, in, View<const uint8_t>(image(32, {4, 2}))),
               "the output is read-only");
  EXPECT_ERROR(weft::Run(kAddOne, in, AnyView(&pixels[32], DataType::kS8, in.geometry())),
               "has type s8; expected u8");
  EXPECT_ERROR(weft::Run(kAddOne, image(0, {int64_t{1} << 40, 1}), image(32, {4, 2})),
               "extents of 0 to 16777216");
  EXPECT_ERROR(weft::Run(Elementwise([](auto a, auto b) { return a + b; }),
                         Inputs(in, image(8, {4, 1})), image(32, {4, 2})),
               "argument 2 of kernel 1 is W=4 H=1");
  EXPECT_ERROR(weft::Run([](auto v) { return kAddOne(v.MappedX({.extent = 4, .divisor = 0})); }, in,
                         image(32, {4, 2})),
               "a divisor from 1");
  EXPECT_OK(weft::Run(kSharpen, image(0, {0, 3}), image(32, {0, 3})));
  EXPECT_THAT(pixels, testing::Each(7));
}

TEST(Verify, CatchesAWrongBackEnd) {
  const auto spoil = [](auto damage) {
    const auto run = [damage](kernel::Trial& trial) {
      absl::Status status = CpuBackends().back().run(trial);
      damage(trial);
      return status;
    };
    return Verify<uint8_t>(
        kSharpen, {.seed = 42, .sizes = {{5, 4}}, .channels = {1}, .backends = {{"faulty", run}}});
  };
  const Report report = spoil([](kernel::Trial& trial) {
    (*InLayout(*trial.outputs[0].view().As<uint8_t>(), Layout::kNchw))(3, 2) ^= 1;
  });
  ASSERT_FALSE(report.ok());
  EXPECT_EQ(report.backend, "faulty");
  EXPECT_EQ(report.at, Coordinates(3, 2));
  EXPECT_EQ(static_cast<int>(report.expected) ^ 1, report.actual);
  EXPECT_THAT(ToString(report),
              testing::AllOf(testing::HasSubstr("seed 42"), testing::HasSubstr("input 1:"),
                             testing::HasSubstr(absl::StrCat("[", report.actual, "]"))));

  EXPECT_ERROR(spoil([](kernel::Trial& trial) { trial.outputs[0].memory[5] ^= std::byte{1}; }),
               "wrote outside output 1");
  EXPECT_ERROR(spoil([](kernel::Trial& trial) { trial.inputs[0].memory[130] ^= std::byte{1}; }),
               "wrote to input 1");
  EXPECT_OK(spoil([](kernel::Trial&) {}));
  EXPECT_THAT(Stencil<1>([](auto in) { return in(2, 0); }), testing::Not(Verifies<uint8_t>()));
}

}  // namespace
}  // namespace weft
