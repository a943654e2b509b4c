#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <ranges>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "tests/status_matchers.h"

import weft.tensor;

namespace weft {
namespace {

using ::testing::ElementsAre;
using ::testing::PrintToString;

// The least type that models each concept, as its comment gives it.
struct Ramp {
  using value_type = int;
  Shape shape() const { return {16, 16}; }
  int operator[](const Coordinates& at) const { return static_cast<int>(at[0]); }
};
struct Assignable : Ramp {
  using Ramp::operator[];
  int& operator[](const Coordinates& at);
};
struct InMemory : Ramp {
  const int* data() const;
  Strides strides() const;
};
struct InRows : InMemory {
  [[maybe_unused]] static constexpr bool kRowContiguous = true;
};
struct Ones {
  using value_type = float;
  FeatureShape feature_shape() const;
  float at(int64_t batch, int64_t channel, int64_t row, int64_t column) const;
};
struct Store {
  absl::StatusOr<View<const float>> MapRead() const;
  absl::StatusOr<View<float>> MapWrite();
  absl::StatusOr<View<float>> MapReadWrite();
};

static_assert(ReadableAccessor<Ramp> && !WritableAccessor<Ramp> && !StridedAccessor<Ramp>);
static_assert(WritableAccessor<Assignable> && !WritableAccessor<const Assignable>);
static_assert(StridedAccessor<InMemory> && !RowContiguousAccessor<InMemory>);
static_assert(RowContiguousAccessor<InRows> && FeatureMapAccessor<Ones> && Mappable<Store>);
static_assert(Mappable<Tensor<float>> && FeatureMapAccessor<FeatureReader<Ramp>>);
static_assert(WritableAccessor<AnyAccessor<int>> && !WritableAccessor<AnyAccessor<const int>>);
static_assert(std::is_trivially_copyable_v<View<int>>, "so making one allocates nothing");
static_assert(std::ranges::random_access_range<ViewRange<int, false>>);
static_assert(std::ranges::random_access_range<ViewRange<int, true>>);

std::vector<int> Iota(int count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

template <class T>
std::vector<int> Values(const T& view) {
  const auto elements = ElementsOf(view);
  return {elements.begin(), elements.end()};
}

TEST(View, WrapsAnyPitchAndChecksTheFit) {
  uint8_t bytes[] = {1, 2, 3, 99, 99, 4, 5, 6};
  const Geometry geometry = Geometry::Image({.width = 3, .height = 2}, 1, 5);
  ASSERT_OK_AND_ASSIGN(View<uint8_t> view, View<uint8_t>::Wrap(bytes, geometry));
  EXPECT_EQ(PrintToString(view), "u8 3x2 NCHW [[1, 2, 3], [4, 5, 6]]");
  EXPECT_EQ(view.Pointer({1, 1}), bytes + 6);
  EXPECT_EQ(view.Row(1).data(), bytes + 5);
  view.set_byte_stride(1, view.byte_stride(1) - 1);
  EXPECT_EQ(view(1, 1), 4);
  EXPECT_ERROR(View<uint8_t>::Wrap({bytes, 7}, geometry), "memory has 7 elements");
  EXPECT_ERROR(View<uint8_t>::Wrap(bytes, geometry, 1), "after index 1");
  EXPECT_ERROR(View<uint8_t>::Wrap(bytes, geometry, INT64_MIN), "after index");
  EXPECT_ERROR(View<uint8_t>::Wrap(bytes, {{3, 2}, {1, -5}}), "reaches from -5");
  EXPECT_ERROR(View<uint8_t>::Wrap(bytes, {{3}, {2}}), "expected stride 1 on axis 0");
  EXPECT_EQ((*View<uint8_t>::Wrap(bytes, {{3, 2}, {1, -5}}, 5))(0, 1), 1);
}

TEST(View, ChecksBoundsInDebugBuildsOnly) {
  int values[4] = {};
  EXPECT_DEBUG_DEATH(View<int>(values, {2, 1})(2, 0) = 1, "CanRead");
}

TEST(Crop, RefusesARegionOutsideItsParent) {
  ASSERT_OK_AND_ASSIGN(auto parent, Tensor<float>::Create({23, 17, 3}));
  for (const Region& outside :
       {Region{{24}, {13, 17, 3}}, Region{{15}, {13, 17, 3}}, Region{{0, 18}, {23, 8, 3}},
        Region{{0, 13}, {23, 8, 3}}, Region{{-1}, {1}}, Region{{1}, {INT64_MAX}}}) {
    EXPECT_ERROR(Crop(parent, outside), "within shape 23x17x3");
  }
  ASSERT_OK_AND_ASSIGN(const View<float> crop, Crop(parent, {{5, 2, 1}, {4, 3, 2}}));
  EXPECT_EQ(&crop(3, 2, 1), &parent(8, 4, 2));
  EXPECT_TRUE(crop.margin().empty());
  EXPECT_TRUE(Crop(parent, {{23, 17}, {0, 0}})->shape().empty());
}

TEST(Crop, SeesItsParentOnlyWhenAsked) {
  ASSERT_OK_AND_ASSIGN(auto parent, Tensor<float>::Create({3, 23, 17}, kNhwc));
  ASSERT_OK_AND_ASSIGN(const auto crop, CropRect(parent, {5, 2, 4, 3}, Surroundings::kParent));
  EXPECT_EQ(crop.margin(), (Padding{.top = 2, .right = 14, .bottom = 12, .left = 5}));
  EXPECT_EQ(&crop(0, -5, -2), parent.data());
  EXPECT_EQ(CropRect(crop, {1, 1, 1, 1}, Surroundings::kParent)->margin(), (Padding{3, 16, 13, 6}));
  EXPECT_TRUE(CropRect(crop, {1, 1, 1, 1})->margin().empty());
  EXPECT_TRUE(Flip(crop, 1)->margin().empty());
  const auto column = CropRect(*Slice(parent, 0, 0), {5, 0, 1, 17}, Surroundings::kParent);
  EXPECT_ERROR(column->AsRows(), "expected stride 4");
}

TEST(Crop, SpansNoMoreThanItsElements) {
  uint8_t bytes[20];
  ASSERT_OK_AND_ASSIGN(const auto corner, CropRect(View<uint8_t>(bytes, {5, 4}), {3, 2, 2, 2}));
  EXPECT_EQ(corner.data(), bytes + 13);
  EXPECT_EQ(corner.geometry().Span(1), (ByteRange{0, 7}));
}

TEST(Subview, RearrangesWithoutCopying) {
  std::vector<int> values = Iota(12);
  const View<int> view(values.data(), {3, 2, 2});
  EXPECT_THAT(Values(*Slice(view, 0, 1)), ElementsAre(1, 4, 7, 10));
  EXPECT_THAT(Values(*Permute(*Slice(view, 2, 1), {1, 0})), ElementsAre(6, 9, 7, 10, 8, 11));
  EXPECT_THAT(Values(*Flip(*Slice(view, 2, 0), 0)), ElementsAre(2, 1, 0, 5, 4, 3));
  EXPECT_THAT(Values(*Broadcast(*Crop(view, {{}, {1, 2}}), {2, 2})), ElementsAre(0, 0, 3, 3));
  EXPECT_EQ((*InLayout(view, kNhwc))(1, 2, 0), view(2, 0, 1));
  EXPECT_EQ((*Reshape(view, {2, 6}))(1, 4), 9);
  EXPECT_ERROR(Slice(view, 3, 0), "axis is 3");
  EXPECT_ERROR(Slice(view, 0, 3), "index is 3");
  EXPECT_ERROR(Permute(view, {0, 0, 1}), "each axis");
  EXPECT_ERROR(Permute(view, {1, 0}), "each axis");
  EXPECT_ERROR(Flip(view, -1), "axis is -1");
  EXPECT_ERROR(Broadcast(view, {6, 2, 2}), "expected extent 3 on axis 0");
  EXPECT_ERROR(Reshape(view, {5}), "expected 12 elements");
  EXPECT_ERROR(Reshape(*Crop(view, {{}, {2, 2, 2}}), {8}), "without a copy");
}

StridedView<int> RandomSubview(StridedView<int> view, std::mt19937& random) {
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random()) % limit; };
  for (int step = 0; step < 3; ++step) {
    const int axis = static_cast<int>(below(3));
    Region region{{}, view.shape()};
    region.anchor[axis] = below(view.shape()[axis]);
    region.shape.Set(axis, 1 + below(view.shape()[axis] - region.anchor[axis]));
    const StridedView<int> choices[] = {*Flip(view, axis), *Permute(view, {1, 2, 0}),
                                        *Crop(view, region), *Crop(view, region)};
    view = choices[below(4)];
  }
  return view;
}

TEST(Subview, ReshapeKeepsTheOrderOrRefuses) {
  std::vector<int> values = Iota(4 * 6 * 4);
  std::mt19937 random(1);
  int reshaped = 0;
  for (int round = 0; round < 3000; ++round) {
    const StridedView<int> view = RandomSubview({values.data(), Shape{4, 6, 4}}, random);
    const int64_t count = view.shape().element_count();
    const int64_t first = std::gcd(count, 1 + static_cast<int64_t>(random() % 12));
    const int64_t second = std::gcd(count / first, 1 + static_cast<int64_t>(random() % 12));
    ASSERT_OK(Reshape(view, view.shape()));
    const auto result = Reshape(view, {first, second, count / first / second});
    if (!result.ok()) continue;
    ++reshaped;
    ASSERT_EQ(Values(*result), Values(view)) << view.geometry() << " as " << result->geometry();
  }
  EXPECT_GT(reshaped, 300);
}

TEST(Overlap, IsNeverMissed) {
  std::vector<int> values = Iota(4 * 6 * 4);
  const View<int> whole(values.data(), {4, 6, 4});
  std::mt19937 random(2);
  for (int round = 0; round < 5000; ++round) {
    const StridedView<int> a = RandomSubview(whole, random);
    const StridedView<int> b = RandomSubview(whole, random);
    const std::vector<int> in_a = Values(a);
    const std::vector<int> in_b = Values(b);
    if (std::ranges::find_first_of(in_a, in_b) != in_a.end()) {
      ASSERT_TRUE(MayOverlap(a.footprint(), b.footprint())) << a.geometry() << b.geometry();
    }
    ASSERT_EQ(Coincide(a.footprint(), b.footprint()), a.shape() == b.shape() && in_a == in_b);
    ASSERT_TRUE(a.geometry().HasDistinctElements(sizeof(int)));
  }
  EXPECT_FALSE(MayOverlap(Slice(whole, 0, 0)->footprint(), Slice(whole, 0, 1)->footprint()));
  EXPECT_FALSE(MayOverlap(CropRect(whole, {0, 0, 2, 6})->footprint(),
                          CropRect(whole, {2, 0, 2, 6})->footprint()));
  EXPECT_TRUE(MayOverlap(CropRect(whole, {0, 0, 2, 6}, Surroundings::kParent)->footprint(),
                         CropRect(whole, {2, 0, 2, 6})->footprint()));
}

TEST(Overlap, OfASingleByteInEachRowCounts) {
  uint8_t bytes[12];
  const View<uint8_t> whole(bytes, {6, 2});
  const View<uint8_t> left = *CropRect(whole, {0, 0, 3, 2});
  const View<uint8_t> right = *CropRect(whole, {2, 0, 3, 2});
  EXPECT_TRUE(MayOverlap(left.footprint(), right.footprint()));
  EXPECT_TRUE(MayOverlap(right.footprint(), left.footprint()));
}

TEST(Tensor, IsAlignedZeroedAndMovable) {
  ASSERT_OK_AND_ASSIGN(auto tensor,
                       Tensor<int>::CreateImage({.width = 2, .height = 1, .channels = 2}));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data()) % kAlignment, 0);
  const View<int> view = tensor;
  const Tensor<int> moved = std::move(tensor);
  view(1, 1, 0) = 7;
  EXPECT_EQ(PrintToString(moved), "s32 2x2x1 NHWC [[[0, 0], [0, 7]]]");
  EXPECT_TRUE(tensor.shape().empty());  // NOLINT(bugprone-use-after-move)
  EXPECT_ERROR(Tensor<int>::Create({int64_t{1} << 58}), "RESOURCE_EXHAUSTED");
}

TEST(AnyTensor, GivesATypedViewOnlyOfItsOwnType) {
  ASSERT_OK_AND_ASSIGN(auto tensor,
                       AnyTensor::Create(*TensorInfo::Create({4}, DataType::kQAsymm8)));
  EXPECT_OK(tensor.As<uint8_t>());
  EXPECT_ERROR(tensor.As<int8_t>(), "has type qasymm8; expected s8");
  EXPECT_ERROR(std::as_const(tensor).view().As<uint8_t>("output"), "output is read-only");
  EXPECT_ERROR(Tensor<float>::Adopt(std::move(tensor)), "expected f32");
  EXPECT_EQ(tensor.bytes().size(), 4);  // NOLINT(bugprone-use-after-move)
  const AnyView misaligned(tensor.bytes().data() + 1, DataType::kU16, Geometry::Dense({1}, 2));
  EXPECT_ERROR(misaligned.As<uint16_t>(), "expected a multiple of 2");
}

TEST(FeatureReader, TakesTheSameArgumentsInBothLayouts) {
  const std::vector<int> data = Iota(24);
  const FeatureReader interleaved(data.data(), {.width = 4, .height = 2, .channels = 3}, kNhwc);
  EXPECT_EQ(interleaved.at(2, 1, 3), 23);
  EXPECT_EQ(interleaved.at(1, 0, 2), 7);

  // Batch 0 and indices (1, 1, 0), from the slowest axis of each layout to the fastest.
  const Geometry strided{{2, 2, 2}, {4, 8, 24, 48}};
  EXPECT_EQ(FeatureReader(View<const int>(data.data(), strided), kNhwc).at(0, 0, 1, 1), 8);
  EXPECT_EQ(FeatureReader(View<const int>(data.data(), strided), kNchw).at(1, 1, 0), 8);
  EXPECT_EQ(FeatureReader(View<const int>(data.data(), {2, 2, 3}, kNhwc)).at(0, 1, 1), 6);
  EXPECT_EQ(FeatureReader(View<const int>(data.data(), {2, 2, 3})).at(0, 1, 1, 0), 6);
  EXPECT_EQ(FeatureReader(Ramp{}).at(0, 3, 5), 5);

  for (const Layout layout : {Layout::kNchw, Layout::kNhwc}) {
    const FeatureShape size{.width = 4, .height = 3, .channels = 2, .batches = 2};
    ASSERT_OK_AND_ASSIGN(auto tensor, Tensor<int>::Create(size.In(layout), layout));
    FeatureWriter writer(tensor);
    writer.at(1, 1, 2, 0) = 9;
    EXPECT_EQ(writer.feature_shape(), size);
    EXPECT_EQ(tensor.data()[layout == kNchw ? 44 : 41], 9);
  }
}

TEST(AnyAccessor, ForwardsReadsAndWrites) {
  int values[] = {1, 2, 3};
  const AnyAccessor any(View<int>(values, {3}, kNhwc));
  any(0) = any(2);
  any(1) = 8;
  EXPECT_THAT(values, ElementsAre(3, 8, 3));
  EXPECT_EQ(PrintToString(AnyAccessor<const int>(any)), "s32 3 NHWC [3, 8, 3]");
  EXPECT_EQ(AnyAccessor(Ramp{})(7, 1), 7);

  ASSERT_OK_AND_ASSIGN(const auto real, AnyAccessor<double>::Converting(View<int>(values, {3})));
  real(0) = real(1) * 0.45;
  EXPECT_EQ(values[0], 4);
  EXPECT_ERROR(AnyAccessor<double>::Converting(View<const int>(values, {3})), "read-only");
}

TEST(Print, ShowsFloatsExactlyAndShortensLargeTensors) {
  const float values[] = {0.1f, 1.0000001f, -3};
  EXPECT_EQ(ToString(View<const float>(values, {3})), "f32 3 NCHW [0.1, 1.0000001, -3]");
  EXPECT_EQ(ToString(View<const float>(values, {0, 3})), "f32 0x3 NCHW []");
  EXPECT_EQ(ToString(View<const int>(Iota(99).data(), {99})),
            "s32 99 NCHW [0, 1, 2, ..., 96, 97, 98]");
  EXPECT_LT(ToString(*Broadcast(View<const float>(values, {1}), {8, 8, 8, 8, 8, 8})).size(), 4000);
}

TEST(Ranges, LetTheStandardAlgorithmsWorkThroughPadding) {
  int values[] = {5, 3, 6, 99, 1, 4, 2};
  const View<int> view = ImageView(values, {.width = 3, .height = 2}, 16);
  std::ranges::sort(ElementsOf(*Flip(view, 0)));
  EXPECT_THAT(values, ElementsAre(3, 2, 1, 99, 6, 5, 4));
  for (const std::span<int> row : RowsOf(view)) std::ranges::reverse(row);
  EXPECT_THAT(values, ElementsAre(1, 2, 3, 99, 4, 5, 6));
  EXPECT_TRUE(std::ranges::equal(ElementsOf(view) | std::views::reverse | std::views::take(4),
                                 std::vector{6, 5, 4, 3}));
  EXPECT_EQ(RowsOf(View<int>(values, {7})).size(), 1);
  EXPECT_EQ(RowsOf(View<int>(values, {1, 3, 2})).begin()[4].data(), values + 4);
  EXPECT_TRUE(std::ranges::empty(RowsOf(View<int>(values, {0, 3}))));
  EXPECT_TRUE(Values(View<int>(values, {3, 0})).empty());
}

TEST(Planes, FindTheChromaOfEachFormatAtOddSizes) {
  for (const auto& [format, size, u, v] : {std::tuple{Format::kNv12, 17, 15, 16},
                                           {Format::kNv21, 17, 16, 15},
                                           {Format::kIyuv, 17, 12, 16},
                                           {Format::kYuv444, 27, 13, 22}}) {
    ASSERT_OK_AND_ASSIGN(PlanarImage image, PlanarImage::Create(format, 3, 3));
    ASSERT_EQ(image.bytes().size(), size) << format;
    std::iota(image.bytes().begin(), image.bytes().end(), 0);
    const Planes<View<const uint8_t>> planes = image.planes();
    EXPECT_EQ(planes.y()(2, 2), 8);
    EXPECT_EQ(planes.u().shape(), format == Format::kYuv444 ? Shape(3, 3) : Shape(2, 2));
    EXPECT_EQ(planes.u()(1, 1), u) << format;
    EXPECT_EQ(planes.v()(1, 1), v) << format;
  }
  EXPECT_EQ(PlaneInfo(Format::kNv12, 5, 3, 1)->shape(), Shape(3, 2));
  EXPECT_EQ(PlaneInfo(Format::kNv12, 5, 3, 1)->format(), Format::kUv88);
  EXPECT_TRUE(PlanarImage::Create(Format::kIyuv, 0, 4)->bytes().empty());
}

TEST(Planes, WrapAFrameAndRefuseOneThatDoesNotFit) {
  std::vector<uint8_t> frame(20);
  const std::span<uint8_t> memory = frame;
  ASSERT_OK_AND_ASSIGN(const auto planes, WrapPlanes(memory, Format::kNv12, 4, 2, 8));
  EXPECT_EQ(&planes.v()(1, 0), &frame[19]);
  EXPECT_EQ(WrapPlanes(memory, Format::kIyuv, 4, 2, 6)->v().data(), &frame[15]);
  EXPECT_ERROR(WrapPlanes(memory.first(19), Format::kNv12, 4, 2, 8), "expected at least 20");
  EXPECT_ERROR(WrapPlanes(memory, Format::kNv12, 3, 2, 3), "4 bytes in a row of plane 1");
  EXPECT_ERROR(WrapPlanes(memory, Format::kNv12, 4, 4, INT64_MAX / 2), "overflows");
  EXPECT_ERROR(WrapPlanes(memory, Format::kNv12, -4, 2), "negative");
  EXPECT_ERROR(WrapPlanes(memory, Format::kRgb888, 1, 1), "format is RGB888");
  EXPECT_ERROR(Planes<View<uint8_t>>::Create(Format::kNv12, planes.y(), planes.y()),
               "plane 1 is 4x2 NCHW; expected 2x2x1 NHWC");
  EXPECT_ERROR(Planes<View<uint8_t>>::Create(Format::kYuv444, planes.y(), planes.y()), "plane 2");
  EXPECT_ERROR(PlaneInfo(Format::kNv12, 4, 2, 2), "plane is 2");
}

}  // namespace
}  // namespace weft
