// Fused pipelines against their stages run one by one, which is what the reference does.

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <random>
#include <tuple>
#include <vector>

#include "tests/status_matchers.h"

import weft.iterate;
import weft.tests.kernel.everywhere;

namespace {
std::atomic<int64_t> allocations = 0;
}

void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
void* operator new(size_t size, const std::nothrow_t&) noexcept { return operator new(size); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }

namespace weft {
namespace {

using Bytes = Image<uint8_t>;

constexpr auto kDown =
    Stencil<0, 2>([](auto in) { return in(0, -2) + in(0, 0) * 3 + in(0, 1) * 5; });
constexpr auto kAcross = Stencil<3, 0>([](auto in) { return in(-1, 0) * 7 + in(0, 0) - in(3, 0); });
constexpr auto kBoth =
    Stencil<1>([](auto in) { return std::tuple{in(-1, -1) - in(1, 0), in(0, 1) * 3 + in(0, 0)}; });
constexpr auto kJoin = Elementwise([](auto a, auto b) { return a * 5 + b; });
constexpr auto kMark =
    Kernel<Position{}, Point{}>([](auto at, auto v) { return v + Cast<uint8_t>(at.x + at.y * 3); });
constexpr auto kMirror =
    Kernel<Position{}, Samples{}>([](auto at, auto in) { return in(at.width - at.x, at.y - 1); });

Bytes Edges(Bytes in) {
  const auto [a, b] = kBoth(kAcross(kDown(in)));
  return kJoin(a, b);
}

// A graph of branches and joins, with borders and maps of its own, drawn from `seed`.
std::vector<AnyImage> RandomPipeline(uint32_t seed, const Bytes& input) {
  std::minstd_rand random(seed * 7919 + 1);
  std::vector<Bytes> images = {input};
  const auto pick = [&] {
    const Bytes image = images[random() % 3 != 0 ? images.size() - 1 : random() % images.size()];
    return random() % 4 != 0 ? image : image.WithBorder({static_cast<BorderMode>(random() % 6), 3});
  };
  const auto [width, height, channels, batches] = input.size();
  for (size_t stages = 2 + random() % 5; stages > 0; --stages) {
    const Bytes first = pick();
    const int64_t factor = 2 + static_cast<int64_t>(random() % 4);
    switch (random() % 8) {
      case 0:
        images.push_back(kDown(first));
        break;
      case 1:
        images.push_back(kAcross(first));
        break;
      case 2:
        std::apply([&](auto... both) { (images.push_back(both), ...); }, kBoth(first));
        break;
      case 3:
        images.push_back(kJoin(first, pick()));
        break;
      case 4:
        images.push_back(kMark(first));
        break;
      case 5:
        images.push_back(kMirror(first.canvas(width, height), first));
        break;
      case 6:
        images.push_back(kDown(kAcross(first.Strided(factor, factor))
                                   .Mapped({width, 1, 0, factor}, {height, 1, -1, factor})));
        break;
      default:
        images.push_back(kAcross(kDown(first.Mapped({width + 3, 1, -2}, {height + 1, 1, 1}))
                                     .Mapped({width, 1, 1}, {height})));
    }
  }
  if (random() % 3 != 0) return {images.back()};
  return {images.back(), pick()};
}

Report VerifyRandom(uint32_t seed, VerifyOptions options) {
  options.seed = seed;
  const DataType types[] = {DataType::kU8};
  return VerifyAny([&](auto in) { return RandomPipeline(seed, in[0].template As<uint8_t>()); },
                   types, options);
}

TEST(Pipeline, EqualsItsStagesRunSeparately) {
  std::minstd_rand random(1);
  const FeatureShape size{.width = 45, .height = 31};
  const auto make = [&] { return *Tensor<uint8_t>::CreateImage(size); };
  auto in = make(), a = make(), b = make(), c = make(), staged = make(), fused = make();  // NOLINT
  for (std::byte& byte : in.bytes()) byte = static_cast<std::byte>(random());
  for (const Border& border : VerifyOptions().borders) {
    ASSERT_OK(weft::Run(kDown, in, a, border));
    ASSERT_OK(weft::Run(kAcross, a, b, border));
    ASSERT_OK(weft::Run(kBoth, b, Outputs(a, c), border));
    ASSERT_OK(weft::Run(kJoin, Inputs(a, c), staged, border));
    ASSERT_OK(weft::Run(Edges, in, fused, border));
    EXPECT_TRUE(Equal(fused, staged)) << border;
    EXPECT_EQ(fused.info().valid_region(), staged.info().valid_region());
  }
  EXPECT_THAT(&Edges, Verifies<uint8_t>(Everywhere()));
}

TEST(Pipeline, RandomGraphsAgreeOnTheCpu) {
  for (uint32_t seed = 0; seed < 150; ++seed) ASSERT_OK(VerifyRandom(seed, {.channels = {1, 2}}));
}

TEST(Pipeline, RandomGraphsAgreeOnDevices) {
  for (uint32_t seed = 0; seed < 12; ++seed)
    ASSERT_OK(VerifyRandom(seed, Everywhere({1 + seed % 3})));
}

TEST(Pipeline, RandomGraphsAgreeOnAnyNumberOfThreads) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    const ScopedExecutor threads(MakeThreadPool(2 + static_cast<int>(seed % 4)));
    const Border border = VerifyOptions().borders[seed % 6];
    ASSERT_OK(VerifyRandom(seed, {.sizes = {{1031, 277}}, .borders = {border}, .channels = {1}}));
  }
}

TEST(Pipeline, AllocatesNothingWhenRepeated) {
  auto in = *Tensor<uint8_t>::Create({1920, 540});
  auto out = *Tensor<uint8_t>::Create({1920, 540});
  ASSERT_OK(weft::Run(Edges, in, out, Border::Wrap()));
  const int64_t before = allocations;
  const absl::Status status = weft::Run(Edges, in, out, Border::Wrap());
  EXPECT_EQ(allocations, before);
  EXPECT_OK(status);
}

TEST(Pipeline, RunsFromWithinThePoolAndFromWithinAnother) {
  std::atomic<int> failures = 0;
  ParallelFor(8, [&](int64_t) {
    auto in = *Tensor<uint8_t>::Create({640, 480});
    auto out = *Tensor<uint8_t>::Create({640, 480});
    const auto nesting = [&](Bytes image) {
      failures += !weft::Run(kMark, out, in).ok();
      return kJoin(image, image);
    };
    failures += !weft::Run(nesting, in, out).ok() || out(5, 2) != 66;
  });
  EXPECT_EQ(failures, 0);
}

TEST(Pipeline, RefusesTooManyStages) {
  auto in = *Tensor<uint8_t>::Create({4, 4});
  auto out = *Tensor<uint8_t>::Create({4, 4});
  const auto endless = [](Bytes image) {
    for (int stage = 0; stage <= kMaxStages; ++stage) image = kDown(image);
    return image;
  };
  EXPECT_ERROR(weft::Run(endless, in, out), "more than 256 kernels");
}

}  // namespace
}  // namespace weft
