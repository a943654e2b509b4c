#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "dlpack/dlpack.h"
#include "experimental/mdspan"
#include "tests/status_matchers.h"

import weft.tensor;
import weft.tensor.adapters.dlpack;
import weft.tensor.adapters.mdspan;

namespace weft {
namespace {

namespace stdex = std::experimental;
using ::testing::ElementsAre;

template <class T, class L = stdex::layout_stride, class Index = int>
using Matrix = stdex::mdspan<T, stdex::dextents<Index, 2>, L>;

template <class M, class A>
concept BecomesMdspan = requires(A accessor) { ToMdspan<M>(accessor); };

static_assert(BecomesMdspan<Matrix<const int>, View<int>>);
static_assert(!BecomesMdspan<Matrix<int>, View<const int>> &&
              !BecomesMdspan<Matrix<float>, View<int>>);
static_assert(!WritableAccessor<decltype(FromMdspan(Matrix<const int>()))>);
static_assert(!StridedMdspan<stdex::mdspan<int, stdex::dextents<int, 7>>>);

TEST(Mdspan, BecomesAViewWithItsAxesReversed) {
  int values[] = {1, 2, 3, 4, 5, 6};
  EXPECT_EQ(ToString(FromMdspan(Matrix<int, stdex::layout_right>(values, 2, 3))),
            "s32 3x2 NCHW [[1, 2, 3], [4, 5, 6]]");
  EXPECT_EQ(ToString(FromMdspan(Matrix<int, stdex::layout_left>(values, 2, 3))),
            "s32 3x2 NCHW [[1, 3, 5], [2, 4, 6]]");
  EXPECT_EQ(&FromMdspan(stdex::mdspan<int, stdex::extents<int>>(values))(0), values);
}

TEST(Mdspan, IsMadeOfAViewThatItCanDescribe) {
  int values[] = {1, 2, 3, 4, 5, 6};
  const View<int> view(values, {3, 2});
  ASSERT_OK_AND_ASSIGN(const auto crop, ToMdspan<Matrix<int>>(*CropRect(view, {1, 0, 2, 2})));
  EXPECT_EQ((&crop[std::array{1, 0}]), &values[4]);
  using Dense = Matrix<int, stdex::layout_right>;
  EXPECT_EQ(ToMdspan<Dense>(view)->extent(1), 3);
  EXPECT_EQ(ToMdspan<Dense>(View<int>(values, {0, 2}))->size(), 0);
  EXPECT_OK(ToMdspan<Matrix<int, stdex::layout_left>>(*Permute(view, {1, 0})));

  EXPECT_ERROR(ToMdspan<Dense>(*CropRect(view, {1, 0, 2, 2})), "strides of the mdspan's layout");
  EXPECT_ERROR(ToMdspan<Matrix<int>>(*Flip(view, 1)), "positive strides");
  EXPECT_ERROR(ToMdspan<Matrix<int>>(*Broadcast(View<int>(values, {3}), {3, 2})), "do not overlap");
  EXPECT_ERROR(ToMdspan<Matrix<int>>(View<int>(values, {1, 3, 2})), "at most 2 axes");
  EXPECT_ERROR(ToMdspan<stdex::mdspan<int, stdex::extents<int, 3, 2>>>(view), "extent 2 on axis 0");
  EXPECT_ERROR(ToMdspan<Matrix<int, stdex::layout_stride, int8_t>>(View<int>(values, {20, 20})),
               "index type");
}

// The array values[::-1, :] of shape (2, 3), as NumPy would export it.
class Dlpack : public ::testing::Test {
 protected:
  int16_t values[6] = {1, 2, 3, 4, 5, 6};
  int64_t shape[2] = {2, 3};
  int64_t strides[2] = {-3, 1};
  int deleted = 0;
  DLManagedTensorVersioned managed{
      .version = {1, 0},
      .manager_ctx = &deleted,
      .deleter = [](DLManagedTensorVersioned* self) { ++*static_cast<int*>(self->manager_ctx); },
      .flags = 0,
      .dl_tensor = {values, {kDLCPU, 0}, 2, {kDLInt, 16, 1}, shape, strides, 6}};
  DLTensor& tensor = managed.dl_tensor;
};

TEST_F(Dlpack, IsViewedWithItsAxesReversed) {
  EXPECT_EQ(ToString(*FromDlpack(tensor)->As<int16_t>()), "s16 3x2 NCHW [[4, 5, 6], [1, 2, 3]]");
  tensor.strides = nullptr;
  tensor.byte_offset = 0;
  EXPECT_EQ(ToString(*FromDlpack(tensor)->As<int16_t>()), "s16 3x2 NCHW [[1, 2, 3], [4, 5, 6]]");
  tensor.ndim = 0;
  tensor.shape = nullptr;
  tensor.dtype = {kDLBool, 8, 1};
  EXPECT_EQ(ToString(*FromDlpack(tensor)->As<uint8_t>()), "u8 1 NCHW [1]");
}

TEST_F(Dlpack, IsRefusedIfWeftCannotViewIt) {
  const auto with = [&](auto change) {
    DLTensor changed = tensor;
    change(changed);
    return FromDlpack(changed);
  };
  EXPECT_ERROR(with([](DLTensor& t) { t.device.device_type = kDLCUDA; }), "device type is 2");
  EXPECT_ERROR(with([](DLTensor& t) { t.dtype = {kDLComplex, 64, 1}; }), "code 5, 64 bits");
  EXPECT_ERROR(with([](DLTensor& t) { t.dtype = {kDLFloat, 32, 4}; }), "4 lanes");
  EXPECT_ERROR(with([](DLTensor& t) { t.dtype = {kDLInt, 4, 1}; }), "4 bits");
  EXPECT_ERROR(with([](DLTensor& t) { t.ndim = 7; }), "ndim is 7");
  EXPECT_ERROR(with([](DLTensor& t) { t.shape = nullptr; }), "and a shape");
  EXPECT_ERROR(with([](DLTensor& t) { t.data = nullptr; }), "null pointer");
  EXPECT_ERROR(with([](DLTensor& t) { t.byte_offset = 7; }), "multiple of 2");
  EXPECT_ERROR(with([](DLTensor& t) { t.strides[0] = INT64_MAX; }), "overflows");
}

TEST_F(Dlpack, IsDeletedOnceWhetherAdoptedOrRefused) {
  managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  {
    ASSERT_OK_AND_ASSIGN(SharedView first, AdoptDlpack(&managed));
    const SharedView second = std::exchange(first, {});
    EXPECT_ERROR(second.view.As<int16_t>(), "read-only");
    EXPECT_EQ(deleted, 0);
  }
  EXPECT_EQ(deleted, 1);
  managed.version.major = 2;
  EXPECT_ERROR(AdoptDlpack(&managed), "major version is 2");
  EXPECT_EQ(deleted, 2);

  DLManagedTensor legacy{tensor, nullptr, nullptr};
  EXPECT_TRUE(AdoptDlpack(&legacy)->view.writable());
}

TEST_F(Dlpack, IsExportedWithItsStridesConstnessAndOwner) {
  auto owner = std::make_shared<int>();
  ASSERT_OK_AND_ASSIGN(DLManagedTensorVersioned* const exported,
                       ToDlpack(*Flip(View<const int16_t>(values, {3, 2}), 1), owner));
  const DLTensor& out = exported->dl_tensor;
  EXPECT_EQ(out.data, values + 3);
  EXPECT_THAT(std::vector(out.shape, out.shape + out.ndim), ElementsAre(2, 3));
  EXPECT_THAT(std::vector(out.strides, out.strides + out.ndim), ElementsAre(-3, 1));
  EXPECT_EQ(exported->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  EXPECT_EQ(owner.use_count(), 2);
  exported->deleter(exported);
  EXPECT_EQ(owner.use_count(), 1);
}

TEST_F(Dlpack, CarriesAnOwningTensorOfEachTypeThereAndBack) {
  for (int code = 1; code <= static_cast<int>(DataType::kQAsymm16); ++code) {
    const auto type = static_cast<DataType>(code);
    ASSERT_OK_AND_ASSIGN(AnyTensor owner, AnyTensor::Create(*TensorInfo::Create({3, 2}, type)));
    const std::byte* const data = owner.bytes().data();
    ASSERT_OK_AND_ASSIGN(const SharedView back, AdoptDlpack(ToDlpack(std::move(owner)).value()));
    EXPECT_EQ(back.view.bytes(), data);
    EXPECT_EQ(back.view.type(), StorageType(type));
    EXPECT_EQ(back.view.shape(), Shape(3, 2));
  }
  EXPECT_TRUE(AdoptDlpack(ToDlpack(*Tensor<float>::Create({0, 2})).value())->view.shape().empty());
}

}  // namespace
}  // namespace weft
