module;

#include <algorithm>
#include <cstdint>
#include <span>

#include "tensor/status_macros.h"

module weft.gles.kernel.placement;

namespace weft::gles::internal {

AnyView Placement::ViewOf(const kernel::ImageNode& image, const kernel::Box& box) const {
  const Shape shape{image.size.channels, box[0].size(), box[1].size(), image.size.batches};
  return {buffer, offset + box[0].first * x + box[1].first * y, image.type,
          Geometry{shape, {channel, x, y, batch}, Layout::kNhwc}};
}

int64_t Placement::Misalignment(const kernel::ImageNode& image, bool planar) const {
  const bool has_planes = planar && image.size.channels > 1;
  return (offset | y | (has_planes ? channel : 0) | (image.size.batches > 1 ? batch : 0)) & 15;
}

absl::Status Allocate(const Context& context, const kernel::Graph& graph,
                      std::span<const kernel::ImageId> images, bool planar,
                      std::span<Placement> placements) {
  __int128 total = 0;
  for (const kernel::ImageId id : images) {
    const kernel::ImageNode& image = graph.images()[id];
    const auto& [columns, rows] = image.domain;
    const int64_t size = SizeOf(image.type);
    const int64_t planes = planar ? image.size.channels : 1;
    Placement& place = placements[id];
    place.x = planar ? size : size * image.size.channels;
    const int64_t left = __builtin_align_down(columns.first * place.x, 16);
    place.y = __builtin_align_up(std::max<int64_t>((columns.last + 1) * place.x - left, 0), 16);
    const int64_t plane = place.y * std::max<int64_t>(rows.size(), 0);
    place.offset = static_cast<int64_t>(total) - left - rows.first * place.y;
    total += __int128{plane} * planes * image.size.batches;
    if (total > context.limits().storage_block_bytes) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "an intermediate image of ", image.size, " in ", image.type,
          " exceeds the storage block limit of ", context.limits().storage_block_bytes, " bytes"));
    }
    place.channel = planar ? plane : size;
    place.batch = plane * planes;
  }
  WEFT_ASSIGN_OR_RETURN(
      const Buffer buffer,
      Buffer::Temporary(context, std::max(static_cast<int64_t>(total), kBufferGranule)));
  for (const kernel::ImageId id : images) placements[id].buffer = buffer;
  return absl::OkStatus();
}

}  // namespace weft::gles::internal
