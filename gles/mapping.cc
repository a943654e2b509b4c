module;

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "tensor/status_macros.h"

module weft.gles.mapping;

import weft.gles.transfer;

namespace weft::gles {
namespace {

using internal::Access;
using internal::Transfer;

AnyView WithoutMargin(const AnyView& view) {
  Geometry geometry = view.geometry();
  geometry.margin = {};
  return view.Rebased(0, geometry);
}

}  // namespace

absl::StatusOr<AnyMapping> AnyMapping::Begin(const AnyView& view, Access access,
                                             std::shared_ptr<const TensorInfo> info) {
  const bool writes = access == Access::kWrite || access == Access::kReadWrite;
  WEFT_RETURN_IF_ERROR(writes ? view.ValidateOutput("the view") : view.ValidateInput("the view"));
  const AnyView mapped = access == Access::kWrite ? WithoutMargin(view) : view;
  AnyMapping mapping;
  mapping.context_ = mapped.context();
  mapping.offset_ = mapped.offset();
  mapping.host_ =
      writes ? weft::AnyView(static_cast<void*>(nullptr), mapped.type(), mapped.geometry())
             : weft::AnyView(static_cast<const void*>(nullptr), mapped.type(), mapped.geometry());
  const ByteRange span = mapped.geometry().Span(SizeOf(mapped.type()));
  const ByteRange range = info
                              ? ByteRange{0, info->total_size()}
                              : ByteRange{mapped.offset() + span.begin, mapped.offset() + span.end};
  mapping.info_ = std::move(info);
  if (mapped.shape().empty()) return mapping;
  WEFT_RETURN_IF_ERROR(mapped.context().Batch([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(mapping.transfer_, Transfer::Begin(mapped, range, access));
    return absl::OkStatus();
  }));
  return mapping;
}

absl::StatusOr<AnyMapping> AnyMapping::Create(const AnyView& view, Access access,
                                              std::shared_ptr<const TensorInfo> info) {
  WEFT_RETURN_IF_ERROR(view.ValidateInput("the view"));
  AnyMapping mapping;
  WEFT_RETURN_IF_ERROR(view.context().Batch([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(mapping, Begin(view, access, std::move(info)));
    return mapping.Open(view.context().device().options.timeout_seconds);
  }));
  return mapping;
}

absl::StatusOr<bool> AnyMapping::Arrived() const {
  if (!context_) return absl::FailedPreconditionError("no read is pending");
  bool arrived = true;
  WEFT_RETURN_IF_ERROR(context_.Batch([&]() -> absl::Status {
    if (!transfer_) return absl::OkStatus();
    WEFT_ASSIGN_OR_RETURN(arrived, transfer_->Arrived());
    return absl::OkStatus();
  }));
  return arrived;
}

absl::Status AnyMapping::Open(double seconds) {
  if (!context_) return absl::FailedPreconditionError("no read is pending");
  return context_.Batch([&]() -> absl::Status {
    if (!transfer_) return absl::OkStatus();
    WEFT_ASSIGN_OR_RETURN(std::byte * first, transfer_->Open(seconds));
    const ByteRange range = transfer_->range();
    bytes_ = {first, static_cast<size_t>(range.size())};
    std::byte* origin = first + (offset_ - range.begin);
    host_ = host_.writable() ? weft::AnyView(origin, host_.type(), host_.geometry())
                             : weft::AnyView(static_cast<const std::byte*>(origin), host_.type(),
                                             host_.geometry());
    return absl::OkStatus();
  });
}

absl::Status AnyMapping::Unmap() {
  if (!transfer_) return absl::OkStatus();
  return context_.Batch([&] {
    bytes_ = {};
    host_ = {};
    return std::exchange(transfer_, std::nullopt)->Close();
  });
}

AnyMapping::~AnyMapping() {
  if (!transfer_) return;
  context_.device().Dispose([left = *std::move(transfer_)] { left.Close().IgnoreError(); });
}

AnyMapping& AnyMapping::operator=(AnyMapping&& other) noexcept {
  if (this == &other) return *this;
  AnyMapping old;
  old.context_ = std::exchange(context_, std::exchange(other.context_, {}));
  old.transfer_ = std::exchange(transfer_, std::exchange(other.transfer_, std::nullopt));
  info_ = std::move(other.info_);
  bytes_ = std::exchange(other.bytes_, {});
  host_ = std::exchange(other.host_, {});
  offset_ = other.offset_;
  return *this;
}

const TensorInfo& AnyMapping::info() const {
  static const TensorInfo& none = *new TensorInfo;
  return info_ ? *info_ : none;
}

}  // namespace weft::gles
