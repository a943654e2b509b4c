module;

#include <cstdint>
#include <string_view>
#include <utility>

#include "tensor/status_macros.h"

module weft.gles.view;

namespace weft::gles {

absl::StatusOr<AnyView> AnyView::Temporary(const Context& context, DataType type,
                                           const Shape& shape, Layout layout) {
  const int size = SizeOf(type);
  const Geometry geometry = Geometry::Dense(shape, size, layout);
  WEFT_RETURN_IF_ERROR(geometry.Validate("a temporary", size));
  WEFT_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Temporary(context, shape.element_count() * size));
  return AnyView(std::move(buffer), 0, type, geometry);
}

absl::Status AnyView::ValidateInput(std::string_view name) const {
  if (!buffer_) return absl::InvalidArgumentError(absl::StrCat(name, " has no buffer"));
  const int size = SizeOf(type_);
  if (size == 0) return absl::InvalidArgumentError(absl::StrCat(name, " has no data type"));
  WEFT_RETURN_IF_ERROR(geometry_.Validate(name, size));
  if (shape().empty()) return absl::OkStatus();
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
  if (writable_ || !buffer_) return ValidateInput(name);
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

absl::Status AnyView::ExpectContext(std::string_view name, const Context& expected) const {
  if (context() == expected) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(name, " belongs to another GLES context than the other arguments"));
}

}  // namespace weft::gles
