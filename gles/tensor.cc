module;

#include <memory>
#include <utility>

#include "tensor/status_macros.h"

module weft.gles.tensor;

import weft.gles.transfer;

namespace weft::gles {

AnyTensor& AnyTensor::operator=(AnyTensor&& other) noexcept {
  info_ = std::exchange(other.info_, nullptr);
  view_ = std::exchange(other.view_, {});
  read_only_ = std::exchange(other.read_only_, {});
  return *this;
}

absl::StatusOr<AnyTensor> AnyTensor::Create(const Context& context, TensorInfo info) {
  WEFT_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Create(context, info.total_size()));
  return Wrap(std::move(buffer), std::move(info));
}

absl::StatusOr<AnyTensor> AnyTensor::Wrap(Buffer buffer, TensorInfo info) {
  if (info.total_size() > buffer.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("buffer has ", buffer.size(), " bytes; info needs ", info.total_size()));
  }
  AnyTensor tensor;
  tensor.view_ = AnyView(std::move(buffer), info.offset(), info.data_type(), info.geometry());
  WEFT_RETURN_IF_ERROR(tensor.view_.ValidateInput("the tensor"));
  tensor.read_only_ = tensor.view_.ReadOnly();
  info.set_resizable(false);
  tensor.info_ = std::make_shared<const TensorInfo>(std::move(info));
  return tensor;
}

const TensorInfo& AnyTensor::info() const { return info_ ? *info_ : AnyMapping().info(); }

absl::Status AnyTensor::SetValidRegion(const Region& region) {
  TensorInfo changed = info();
  WEFT_RETURN_IF_ERROR(changed.SetValidRegion(region));
  info_ = std::make_shared<const TensorInfo>(std::move(changed));
  return absl::OkStatus();
}

absl::StatusOr<AnyMapping> AnyTensor::MapRead() const {
  return AnyMapping::Create(read_only_, internal::Access::kRead, info_);
}

absl::StatusOr<AnyMapping> AnyTensor::MapWrite() {
  return AnyMapping::Create(view_, internal::Access::kWrite, info_);
}

absl::StatusOr<AnyMapping> AnyTensor::MapReadWrite() {
  return AnyMapping::Create(view_, internal::Access::kReadWrite, info_);
}

}  // namespace weft::gles
