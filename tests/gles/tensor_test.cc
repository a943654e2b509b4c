#include <array>
#include <cstdint>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "tests/status_matchers.h"
// This one imports modules, so it comes last.
#include "tests/accessor_conformance.h"

import weft.gles;
import weft.tensor;

namespace weft {
namespace {

using ::testing::ElementsAre;

static_assert(Mappable<gles::Tensor<float>>);
static_assert(RowContiguousAccessor<gles::Mapping<float, true>>);
static_assert(WritableAccessor<gles::Mapping<float>>);
static_assert(!WritableAccessor<gles::Mapping<const float>>);
static_assert(!std::convertible_to<const gles::Tensor<float>&, gles::View<float>>);
static_assert(!ReadableAccessor<gles::View<float>>);

template <class Source>
std::vector<ValueOf<Source>> Values(const Source& source) {
  std::vector<ValueOf<Source>> values(source.shape().element_count());
  EXPECT_OK(gles::Download(source,
                           View<ValueOf<Source>>(values.data(), source.shape(), source.layout())));
  return values;
}

class GlesTensorTest : public ::testing::TestWithParam<gles::Transfers> {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(context, gles::Context::Create({.transfers = GetParam()}));
  }

  // A dense tensor holding 1, 2, 3, ...
  template <class T>
  gles::Tensor<T> Counting(const Shape& shape, Layout layout = Layout::kNchw) {
    std::vector<T> values(shape.element_count());
    std::iota(values.begin(), values.end(), T{1});
    return gles::ToDevice(context, View<T>(values.data(), shape, layout)).value();
  }

  // Copies between random crops and flips, and checks every element of the destination's tensor.
  template <class T>
  void CheckRandomCopies() {
    std::mt19937 random(sizeof(T));
    const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
    for (int trial = 0; trial < 60; ++trial) {
      const Shape whole{std::array{13, 16, 150, 3}[trial % 4], 5, 3};
      const Shape part{1 + below(whole[0]), 1 + below(5), 1 + below(3)};
      const auto place = [&] {
        return Region{{below(whole[0] - part[0] + 1), below(6 - part[1]), below(4 - part[2])},
                      part};
      };
      const Region from = place();
      const Region to = place();
      const int flipped = static_cast<int>(below(5));
      gles::Tensor<T> source = Counting<T>(whole);
      gles::Tensor<T> other = Counting<T>(whole);
      gles::Tensor<T>& destination = trial % 3 == 0 ? source : other;

      const std::vector<T> before = Values(source);
      std::vector<T> expected = before;
      for (int64_t i = 0; i < part.element_count(); ++i) {
        const Coordinates at = part.CoordinatesOf(i);
        Coordinates target = at;
        if (flipped < 3) target[flipped] = part[flipped] - 1 - at[flipped];
        expected[whole.IndexOf(to.anchor + target)] = before[whole.IndexOf(from.anchor + at)];
      }
      gles::View<T> target = Crop(destination, to).value();
      if (flipped < 3) target = Flip(target, flipped).value();
      ASSERT_OK(gles::Copy(Crop(source, from).value(), target));
      ASSERT_EQ(Values(destination), expected) << from << " to " << to << ", flip " << flipped;
    }
  }

  gles::Context context;
};

INSTANTIATE_TEST_SUITE_P(Transfers, GlesTensorTest,
                         ::testing::Values(gles::Transfers::kDirect, gles::Transfers::kStaged));

TEST_P(GlesTensorTest, StartsZeroedInWholeGranules) {
  ASSERT_OK_AND_ASSIGN(const auto tensor, gles::Tensor<uint8_t>::Create(context, {3}));
  EXPECT_THAT(Values(tensor), ElementsAre(0, 0, 0));
  EXPECT_EQ(tensor.buffer().size(), 16);
}

TEST_P(GlesTensorTest, EmptyTensorsNeedNoSpecialCase) {
  for (const Shape& shape : {Shape{0, 15}, Shape{15, 0}}) {
    ASSERT_OK_AND_ASSIGN(TensorInfo info, TensorInfo::Create(shape, Format::kF32));
    ASSERT_OK(info.ExtendPadding({.right = 16 - shape[0]}));
    ASSERT_OK_AND_ASSIGN(auto tensor, gles::Tensor<float>::FromInfo(context, info));
    EXPECT_OK(tensor.MapWrite());
    EXPECT_OK(gles::Copy(tensor, tensor));
    EXPECT_OK(gles::Fill(tensor, 1));
    EXPECT_TRUE(Values(tensor).empty());
  }
  EXPECT_EQ(context.statistics().dispatches, 0);
}

TEST_P(GlesTensorTest, MappingShowsTheMetadataAndThePadding) {
  ASSERT_OK_AND_ASSIGN(TensorInfo info, TensorInfo::Create({3, 2}, Format::kF32));
  ASSERT_OK(info.ExtendPadding({.right = 1}));
  ASSERT_OK_AND_ASSIGN(auto tensor, gles::Tensor<float>::FromInfo(context, info));
  const float dense[] = {1, 2, 3, 4, 5, 6};
  ASSERT_OK(gles::Upload(View<const float>(dense, {3, 2}), tensor));

  ASSERT_OK_AND_ASSIGN(const auto mapping, tensor.MapRead());
  EXPECT_EQ(mapping.info().format(), Format::kF32);
  EXPECT_EQ(mapping.info().padding().right, 1);
  EXPECT_EQ(mapping.bytes().size(), 32);
  EXPECT_EQ(mapping(0, 1), 4);
  EXPECT_EQ(&mapping(0, 1), reinterpret_cast<float*>(&mapping.bytes()[16]));
  EXPECT_EQ(mapping.data()[3], 0);
  EXPECT_THAT(Values(tensor), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST_P(GlesTensorTest, WritingACropKeepsItsNeighboursAndFetchesNothing) {
  gles::Tensor<uint8_t> tensor = Counting<uint8_t>({3, 3});
  const gles::Statistics before = context.statistics();
  {
    ASSERT_OK_AND_ASSIGN(const auto mapping,
                         gles::MapWrite(CropRect(tensor, {1, 0, 1, 2}).value()));
    mapping(0, 0) = 20;
    mapping(0, 1) = 50;
  }
  EXPECT_EQ(context.statistics().bytes_downloaded, before.bytes_downloaded);
  EXPECT_EQ(context.statistics().bytes_uploaded, before.bytes_uploaded + 2);
  EXPECT_THAT(Values(tensor), ElementsAre(1, 20, 3, 4, 50, 6, 7, 8, 9));
  EXPECT_EQ(context.statistics().bytes_uploaded, before.bytes_uploaded + 2);
}

TEST_P(GlesTensorTest, ReadersShareAndAWriterIsAlone) {
  gles::Tensor<int32_t> tensor = Counting<int32_t>({4});
  gles::Tensor<int32_t> other = Counting<int32_t>({4});
  {
    ASSERT_OK_AND_ASSIGN(auto first, tensor.MapRead());
    ASSERT_OK_AND_ASSIGN(const auto second, gles::MapRead(Flip(tensor, 0).value()));
    EXPECT_OK(first.Unmap());
    EXPECT_EQ(second(0), 4);
    EXPECT_ERROR(tensor.MapWrite(), "already mapped for reading");
    EXPECT_ERROR(gles::Copy(tensor, other), "is mapped");
  }
  ASSERT_OK_AND_ASSIGN(auto writer, tensor.MapReadWrite());
  EXPECT_ERROR(tensor.MapWrite(), "already mapped for writing");
  EXPECT_ERROR(tensor.MapRead(), "already mapped for writing");
  writer(2) += 10;
  auto moved = std::move(writer);
  writer = {};
  EXPECT_ERROR(gles::Copy(other, tensor), "is mapped");
  EXPECT_OK(moved.Unmap());
  EXPECT_OK(moved.Unmap());
  EXPECT_THAT(Values(tensor), ElementsAre(1, 2, 13, 4));
}

TEST_P(GlesTensorTest, CopiesBetweenAnyViews) {
  CheckRandomCopies<uint8_t>();
  CheckRandomCopies<int16_t>();
  CheckRandomCopies<float>();
  CheckRandomCopies<double>();
}

TEST_P(GlesTensorTest, CopiesBetweenLayouts) {
  const gles::Tensor<uint8_t> planar = Counting<uint8_t>({2, 1, 3});
  ASSERT_OK_AND_ASSIGN(auto packed, gles::Tensor<uint8_t>::CreateImage(context, {2, 1, 3}));
  ASSERT_OK(gles::Copy(planar, packed));
  EXPECT_THAT(Values(packed), ElementsAre(1, 3, 5, 2, 4, 6));
}

TEST_P(GlesTensorTest, CopiesFromEveryOrderOfAxes) {
  const auto check = [&]<class T>(const gles::Tensor<T>& source) {
    for (const auto [x, y, z] : {std::array{0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}}) {
      const gles::View<const T> permuted = Permute(source, {x, y, z}).value();
      gles::Tensor<T> destination = gles::Tensor<T>::Create(context, permuted.shape()).value();
      ASSERT_OK(gles::Copy(permuted, destination));
      EXPECT_EQ(Values(destination), Values(permuted)) << x << y << z;
    }
  };
  check(Counting<uint8_t>({3, 141, 19}));
  check(Counting<int16_t>({3, 71, 19}));
  check(Counting<float>({3, 41, 19}));
}

TEST_P(GlesTensorTest, FillsAViewAndUploadsNothing) {
  const auto check = [&]<class T>(gles::Tensor<T> tensor) {
    std::vector<T> expected = Values(tensor);
    for (int i = 0; i < 2 * 40; ++i) expected[i] = i % 40 > 0 && i % 40 < 38 ? T{77} : expected[i];
    const int64_t uploaded = context.statistics().bytes_uploaded;
    ASSERT_OK(gles::Fill(CropRect(tensor, {1, 0, 37, 2}).value(), 77));
    EXPECT_EQ(context.statistics().bytes_uploaded, uploaded);
    EXPECT_EQ(Values(tensor), expected);
  };
  check(Counting<uint8_t>({40, 3}));
  check(Counting<int16_t>({40, 3}));
  check(Counting<double>({40, 3}));
}

TEST_P(GlesTensorTest, LargeTransfersChangeLayoutAndType) {
  ASSERT_OK_AND_ASSIGN(auto planar, Tensor<int32_t>::Create({601, 499, 3}));
  std::iota(planar.data(), planar.data() + planar.shape().element_count(), 0);
  ASSERT_OK_AND_ASSIGN(auto packed, gles::Tensor<float>::CreateImage(context, {601, 499, 3}));
  ASSERT_OK(gles::Upload(planar, Flip(packed, 2).value()));
  EXPECT_EQ(packed.MapRead().value()(2, 7, 498), planar(7, 0, 2));
  ASSERT_OK_AND_ASSIGN(auto back, Tensor<int32_t>::Create(planar.shape()));
  ASSERT_OK(gles::Download(packed, Flip(back, 1).value()));
  EXPECT_OK(Compare(back, planar));
  EXPECT_OK(Compare(gles::ToHost(gles::ToDevice(context, planar).value()).value(), planar));
}

TEST_P(GlesTensorTest, RefusesViewsThatDoNotFit) {
  gles::Tensor<float> tensor = Counting<float>({4});
  float host[5] = {};
  EXPECT_ERROR(gles::Upload(View<float>(host, {5}), tensor), "destination");
  EXPECT_ERROR(gles::Upload(View<float>(host, {4}), std::as_const(tensor)), "read-only");
  EXPECT_ERROR(gles::MapRead(tensor.view().Rebased(4, tensor.view().geometry())), "does not fit");
  EXPECT_ERROR(gles::MapRead(gles::View<float>()), "no buffer");
  EXPECT_ERROR(gles::Copy(Counting<int32_t>({4}), tensor), "has type f32; expected s32");
  EXPECT_ERROR(gles::Tensor<float>::Create(context, {1 << 20, 1 << 20}), "STORAGE_BLOCK_SIZE");
  EXPECT_THAT(Values(tensor), ElementsAre(1, 2, 3, 4));
}

TEST_P(GlesTensorTest, APendingReadIsASnapshot) {
  gles::Tensor<int32_t> tensor = Counting<int32_t>({3});
  ASSERT_OK_AND_ASSIGN(auto pending, gles::StartRead(tensor));
  ASSERT_OK(gles::Copy(Flip(tensor, 0).value(), tensor));
  ASSERT_OK(context.Finish());
  EXPECT_TRUE(pending.Ready().value());
  ASSERT_OK_AND_ASSIGN(const auto mapping, pending.Wait(10));
  EXPECT_THAT(std::vector(mapping.data(), mapping.data() + 3), ElementsAre(1, 2, 3));
  EXPECT_THAT(Values(tensor), ElementsAre(3, 2, 1));
  EXPECT_ERROR(pending.Wait(10), "no read is pending");
}

TEST_P(GlesTensorTest, AFrameLoopStopsAllocating) {
  gles::Tensor<float> tensor = Counting<float>({64});
  std::vector<float> host(64);
  int64_t settled = 0;
  for (int frame = 0; frame < 20; ++frame) {
    ASSERT_OK(gles::Upload(View<float>(host.data(), {64}), tensor));
    ASSERT_OK(gles::Copy(Flip(tensor, 0).value(), tensor));
    ASSERT_OK(gles::Download(tensor, View<float>(host.data(), {64})));
    if (frame == 1) settled = context.statistics().buffer_allocations;
  }
  EXPECT_EQ(context.statistics().buffer_allocations, settled);
}

// The mapping is all that keeps the tensor and the context alive.
struct MappedTensor {
  gles::Mapping<float, true> Make(const Shape& shape, Layout layout) {
    TensorInfo info = TensorInfo::Create(shape, DataType::kF32, layout).value();
    EXPECT_OK(info.ExtendPadding(Padding::All(1)));
    const gles::Context context = gles::Context::Create().value();
    return gles::Tensor<float>::FromInfo(context, info)->MapReadWrite().value();
  }
};

}  // namespace

INSTANTIATE_TYPED_TEST_SUITE_P(Gles, AccessorConformance, MappedTensor);

}  // namespace weft
