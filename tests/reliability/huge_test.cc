// Tensors of more than 2^32 bytes and elements. It needs 9 GB of memory, so it is run by hand.

#include <cstdint>
#include <cstring>
#include <numeric>
#include <vector>

#include "tests/status_matchers.h"

import weft.iterate;
import weft.ops.conv;
import weft.ops.image;
import weft.reference.compare;
import weft.tensor;

namespace weft {
namespace {

constexpr int64_t kSide = 66000;

// The period does not divide 2^32, so an offset that wrapped would find another value.
constexpr int64_t kPeriod = 251;

// Byte i of `in` is i % kPeriod.
class Huge : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    ASSERT_OK_AND_ASSIGN(in, Tensor<uint8_t>::Create({kSide, kSide}));
    ASSERT_OK_AND_ASSIGN(out, Tensor<uint8_t>::Create({kSide, kSide}));
    std::vector<uint8_t> pattern(kSide + kPeriod);
    for (int index = 0; uint8_t& value : pattern) value = index++ % kPeriod;
    for (int64_t y = 0; y < kSide; ++y)
      std::memcpy(&in(0, y), &pattern[y * kSide % kPeriod], kSide);
  }

  // The first rows, those at 2^31 and at 2^32 bytes, and the last.
  static std::vector<Rect> Bands(const FeatureShape& size) {
    const int64_t row = size.width * size.channels;
    std::vector<Rect> bands;
    for (const int64_t y : {int64_t{0}, (int64_t{1} << 31) / row - 1, (int64_t{1} << 32) / row - 1,
                            size.height - 3}) {
      bands.push_back({0, y, size.width, 3});
    }
    return bands;
  }

  static inline Tensor<uint8_t> in;
  static inline Tensor<uint8_t> out;
};

TEST_F(Huge, IsIndexedAndSummed) {
  constexpr int64_t kCount = kSide * kSide;
  EXPECT_EQ(in(kSide - 1, kSide - 1), (kCount - 1) % kPeriod);
  EXPECT_EQ(Reshape(in, {kCount}).value()(kCount - 2), (kCount - 2) % kPeriod);
  constexpr int64_t kRest = kCount % kPeriod;
  EXPECT_EQ(Reduce(in, Sum{}),
            kCount / kPeriod * (kPeriod * (kPeriod - 1) / 2) + kRest * (kRest - 1) / 2);
  ASSERT_OK_AND_ASSIGN(const auto counts, Histogram(in));
  EXPECT_EQ(std::reduce(counts[0].begin(), counts[0].end()), kCount);
  EXPECT_EQ(counts[0][kPeriod - 1], kCount / kPeriod);
}

TEST_F(Huge, IsCopied) {
  const StridedView<uint8_t> half_turn = Flip(Flip(out, 0).value(), 1).value();
  ASSERT_OK(Copy(in, half_turn));
  for (const Rect& band : Bands({kSide, kSide})) {
    EXPECT_OK(Compare(*CropRect(half_turn, band), *CropRect(in, band))) << band;
  }
  EXPECT_TRUE(Equal(in, half_turn));
  ++out(0, 0);
  EXPECT_FALSE(Equal(in, half_turn));
}

TEST_F(Huge, IsFiltered) {
  ASSERT_OK_AND_ASSIGN(auto expected, Tensor<uint8_t>::Create({kSide, 3}));
  const auto check = [&](const auto& filter) {
    ASSERT_OK(weft::Run(filter, in, out));
    for (const Rect& band : Bands({kSide, kSide})) {
      ASSERT_OK(RunReference(filter, *CropRect(in, band), expected));
      // Only the middle row has its neighbours within the band.
      EXPECT_OK(Compare(*Slice(out, 1, band.y + 1), *Slice(expected, 1, 1))) << band;
    }
  };
  check(GaussianBlur{3});
  check(Threshold{100});
}

TEST_F(Huge, IsResizedAndWarped) {
  ASSERT_OK_AND_ASSIGN(auto small, Tensor<uint8_t>::Create({200, 200}));
  ASSERT_OK(weft::Run(Resize{Interpolation::kNearest}, in, small));
  EXPECT_EQ(small(199, 199), in(kSide - 165, kSide - 165));
  const Rect corner{kSide - 200, kSide - 200, 200, 200};
  for (const Interpolation how : {Interpolation::kNearest, Interpolation::kBilinear}) {
    ASSERT_OK(weft::Run(WarpAffine{{1, 0, 200 - kSide, 0, 1, 200 - kSide}, how}, in, small));
    EXPECT_OK(Compare(small, *CropRect(in, corner)));
  }
}

TEST_F(Huge, IsConvolved) {
  const FeatureShape size{kSide / 4, kSide / 4, 16};
  const View<uint8_t> from = ImageView(in.data(), size);
  const View<uint8_t> to = ImageView(out.data(), size);
  // Its one tap takes each pixel from the right.
  std::vector<int8_t> taps(16 * 3 * 3);
  std::fill_n(&taps[16 * 5], 16, 1);
  ASSERT_OK_AND_ASSIGN(
      const auto shift,
      Pack(Depthwise{.weights = {View<int8_t>(taps.data(), {16, 3, 3}), {}, Quantization(1)},
                     .sliding = {.pads = Pads::Same()},
                     .quantized = Quantized{.type = DataType::kU8}}));
  ASSERT_OK(shift.Run(from, to));
  for (const Rect& band : Bands(size)) {
    EXPECT_OK(Compare(*CropRect(to, {0, band.y, band.width - 1, 3}),
                      *CropRect(from, {1, band.y, band.width - 1, 3})))
        << band;
  }
}

}  // namespace
}  // namespace weft
