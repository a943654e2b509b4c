module;

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>

#include "gles/entry_points.h"
#include "tensor/status_macros.h"

module weft.gles.results;

import weft.gles.mapping;
import weft.gles.pool;

namespace weft::gles::internal {

absl::Status Collect(const Context& context, std::span<std::byte> results,
                     absl::FunctionRef<absl::Status(const Buffer&)> submit) {
  return context.Batch([&]() -> absl::Status {
    Device& device = context.device();
    Pool& pool = device.Part<Pool>();
    const int64_t size = std::ssize(results);
    if (!pool.persistent() || !device.info.staged || size > context.limits().storage_block_bytes) {
      WEFT_ASSIGN_OR_RETURN(const AnyView bytes,
                            AnyView::Temporary(context, DataType::kU8, {size}));
      WEFT_RETURN_IF_ERROR(submit(bytes.buffer()));
      return Download(bytes, {results.data(), DataType::kU8, bytes.geometry()});
    }
    // Staging that stays mapped saves a hand-over to the GPU's copy engine.
    WEFT_ASSIGN_OR_RETURN(
        const std::shared_ptr<Storage> staging,
        pool.Acquire(Purpose::kDownload, __builtin_align_up(size, kBufferGranule)));
    WEFT_RETURN_IF_ERROR(submit(Buffer(context, staging)));
    device.Barrier(GL_CLIENT_MAPPED_BUFFER_BARRIER_BIT_EXT, staging->written_at);
    WEFT_RETURN_IF_ERROR(device.Finish(device.options.timeout_seconds));
    std::memcpy(results.data(), staging->host, size);
    device.statistics.bytes_downloaded += size;
    return absl::OkStatus();
  });
}

}  // namespace weft::gles::internal
