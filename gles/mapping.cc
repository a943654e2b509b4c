module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "tensor/status_macros.h"

module weft.gles.mapping;

import weft.gles.bus_copy;
import weft.gles.transfer;
import weft.iterate.copy;

namespace weft::gles {
namespace {

using internal::Access;
using internal::Transfer;

// A mapping that is given up half-way would spoil its tensor, so the sizes are checked before.
absl::Status ExpectSameSize(const Geometry& source, const Geometry& destination) {
  return ExpectShape("destination", destination.shape,
                     Relaid(source.shape, source.layout, destination.layout));
}

AnyView WithoutMargin(const AnyView& view) {
  Geometry geometry = view.geometry();
  geometry.margin = {};
  return view.Rebased(0, geometry);
}

// A large staged transfer is cut along its slowest axis, so that the host copies one piece while
// another crosses the bus.
struct Pieces {
  static constexpr int kMost = 4;
  static constexpr int64_t kLeastBytes = 1 << 20;

  explicit Pieces(const AnyView& view) : layout(view.layout()) {
    // Damage is cured only by writing the whole at once.
    if (!view.context().info().staged || !view.buffer().storage()->damage.ok()) return;
    const auto step = [&](int i) { return view.shape()[i] > 1 ? std::abs(view.strides()[i]) : 0; };
    for (int i = 1; i < kMaxRank; ++i) {
      if (step(i) > step(axis)) axis = i;
    }
    const int64_t bytes = view.shape().element_count() * SizeOf(view.type());
    count = static_cast<int>(
        std::clamp<int64_t>(std::min(bytes / kLeastBytes, view.shape()[axis]), 1, kMost));
  }

  // The piece of a view on either side, in the GPU side's layout and with no margin.
  template <class V>
  V Cut(const V& view, int index) const {
    const Geometry& whole = view.geometry();
    Geometry piece{Relaid(whole.shape, whole.layout, layout),
                   Relaid(whole.strides, whole.layout, layout), layout};
    const int64_t first = piece.shape[axis] * index / count;
    piece.shape.Set(axis, piece.shape[axis] * (index + 1) / count - first);
    return view.Rebased(first * piece.strides[axis], piece);
  }

  Layout layout;
  int axis = 0;
  int count = 1;
};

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

absl::Status Upload(const weft::AnyView& source, const AnyView& destination) {
  WEFT_RETURN_IF_ERROR(source.ValidateInput("source"));
  WEFT_RETURN_IF_ERROR(destination.ValidateOutput("destination"));
  WEFT_RETURN_IF_ERROR(ExpectSameSize(source.geometry(), destination.geometry()));
  return destination.context().Batch([&]() -> absl::Status {
    const Pieces pieces(destination);
    for (int i = 0; i < pieces.count; ++i) {
      WEFT_ASSIGN_OR_RETURN(AnyMapping mapping, MapWrite(pieces.Cut(destination, i)));
      const weft::AnyView piece = pieces.Cut(source, i);
      WEFT_RETURN_IF_ERROR(pieces.count > 1 ? internal::CopyToStaging(piece, mapping.view())
                                            : weft::Copy(piece, mapping.view()));
      WEFT_RETURN_IF_ERROR(mapping.Unmap());
    }
    return absl::OkStatus();
  });
}

absl::Status Download(const AnyView& source, const weft::AnyView& destination) {
  WEFT_RETURN_IF_ERROR(source.ValidateInput("source"));
  WEFT_RETURN_IF_ERROR(destination.ValidateOutput("destination"));
  WEFT_RETURN_IF_ERROR(ExpectSameSize(source.geometry(), destination.geometry()));
  return source.context().Batch([&]() -> absl::Status {
    const Pieces pieces(source);
    AnyMapping mappings[Pieces::kMost];
    for (int i = 0; i < pieces.count; ++i) {
      WEFT_ASSIGN_OR_RETURN(mappings[i], AnyMapping::Begin(pieces.Cut(source, i), Access::kRead));
    }
    for (int i = 0; i < pieces.count; ++i) {
      WEFT_RETURN_IF_ERROR(mappings[i].Open(source.context().device().options.timeout_seconds));
      const weft::AnyView piece = pieces.Cut(destination, i);
      WEFT_RETURN_IF_ERROR(pieces.count > 1 ? internal::CopyFromStaging(mappings[i].view(), piece)
                                            : weft::Copy(mappings[i].view(), piece));
      WEFT_RETURN_IF_ERROR(mappings[i].Unmap());
    }
    return absl::OkStatus();
  });
}

}  // namespace weft::gles
