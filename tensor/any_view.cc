module;

#include <cstdint>
#include <string_view>

#include "tensor/status_macros.h"

module weft.tensor.any_view;

import weft.tensor.checks;

namespace weft {

absl::Status AnyView::ValidateInput(std::string_view name) const {
  WEFT_RETURN_IF_ERROR(checks::Elements(name, type_, geometry_));
  WEFT_RETURN_IF_ERROR(checks::Pointer(name, data_, shape()));
  const int size = SizeOf(type_);
  if ((reinterpret_cast<uintptr_t>(data_) & (size - 1)) != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " starts at 0x", absl::Hex(data_), "; expected a multiple of ", size));
  }
  return absl::OkStatus();
}

absl::Status AnyView::ExpectWritable(std::string_view name) const {
  WEFT_RETURN_IF_ERROR(checks::Writable(name, writable_));
  return ValidateInput(name);
}

absl::Status AnyView::ValidateOutput(std::string_view name) const {
  WEFT_RETURN_IF_ERROR(ExpectWritable(name));
  return checks::Distinct(name, geometry_, SizeOf(type_));
}

absl::Status AnyView::ExpectType(std::string_view name, DataType expected) const {
  return checks::Type(name, type_, expected);
}

}  // namespace weft
