module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "dlpack/dlpack.h"
#include "tensor/status_macros.h"

module weft.tensor.adapters.dlpack;

namespace weft {
namespace {

DLDataType DlpackTypeOf(DataType type) {
  const DLDataTypeCode code = type == DataType::kBF16 ? kDLBfloat
                              : IsFloat(type)         ? kDLFloat
                              : IsSigned(type)        ? kDLInt
                                                      : kDLUInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(SizeOf(type) * 8), 1};
}

absl::StatusOr<DataType> DataTypeOf(DLDataType given) {
  const int code = given.code == kDLBool && given.bits == 8 ? int{kDLUInt} : given.code;
  for (auto type = DataType::kU8; type <= DataType::kF64;
       type = DataType(static_cast<int>(type) + 1)) {
    const DLDataType known = DlpackTypeOf(type);
    if (code == known.code && given.bits == known.bits && given.lanes == 1) return type;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("dtype has code ", given.code, ", ", given.bits, " bits and ", given.lanes,
                   " lanes; expected one lane of an integer, bool, float or bfloat16"));
}

template <class Managed>
std::shared_ptr<void> Own(Managed* tensor) {
  return std::shared_ptr<Managed>(tensor, [](Managed* self) {
    if (self->deleter != nullptr) self->deleter(self);
  });
}

struct Exported {
  DLManagedTensorVersioned managed;
  int64_t shape[kMaxRank];
  int64_t strides[kMaxRank];
  std::shared_ptr<void> owner;
};

}  // namespace

absl::StatusOr<AnyView> FromDlpack(const DLTensor& tensor, Layout layout) {
  const DLDeviceType device = tensor.device.device_type;
  if (device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost) {
    return absl::InvalidArgumentError(
        absl::StrCat("device type is ", int{device}, "; expected host memory"));
  }
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    return absl::InvalidArgumentError(
        absl::StrCat("ndim is ", tensor.ndim, "; expected 0 to ", kMaxRank, ", and a shape"));
  }
  WEFT_ASSIGN_OR_RETURN(const DataType type, DataTypeOf(tensor.dtype));
  const int64_t size = SizeOf(type);
  Shape shape{1};
  for (int axis = 0; axis < tensor.ndim; ++axis)
    shape.Set(axis, tensor.shape[tensor.ndim - 1 - axis]);
  // Before DLPack 1.2, a dense tensor could leave its strides out.
  Geometry geometry = Geometry::Dense(shape, size, layout);
  for (int axis = 0; axis < tensor.ndim && tensor.strides != nullptr; ++axis) {
    const int64_t stride = tensor.strides[tensor.ndim - 1 - axis];
    if (shape[axis] > 1 && __builtin_mul_overflow(stride, size, &geometry.strides[axis])) {
      return absl::InvalidArgumentError(
          absl::StrCat("a stride is ", stride, ", whose size in bytes overflows 64 bits"));
    }
  }
  auto* const data = static_cast<std::byte*>(tensor.data);
  const AnyView view(data == nullptr ? nullptr : data + tensor.byte_offset, type, geometry);
  WEFT_RETURN_IF_ERROR(view.ValidateInput("tensor"));
  return view;
}

absl::StatusOr<SharedView> AdoptDlpack(DLManagedTensorVersioned* tensor, Layout layout) {
  if (tensor == nullptr) return absl::InvalidArgumentError("tensor is null");
  std::shared_ptr<void> owner = Own(tensor);
  // Under another major version, only the deleter is known to be where this header has it.
  if (tensor->version.major != DLPACK_MAJOR_VERSION) {
    return absl::InvalidArgumentError(absl::StrCat("the major version is ", tensor->version.major,
                                                   "; expected ", DLPACK_MAJOR_VERSION));
  }
  WEFT_ASSIGN_OR_RETURN(AnyView view, FromDlpack(tensor->dl_tensor, layout));
  if ((tensor->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0) {
    view = AnyView(static_cast<const void*>(view.bytes()), view.type(), view.geometry());
  }
  return SharedView{view, std::move(owner)};
}

absl::StatusOr<SharedView> AdoptDlpack(DLManagedTensor* tensor, Layout layout) {
  if (tensor == nullptr) return absl::InvalidArgumentError("tensor is null");
  std::shared_ptr<void> owner = Own(tensor);
  WEFT_ASSIGN_OR_RETURN(const AnyView view, FromDlpack(tensor->dl_tensor, layout));
  return SharedView{view, std::move(owner)};
}

absl::StatusOr<DLManagedTensorVersioned*> ToDlpack(const AnyView& view,
                                                   std::shared_ptr<void> owner) {
  WEFT_RETURN_IF_ERROR(view.ValidateInput("view"));
  const int rank = std::max(view.shape().rank(), 1);
  auto* const exported = new Exported;
  exported->owner = std::move(owner);
  for (int axis = 0; axis < rank; ++axis) {
    exported->shape[rank - 1 - axis] = view.shape()[axis];
    exported->strides[rank - 1 - axis] = view.geometry().strides[axis] / SizeOf(view.type());
  }
  exported->managed = {
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = exported,
      .deleter =
          [](DLManagedTensorVersioned* self) { delete static_cast<Exported*>(self->manager_ctx); },
      .flags = view.writable() ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY,
      .dl_tensor = {.data = view.shape().empty() ? nullptr : view.bytes(),
                    .device = {kDLCPU, 0},
                    .ndim = rank,
                    .dtype = DlpackTypeOf(view.type()),
                    .shape = exported->shape,
                    .strides = exported->strides,
                    .byte_offset = 0}};
  return &exported->managed;
}

}  // namespace weft
