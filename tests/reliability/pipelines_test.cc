// Random chains of image operators on every back end, and between guard pages.

#include <cstdint>
#include <string>
#include <vector>

#include "tests/status_matchers.h"

import weft.iterate.isa;
import weft.ops.image;
import weft.tests.kernel.everywhere;
import weft.tests.reliability.fenced;
import weft.tests.reliability.operators;
import weft.tests.reliability.property;

namespace weft {
namespace {

absl::Status RandomChainAgrees(VerifyOptions options, int64_t widest) {
  std::vector<NamedOperator> chain(Draw(1, 3));
  std::string names;
  for (NamedOperator& link : chain) {
    const int64_t kind = Draw(0, kOperatorKinds - 1);
    const auto a = static_cast<int>(Draw(0, 7));
    link = MakeOperator(kind, a, static_cast<int>(Draw(0, 7)));
    names += link.name + " ";
  }
  const DataType type = DrawFrom({DataType::kU8, DataType::kF32});
  options.seed = Draw(0, 1000);
  options.sizes = {{Draw(1, widest), Draw(1, 24)}};
  options.borders = {options.borders[Draw(0, 5)]};
  options.channels = {Draw(1, 5)};
  const auto pipeline = [&](auto in) {
    AnyImage image = in[0];
    for (const NamedOperator& link : chain) image = link.apply(image);
    return std::vector{image};
  };
  const Report report = VerifyAny(pipeline, {&type, 1}, options);
  return Expect(report.ok(), names, report);
}

TEST(RandomChains, AgreeOnEveryBackEnd) {
  EXPECT_TRUE(ForAll([] { return RandomChainAgrees(Everywhere(), 40); }));
}

// With no shaders to compile, there is time for wider images.
TEST(RandomChains, AgreeBetweenGuardPages) {
  EXPECT_TRUE(ForAll([] { return RandomChainAgrees({.backends = FencedBackends()}, 150); }));
}

TEST(Statistics, ReadNothingBeyondTheirImage) {
  EXPECT_TRUE(ForAll([]() -> absl::Status {
    const FeatureShape size{Draw(1, 200), Draw(1, 40), Draw(1, 4)};
    const int64_t pixels = size.width * size.height;
    const std::vector<uint8_t> bytes(pixels * size.channels, 7);
    const std::vector<float> floats(bytes.size(), 7);
    const FenceSide side = DrawFrom({FenceSide::kEnd, FenceSide::kStart});
    for (const Isa isa : SupportedIsas()) {
      const ScopedIsa scope(isa);
      const Fenced fenced[] = {{ImageView(bytes.data(), size), side},
                               {ImageView(floats.data(), size), side}};
      WEFT_ASSIGN_OR_RETURN(const auto counts, Histogram(fenced[0].view()));
      for (const Fenced& image : fenced) {
        WEFT_ASSIGN_OR_RETURN(const auto extremes, MinMax(image.view()));
        WEFT_ASSIGN_OR_RETURN(const auto moments, MeanDeviation(image.view()));
        WEFT_RETURN_IF_ERROR(Expect(
            counts.back()[7] == pixels && extremes.back().minimum == 7 && moments.back().mean == 7,
            isa, " on ", size));
      }
    }
    return absl::OkStatus();
  }));
}

TEST(Tails, OfOneAndOfNineBytesEndWhereTheirBuffersDo) {
  constexpr auto kIncrement = Elementwise([](auto v) { return v + 1; });
  for (const size_t count : {1, 9}) {
    const std::vector<uint8_t> ones(count, 1);
    EXPECT_OK(AllGive(RunEverywhere(kIncrement, {}, View<const uint8_t>(ones.data(), {count})),
                      std::vector<double>(count, 2)));
  }
}

TEST(Windows, LargerThanTheImageKeepAConstant) {
  const std::vector<uint8_t> nines(64, 9);
  const View<const uint8_t> image(nines.data(), {8, 8});
  EXPECT_OK(AllGive(RunEverywhere(BoxBlur{9}, {}, image), std::vector<double>(64, 9)));
  EXPECT_OK(AllGive(RunEverywhere(GaussianBlur{9}, {}, image), std::vector<double>(64, 9)));
}

}  // namespace
}  // namespace weft
