#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "tests/status_matchers.h"

import weft.tensor;

namespace weft {
namespace {

using ::testing::PrintToString;
using enum DataType;

TEST(Shape, CountsAxesAndElements) {
  EXPECT_EQ(Shape().rank(), 0);
  EXPECT_EQ(Shape().element_count(), 0);
  EXPECT_EQ(Shape(1).rank(), 1);
  const int64_t primes[] = {2, 3, 5, 7, 11, 13};
  const int64_t counts[] = {2, 6, 30, 210, 2310, 30030};
  for (int axis = 0; axis < kMaxRank; ++axis) {
    ASSERT_OK_AND_ASSIGN(const Shape shape, Shape::FromExtents({primes, primes + axis + 1}));
    EXPECT_EQ(shape.rank(), axis + 1);
    EXPECT_EQ(shape.element_count(), counts[axis]);
    Shape grown;
    grown.Set(axis, 10);
    EXPECT_EQ(grown.rank(), axis + 1);
    EXPECT_EQ(grown.element_count(), 10);
  }
  EXPECT_EQ(Shape(65536, 65536).element_count(), int64_t{1} << 32);
  EXPECT_ERROR(Shape::FromExtents(std::vector<int64_t>(7, 1)), "at most 6");
  EXPECT_ERROR(Shape(3, -1).Validate("input"), "input is 3x-1; expected no negative extent");
  EXPECT_ERROR(Shape(INT64_MAX, 0, 2).Validate(), "overflows");
}

TEST(Shape, KeepsItsRankAndItsZeros) {
  EXPECT_EQ(Shape(4, 3, 1, 1).rank(), 4);
  EXPECT_EQ(Shape(4, 3, 1, 1).significant_rank(), 2);
  EXPECT_EQ(Shape(1, 1, 1).significant_rank(), 1);
  EXPECT_EQ(Shape(4, 1, 3).significant_rank(), 3);
  EXPECT_NE(Shape(4, 3), Shape(4, 3, 1));
  EXPECT_TRUE(Shape(4, 3).Matches({4, 3, 1}));
  Shape shape{4, 3};
  shape.Set(0, 0);
  EXPECT_EQ(PrintToString(shape), "0x3");
  EXPECT_TRUE(shape.empty());
}

TEST(Shape, CollapsesAndBroadcasts) {
  const Shape shape{2, 3, 5, 7};
  EXPECT_EQ(shape.Collapsed(2), Shape(6, 5, 7));
  EXPECT_EQ(shape.Collapsed(2, 1), Shape(2, 15, 7));
  EXPECT_EQ(shape.Collapsed(kMaxRank, 1), Shape(2, 105));
  EXPECT_EQ(shape.Collapsed(3, 3), shape);
  EXPECT_EQ(shape.Without(1), Shape(2, 5, 7));
  EXPECT_EQ(shape.element_count(2), 35);
  EXPECT_EQ(shape.element_count(0, 2), 6);
  EXPECT_EQ(*BroadcastShapes({4, 1, 0}, {1, 3}), Shape(4, 3, 0));
  EXPECT_EQ(*BroadcastShapes({}, shape), shape);
  EXPECT_ERROR(BroadcastShapes({4, 2}, {4, 3}), "differ on axis 1");
  EXPECT_ERROR(BroadcastShapes({INT64_MAX, 1}, {1, 2}), "overflows");
}

TEST(Shape, ConvertsBetweenIndexAndCoordinates) {
  EXPECT_EQ(Shape(1).CoordinatesOf(0), Coordinates(0));
  EXPECT_EQ(Shape(2).CoordinatesOf(1), Coordinates(1));
  EXPECT_EQ(Shape(2, 3).CoordinatesOf(2), Coordinates(0, 1));
  const Shape shape{2, 3, 1, 5, 2, 3};
  for (int64_t index = 0; index < shape.element_count(); ++index) {
    EXPECT_TRUE(shape.Contains(shape.CoordinatesOf(index)));
    EXPECT_EQ(shape.IndexOf(shape.CoordinatesOf(index)), index);
  }
}

TEST(DataType, HasASizeAndAFamily) {
  for (const auto& [size, types] : std::vector<std::pair<int, std::vector<DataType>>>{
           {0, {kUnknown}},
           {1, {kU8, kS8, kQSymm8, kQAsymm8, kQAsymm8Signed, kQSymm8PerChannel}},
           {2, {kU16, kS16, kQSymm16, kQAsymm16, kF16, kBF16}},
           {4, {kU32, kS32, kF32}},
           {8, {kU64, kS64, kF64}},
           {sizeof(void*), {kSizeT}}}) {
    for (const DataType type : types) EXPECT_EQ(SizeOf(type), size) << type;
  }
  static_assert(kDataTypeOf<const int16_t> == kS16 && kDataTypeOf<BFloat16> == kBF16);
  static_assert(IsFloat(kBF16) && !IsFloat(kS64) && IsQuantized(kQAsymm16) && !IsQuantized(kSizeT));
  static_assert(IsSigned(kQAsymm8Signed) && IsSigned(kF16) && !IsSigned(kQAsymm8));
  EXPECT_EQ(PrintToString(kQAsymm16), "qasymm16");
}

template <class Half>
void CheckEveryHalf() {
  for (uint16_t bits = 0; std::isfinite(float{Half::FromBits(bits + 1)}); ++bits) {
    const double below = Half::FromBits(bits);
    const double above = Half::FromBits(bits + 1);
    const double tie = (below + above) / 2;
    ASSERT_EQ(ConvertElement<Half>(-below).bits(), bits | 0x8000);
    ASSERT_EQ(ConvertElement<Half>(tie).bits(), bits + bits % 2);
    ASSERT_EQ(ConvertElement<Half>(std::nextafter(tie, 0.0)).bits(), bits);
    ASSERT_EQ(ConvertElement<Half>(-std::nextafter(tie, above)).bits(), (bits + 1) | 0x8000);
  }
  EXPECT_TRUE(std::isinf(float{ConvertElement<Half>(1e300)}));
  EXPECT_TRUE(std::isnan(float{Half(std::bit_cast<float>(0x7f800001))}));
}

TEST(Convert, RoundsToSixteenBitFloatsOnce) {
  CheckEveryHalf<Float16>();
  CheckEveryHalf<BFloat16>();
  EXPECT_EQ(Float16(1.0f).bits(), 0x3c00);
  EXPECT_EQ(BFloat16(1.0f).bits(), 0x3f80);
  EXPECT_EQ(ConvertElement<BFloat16>((1 << 30) + (1 << 22) + 1), 0x1.02p30f);
}

TEST(Convert, SaturatesBetweenAllIntegersAndFromFloats) {
  const auto for_each_integer = [](auto visit) {
    std::apply(
        [&](auto... zeros) { (visit(zeros), ...); },
        std::tuple<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>());
  };
  for_each_integer([&]<class To>(To) {
    using Limits = std::numeric_limits<To>;
    bool saturates = true;
    for_each_integer([&]<class From>(From) {
      for (const From value :
           {std::numeric_limits<From>::min(), std::numeric_limits<From>::max()}) {
        saturates &=
            ConvertElement<To>(value) == std::clamp<__int128>(value, Limits::min(), Limits::max());
      }
    });
    saturates &= ConvertElement<To>(1e30f) == Limits::max();
    saturates &= ConvertElement<To>(-HUGE_VAL) == Limits::min();
    saturates &= ConvertElement<To>(static_cast<double>(Limits::max())) == Limits::max();
    saturates &= ConvertElement<To>(std::nanf("")) == 0;
    EXPECT_TRUE(saturates) << kDataTypeOf<To>;
  });
}

TEST(Quantization, RoundsInEachWay) {
  const float inputs[] = {1, 1.2f, 1.5f, 2.5f, 2.9f, -3, -3.5f, -3.8f, -4.3f, -4.5f};
  const auto rounded = [&](QuantizeRounding rounding) {
    std::vector<int> results;
    for (const float input : inputs) results.push_back(Quantize<int8_t>(input, {}, rounding));
    return results;
  };
  using enum QuantizeRounding;
  EXPECT_EQ(rounded(kNearestEven), (std::vector{1, 1, 2, 2, 3, -3, -4, -4, -4, -4}));
  EXPECT_EQ(rounded(kTowardZero), (std::vector{1, 1, 1, 2, 2, -3, -3, -3, -4, -4}));
  EXPECT_EQ(rounded(kNearestAway), (std::vector{1, 1, 2, 3, 3, -3, -4, -4, -4, -5}));
  EXPECT_EQ(Quantize<uint8_t>(-0.125f, {0.25f, 126}), 125);
  EXPECT_EQ(Quantize<uint8_t>(1e30f, {0.25f, 126}), 255);
  EXPECT_EQ(Quantize<uint8_t>(std::nanf(""), {0.25f, 126}), 126);
  EXPECT_EQ(Quantize<int8_t>(-200, {}), -128);
  EXPECT_EQ(Dequantize(uint8_t{120}, {0.25f, 126}), -1.5f);
  EXPECT_EQ(Dequantize(int16_t{384}, UniformQuantization::FixedPoint(8)), 1.5f);
}

TEST(Quantization, HoldsListsAndComparesByMeaning) {
  EXPECT_TRUE(Quantization().empty());
  EXPECT_EQ(Quantization(0.25f).zero_points().size(), 0);
  EXPECT_EQ(Quantization(0.25f).uniform(), (UniformQuantization{0.25f, 0}));
  EXPECT_EQ(Quantization(0.25f, 126).channel(3), (UniformQuantization{0.25f, 126}));
  const auto five = Quantization::PerChannel({0.25f, 1.4f, 3.2f, 2.3f, 4.7f});
  EXPECT_EQ(five.scales().size(), 5);
  EXPECT_EQ(five.channel(2), (UniformQuantization{3.2f, 0}));
  EXPECT_ERROR(five.Validate("weights", 4), "weights has 5 scales");
  EXPECT_ERROR(Quantization(0).Validate("input", 1), "scale 0");

  EXPECT_EQ(Quantization(1), Quantization(1, 0));
  EXPECT_NE(Quantization(1), Quantization(0.5f, 0));
  EXPECT_NE(Quantization(1, 1), Quantization(1, 0));
  EXPECT_EQ(Quantization::PerChannel({1, 2}), Quantization::PerChannel({1, 2}));
  EXPECT_NE(Quantization::PerChannel({1, 2}), Quantization::PerChannel({1, 3}));
  EXPECT_NE(Quantization::PerChannel({1, 2}), Quantization(1));
}

TEST(TensorInfo, TakesEverySinglePlaneFormat) {
  using enum Format;
  for (const auto& [format, channels, size] :
       std::vector<std::tuple<Format, int, int>>{{kU8, 1, 1},
                                                 {kS16, 1, 2},
                                                 {kU16, 1, 2},
                                                 {kS32, 1, 4},
                                                 {kU32, 1, 4},
                                                 {kF16, 1, 2},
                                                 {kBF16, 1, 2},
                                                 {kF32, 1, 4},
                                                 {kUv88, 2, 2},
                                                 {kRgb888, 3, 3},
                                                 {kRgba8888, 4, 4},
                                                 {kYuyv422, 2, 2},
                                                 {kUyvy422, 2, 2}}) {
    ASSERT_OK_AND_ASSIGN(const TensorInfo info, TensorInfo::Create({6, 5}, format));
    EXPECT_EQ(info.channels(), channels) << format;
    EXPECT_EQ(info.element_size(), size) << format;
    EXPECT_EQ(info.total_size(), 30 * size) << format;
    EXPECT_EQ(info.geometry().feature_shape(), (FeatureShape{6, 5, channels}));
  }
  for (const Format format : {kUnknown, kNv12, kNv21, kIyuv, kYuv444}) {
    EXPECT_ERROR(TensorInfo::Create({6, 5}, format), "planes; expected 1");
  }
  EXPECT_ERROR(TensorInfo::Create({5, 5}, kYuyv422), "expected an even width");
  EXPECT_EQ(PrintToString(*TensorInfo::Create({640, 480}, kRgb888)),
            "u8x3 (RGB888) 640x480 NCHW, strides (3, 1920), 921600 bytes");
}

TEST(TensorInfo, PadsAutomatically) {
  const int64_t strides[] = {1, 50, 900, 9000, 90000, 900000};
  const int64_t totals[] = {0, 50, 900, 9000, 90000, 900000, 9000000};
  for (int rank = 0; rank <= kMaxRank; ++rank) {
    ASSERT_OK_AND_ASSIGN(const Shape shape, Shape::FromExtents(std::vector<int64_t>(rank, 10)));
    ASSERT_OK_AND_ASSIGN(TensorInfo info, TensorInfo::Create(shape, Format::kU8));
    EXPECT_TRUE(info.padding().empty());
    EXPECT_EQ(*info.AutoPad(), rank > 0);
    const Padding expected[] = {{}, {0, 36, 0, 4}, {4, 36, 4, 4}};
    EXPECT_EQ(info.padding(), expected[std::min(rank, 2)]);
    for (int axis = 0; rank > 0 && axis < std::max(rank, 2); ++axis) {
      EXPECT_EQ(info.strides()[axis], strides[axis]);
    }
    EXPECT_EQ(info.offset(), rank == 0 ? 0 : rank == 1 ? 4 : 204);
    EXPECT_EQ(info.total_size(), totals[rank]);
  }
  ASSERT_OK_AND_ASSIGN(TensorInfo one_row, TensorInfo::Create({10, 1}, kU8));
  ASSERT_OK(one_row.AutoPad());
  EXPECT_EQ(one_row.padding().top, 4);
}

TEST(TensorInfo, ExtendsPaddingToTheLargerOnTheSpatialAxes) {
  ASSERT_OK_AND_ASSIGN(TensorInfo info, TensorInfo::Create({3, 4, 5}, kF32, kNhwc));
  EXPECT_TRUE(*info.ExtendPadding({.top = 2, .right = 1, .bottom = 0, .left = 1}));
  EXPECT_FALSE(*info.ExtendPadding({.top = 1, .right = 1}));
  EXPECT_TRUE(*info.ExtendPadding({.bottom = 1}));
  EXPECT_EQ(info.padding(), (Padding{2, 1, 1, 1}));
  EXPECT_EQ(info.OffsetOf({0, -1, -2}), 0);
  EXPECT_EQ(info.OffsetOf({2, 4, 5}), info.total_size() - 4);
  EXPECT_EQ(info.total_size(), 4 * 3 * 6 * 8);

  const TensorInfo before = info;
  EXPECT_ERROR(info.ExtendPadding({.left = -1}), "negative");
  EXPECT_ERROR(info.ExtendPadding(Padding::All(INT64_MAX / 2)), "overflows");
  EXPECT_EQ(info, before);
}

TEST(TensorInfo, KeepsItsLayoutConsistentThroughChanges) {
  TensorInfo info;
  ASSERT_OK(info.SetFormat(Format::kRgb888));
  ASSERT_OK(info.SetShape({4, 2}));
  ASSERT_OK(info.ExtendPadding({.right = 1}));
  EXPECT_ERROR(info.SetFormat(Format::kU8), "3 channels of u8");
  ASSERT_OK(info.SetValidRegion({{1, 1}, {3, 1}}));
  EXPECT_ERROR(info.SetValidRegion({{2, 1}, {3, 1}}), "region is 3x1 at (2, 1)");
  ASSERT_OK(info.SetShape({6, 2}));
  EXPECT_EQ(info.valid_region(), (Region{{}, {6, 2}}));
  EXPECT_EQ(info.strides()[1], 21);
  ASSERT_OK(info.SetDataType(kS16));
  EXPECT_EQ(info.format(), Format::kUnknown);
  ASSERT_OK(info.SetChannels(2));
  EXPECT_EQ(info.strides()[1], 28);
  EXPECT_ERROR(info.SetChannels(0), "channels is 0");
  EXPECT_ERROR(info.SetLayout(kNhwc), "no axis to spare");
  ASSERT_OK(info.SetFixedPointPosition(15));
  EXPECT_ERROR(info.SetFixedPointPosition(16), "expected 0 to 15");
  EXPECT_ERROR(info.SetDataType(kF32), "fixed-point position");
  EXPECT_ERROR(info.SetQuantization(Quantization(-1)), "scale -1");
  EXPECT_ERROR(TensorInfo::Create({4}, kUnknown), "unknown");
}

TEST(TensorInfo, IsLockedByAllocation) {
  ASSERT_OK_AND_ASSIGN(const auto tensor, Tensor<uint8_t>::Create({4, 4}));
  TensorInfo info = tensor.info();
  EXPECT_FALSE(info.is_resizable());
  EXPECT_ERROR(info.AutoPad(), "not resizable");
  EXPECT_ERROR(info.SetShape({5, 5}), "not resizable");
  EXPECT_ERROR(info.SetDataType(kF32), "not resizable");
  EXPECT_OK(info.SetQuantization(Quantization(0.5f, 3)));
  info.set_resizable(true);
  EXPECT_OK(info.SetShape({5, 5}));
}

TEST(TensorInfo, MeasuresHugeAndEmptyTensors) {
  ASSERT_OK_AND_ASSIGN(const TensorInfo huge, TensorInfo::Create({50000, 50000}, kU16));
  EXPECT_EQ(huge.total_size(), 5'000'000'000);
  EXPECT_EQ(huge.OffsetOf({49999, 49999}), 4'999'999'998);
  EXPECT_ERROR(TensorInfo::Create({int64_t{1} << 61}, kF32), "overflows");
  for (const Shape& shape : {Shape(0, 15), Shape(15, 0)}) {
    ASSERT_OK_AND_ASSIGN(TensorInfo info, TensorInfo::Create(shape, kU8));
    ASSERT_OK(info.ExtendPadding({.right = 16 - shape[0]}));
    EXPECT_EQ(info.total_size(), 0);
    EXPECT_EQ(info.geometry().Span(1).size(), 0);
  }
}

TEST(TensorInfo, ValidatesExplicitStrides) {
  const auto create = [](const Strides& strides, int64_t offset, int64_t total) {
    return TensorInfo::CreateStrided({3, 2}, 1, kS16, strides, offset, total);
  };
  ASSERT_OK_AND_ASSIGN(TensorInfo info, create({2, 10}, 4, 20));
  EXPECT_EQ(info.OffsetOf({2, 1}), 18);
  EXPECT_ERROR(info.ExtendPadding({}), "not resizable");
  EXPECT_OK(create({2, -10}, 10, 16));
  EXPECT_ERROR(create({2, 10}, 4, 19), "total_size is 19");
  EXPECT_ERROR(create({2, -10}, 8, 100), "offset is 8");
  EXPECT_ERROR(create({2, 10}, 3, 100), "offset is 3");
  EXPECT_ERROR(create({2, 4}, 0, 100), "do not overlap");
  EXPECT_ERROR(create({2, 7}, 0, 100), "multiples of 2");
}

TEST(TensorInfo, NeverAcceptsStridesThatLeaveTheAllocation) {
  constexpr int64_t kValues[] = {
      0, 1, 2, 3, 4, 6, 12, 24, -2, -6, 99, INT64_MAX, INT64_MIN, INT64_MAX / 2 + 1, INT64_MIN / 2};
  std::mt19937 random(1);
  const auto any = [&] { return kValues[random() % std::size(kValues)]; };
  int accepted = 0;
  for (int round = 0; round < 50000; ++round) {
    const Shape shape{random() % 4, random() % 3, random() % 3};
    const auto info =
        TensorInfo::CreateStrided(shape, 1, kU16, {any(), any(), any()}, any(), any());
    if (!info.ok() || shape.empty()) continue;
    ++accepted;
    std::set<int64_t> offsets;
    for (int64_t index = 0; index < shape.element_count(); ++index) {
      const int64_t offset = info->OffsetOf(shape.CoordinatesOf(index));
      ASSERT_TRUE(offset >= 0 && offset <= info->total_size() - 2 && offsets.insert(offset).second)
          << *info;
    }
  }
  EXPECT_GT(accepted, 500);
}

TEST(Hog, SizesItsTensorAndDescriptor) {
  const HogInfo hog;
  EXPECT_EQ(*hog.CellsPerBlock(), (HogInfo::Size{2, 2}));
  EXPECT_EQ(*hog.DescriptorSize(), 3781);
  ASSERT_OK_AND_ASSIGN(const TensorInfo window, hog.TensorInfoFor({64, 128}));
  EXPECT_EQ(window.shape(), Shape(7, 15));
  EXPECT_EQ(window.channels(), 36);
  EXPECT_EQ(window.data_type(), kF32);
  EXPECT_EQ(window.total_size(), 15120);
  ASSERT_OK_AND_ASSIGN(const TensorInfo image, hog.TensorInfoFor({640, 480}));
  EXPECT_EQ(image.shape(), Shape(79, 59));
  EXPECT_EQ(image.total_size(), 671184);
}

TEST(Hog, RefusesParametersThatDoNotFit) {
  EXPECT_ERROR(HogInfo().TensorInfoFor({15, 480}), "area is 15x480; expected at least 16x16");
  EXPECT_ERROR(HogInfo{.cell = {0, 8}}.DescriptorSize(), "cell is 0x8");
  EXPECT_ERROR(HogInfo{.block = {20, 16}}.Validate(), "block is 20x16; expected whole cells");
  EXPECT_ERROR(HogInfo{.block_stride = {8, 12}}.Validate(), "block_stride is 8x12");
  EXPECT_ERROR(HogInfo{.detection_window = {60, 128}}.Validate(), "detection_window is 60x128");
  EXPECT_ERROR(HogInfo{.bins = 0}.Validate(), "bins is 0");
  EXPECT_ERROR(HogInfo{.bins = INT64_MAX}.DescriptorSize(), "overflows");
}

}  // namespace
}  // namespace weft
