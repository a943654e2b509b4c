// Upload and Download, which are built on mappings.
module;

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <numeric>

#include "tensor/status_macros.h"

module weft.gles.mapping;

import weft.gles.bus_copy;
import weft.gles.transfer;
import weft.iterate.copy;

namespace weft::gles {
namespace {

// Below this, another dispatch takes longer than the host's rearranging.
constexpr int64_t kLeastRearrangedBytes = 1 << 16;

int64_t BytesOf(const AnyView& view) { return view.shape().element_count() * SizeOf(view.type()); }

// A mapping that is given up half-way would spoil its tensor, so the sizes are checked before.
absl::Status ValidateEnds(const auto& source, const auto& destination) {
  WEFT_RETURN_IF_ERROR(source.ValidateInput("source"));
  WEFT_RETURN_IF_ERROR(destination.ValidateOutput("destination"));
  return ExpectShape("destination", destination.shape(),
                     Relaid(source.shape(), source.layout(), destination.layout()));
}

// The two ends of a transfer, with no margins, and with their axes in the order and the direction
// of the host's memory.
struct Ends {
  static Ends Of(const weft::AnyView& host, const AnyView& device) {
    const Geometry& given = device.geometry();
    const Strides steps = Relaid(host.geometry().strides, host.geometry().layout, given.layout);
    std::array<int, kMaxRank> order;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int axis) {
      return given.shape[axis] > 1 && steps[axis] != 0 ? std::abs(steps[axis]) : INT64_MAX;
    });
    Geometry here, there;
    int64_t host_offset = 0, device_offset = 0;
    for (int to = 0; const int axis : order) {
      const int64_t extent = given.shape[axis];
      const int64_t sign = extent > 1 && steps[axis] < 0 ? -1 : 1;
      if (sign < 0) {
        host_offset += (extent - 1) * steps[axis];
        device_offset += (extent - 1) * given.strides[axis];
      }
      there.shape.Set(to, extent);
      here.strides[to] = sign * steps[axis];
      there.strides[to++] = sign * given.strides[axis];
    }
    here.shape = there.shape;
    return {host.Rebased(host_offset, here), device.Rebased(device_offset, there)};
  }

  // Whether the GPU should rearrange the elements, so that only they cross the bus, in order.
  bool ThroughTemporary() const {
    const internal::Storage& storage = *device.buffer().storage();
    const int64_t bytes = BytesOf(device);
    return device.context().info().staged && !device.geometry().IsDense(SizeOf(device.type())) &&
           bytes >= kLeastRearrangedBytes && bytes <= storage.size && storage.damage.ok() &&
           storage.readers == 0 && !storage.writer;
  }

  weft::AnyView host;
  AnyView device;
};

// A large staged transfer is cut along its slowest axis, so that the host copies one piece while
// another crosses the bus.
struct Pieces {
  static constexpr int kMost = 4;
  static constexpr int64_t kLeastBytes = 1 << 20;

  explicit Pieces(const AnyView& view) {
    // Damage is cured only by writing the whole at once.
    if (!view.context().info().staged || !view.buffer().storage()->damage.ok()) return;
    const auto step = [&](int i) { return view.shape()[i] > 1 ? std::abs(view.strides()[i]) : 0; };
    for (int i = 1; i < kMaxRank; ++i) {
      if (step(i) > step(axis)) axis = i;
    }
    large = BytesOf(view) >= kLeastBytes;
    count = static_cast<int>(
        std::clamp<int64_t>(std::min(BytesOf(view) / kLeastBytes, view.shape()[axis]), 1, kMost));
  }

  // The piece of either end.
  template <class V>
  V Cut(const V& view, int index) const {
    Geometry piece = view.geometry();
    const int64_t first = piece.shape[axis] * index / count;
    piece.shape.Set(axis, piece.shape[axis] * (index + 1) / count - first);
    return view.Rebased(first * piece.strides[axis], piece);
  }

  bool large = false;
  int axis = 0;
  int count = 1;
};

absl::Status Send(const weft::AnyView& source, const AnyView& destination) {
  const Pieces pieces(destination);
  for (int i = 0; i < pieces.count; ++i) {
    WEFT_ASSIGN_OR_RETURN(AnyMapping mapping, MapWrite(pieces.Cut(destination, i)));
    const weft::AnyView piece = pieces.Cut(source, i);
    WEFT_RETURN_IF_ERROR(pieces.large ? internal::CopyToStaging(piece, mapping.view())
                                      : weft::Copy(piece, mapping.view()));
    WEFT_RETURN_IF_ERROR(mapping.Unmap());
  }
  return absl::OkStatus();
}

absl::Status Fetch(const AnyView& source, const weft::AnyView& destination) {
  const Pieces pieces(source);
  AnyMapping mappings[Pieces::kMost];
  for (int i = 0; i < pieces.count; ++i) {
    WEFT_ASSIGN_OR_RETURN(mappings[i],
                          AnyMapping::Begin(pieces.Cut(source, i), internal::Access::kRead));
  }
  for (int i = 0; i < pieces.count; ++i) {
    WEFT_RETURN_IF_ERROR(mappings[i].Open(source.context().device().options.timeout_seconds));
    const weft::AnyView piece = pieces.Cut(destination, i);
    WEFT_RETURN_IF_ERROR(pieces.large ? internal::CopyFromStaging(mappings[i].view(), piece)
                                      : weft::Copy(mappings[i].view(), piece));
    WEFT_RETURN_IF_ERROR(mappings[i].Unmap());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Upload(const weft::AnyView& source, const AnyView& destination) {
  WEFT_RETURN_IF_ERROR(ValidateEnds(source, destination));
  const Context& context = destination.context();
  return context.Batch([&]() -> absl::Status {
    if (destination.shape().empty()) return absl::OkStatus();
    const Ends ends = Ends::Of(source, destination);
    if (!ends.ThroughTemporary()) return Send(ends.host, ends.device);
    WEFT_ASSIGN_OR_RETURN(const AnyView dense,
                          AnyView::Temporary(context, destination.type(), ends.device.shape()));
    WEFT_RETURN_IF_ERROR(Send(ends.host, dense));
    return internal::Rearrange(dense, ends.device);
  });
}

absl::Status Download(const AnyView& source, const weft::AnyView& destination) {
  WEFT_RETURN_IF_ERROR(ValidateEnds(source, destination));
  const Context& context = source.context();
  return context.Batch([&]() -> absl::Status {
    if (source.shape().empty()) return absl::OkStatus();
    const Ends ends = Ends::Of(destination, source);
    if (!ends.ThroughTemporary()) return Fetch(ends.device, ends.host);
    WEFT_ASSIGN_OR_RETURN(const AnyView dense,
                          AnyView::Temporary(context, source.type(), ends.device.shape()));
    WEFT_RETURN_IF_ERROR(internal::Rearrange(ends.device, dense));
    return Fetch(dense, ends.host);
  });
}

}  // namespace weft::gles
