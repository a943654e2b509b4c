module;

#include <cstdint>
#include <string_view>

#include "tensor/status_macros.h"

module weft.tensor.any_view;

namespace weft {

absl::Status AnyView::ValidateInput(std::string_view name) const {
  const int size = SizeOf(type_);
  if (size == 0) return absl::InvalidArgumentError(absl::StrCat(name, " has no data type"));
  WEFT_RETURN_IF_ERROR(geometry_.Validate(name, size));
  if (data_ == nullptr && !shape().empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " has shape ", shape(), " but a null pointer"));
  }
  if ((reinterpret_cast<uintptr_t>(data_) & (size - 1)) != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " starts at 0x", absl::Hex(data_), "; expected a multiple of ", size));
  }
  return absl::OkStatus();
}

absl::Status AnyView::ExpectWritable(std::string_view name) const {
  if (writable_) return ValidateInput(name);
  return absl::InvalidArgumentError(absl::StrCat(name, " is read-only; expected a writable view"));
}

absl::Status AnyView::ValidateOutput(std::string_view name) const {
  WEFT_RETURN_IF_ERROR(ExpectWritable(name));
  if (geometry_.HasDistinctElements(SizeOf(type_))) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(name, " is ", geometry_, "; expected elements that do not overlap each other"));
}

absl::Status AnyView::ExpectType(std::string_view name, DataType expected) const {
  if (StorageType(type_) == StorageType(expected)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(name, " has type ", type_, "; expected ", expected));
}

}  // namespace weft
