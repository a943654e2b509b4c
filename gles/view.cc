module;

#include <cstdint>
#include <string_view>
#include <utility>

#include "tensor/status_macros.h"

module weft.gles.view;

import weft.tensor.checks;

namespace weft::gles {

absl::StatusOr<AnyView> AnyView::Temporary(const Context& context, DataType type,
                                           const Shape& shape, Layout layout) {
  const int size = SizeOf(type);
  const Geometry geometry = Geometry::Dense(shape, size, layout);
  WEFT_RETURN_IF_ERROR(checks::Elements("a temporary", type, geometry));
  WEFT_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Temporary(context, shape.element_count() * size));
  return AnyView(std::move(buffer), 0, type, geometry);
}

absl::Status AnyView::ValidateInput(std::string_view name) const {
  if (!buffer_) return absl::InvalidArgumentError(absl::StrCat(name, " has no buffer"));
  WEFT_RETURN_IF_ERROR(checks::Elements(name, type_, geometry_));
  if (shape().empty()) return absl::OkStatus();
  const int size = SizeOf(type_);
  if ((offset_ & (size - 1)) != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " starts at byte ", offset_, "; expected a multiple of ", size));
  }
  const ByteRange span = geometry_.Span(size);
  if (offset_ < -span.begin || offset_ > buffer_.size() - span.end) {
    return absl::InvalidArgumentError(absl::StrCat(name, " is ", geometry_, " at byte ", offset_,
                                                   ", which does not fit in its buffer of ",
                                                   buffer_.size(), " bytes"));
  }
  // Only broadcasting can give a view more elements than its buffer has bytes.
  if (shape().element_count() > INT32_MAX) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " has shape ", shape(), "; expected at most 2^31 - 1 elements"));
  }
  return absl::OkStatus();
}

absl::Status AnyView::ExpectWritable(std::string_view name) const {
  WEFT_RETURN_IF_ERROR(ValidateInput(name));
  return checks::Writable(name, writable_);
}

absl::Status AnyView::ValidateOutput(std::string_view name) const {
  WEFT_RETURN_IF_ERROR(ExpectWritable(name));
  return checks::Distinct(name, geometry_, SizeOf(type_));
}

absl::Status AnyView::ExpectType(std::string_view name, DataType expected) const {
  return checks::Type(name, type_, expected);
}

absl::Status AnyView::ExpectContext(std::string_view name, const Context& expected) const {
  if (context() == expected) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(name, " belongs to another GLES context than the other arguments"));
}

}  // namespace weft::gles
