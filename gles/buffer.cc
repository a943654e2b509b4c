module;

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "gles/entry_points.h"
#include "tensor/status_macros.h"

module weft.gles.buffer;

import weft.gles.pool;
import weft.tensor.memory;

namespace weft::gles {
namespace {

using internal::Device;
using internal::Pool;
using internal::Storage;
using MadeStorage = absl::StatusOr<std::shared_ptr<Storage>>;

absl::StatusOr<Buffer> Make(const Context& context, absl::FunctionRef<MadeStorage(Device&)> make) {
  std::shared_ptr<Storage> storage;
  WEFT_RETURN_IF_ERROR(context.Batch([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(storage, make(context.device()));
    return absl::OkStatus();
  }));
  return Buffer(context, std::move(storage));
}

// GL cannot map or bind an empty buffer, so the least is one granule.
absl::StatusOr<int64_t> AllocationSize(const Device& device, int64_t size) {
  if (size < 0) {
    return absl::InvalidArgumentError(absl::StrCat("size is ", size, "; expected at least 0"));
  }
  if (const int64_t limit = device.info.limits.storage_block_bytes; size > limit) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a buffer of ", size, " bytes exceeds this device's storage block of ", limit,
                     " bytes (GL_MAX_SHADER_STORAGE_BLOCK_SIZE)"));
  }
  return std::max(__builtin_align_up(size, kBufferGranule), kBufferGranule);
}

}  // namespace

absl::StatusOr<Buffer> Buffer::Create(const Context& context, int64_t size) {
  return Make(context, [&](Device& device) -> MadeStorage {
    WEFT_ASSIGN_OR_RETURN(const int64_t rounded, AllocationSize(device, size));
    WEFT_ASSIGN_OR_RETURN(const AlignedBytes zeros, AlignedBytes::Allocate(rounded));
    return internal::Allocate(device, rounded, zeros.data());
  });
}

absl::StatusOr<Buffer> Buffer::Temporary(const Context& context, int64_t size) {
  return Make(context, [&](Device& device) -> MadeStorage {
    WEFT_ASSIGN_OR_RETURN(const int64_t rounded, AllocationSize(device, size));
    return device.Part<Pool>().Acquire(internal::Purpose::kTemporary, rounded);
  });
}

absl::StatusOr<Buffer> Buffer::Wrap(const Context& context, uint32_t gl_name) {
  return Make(context, [&](Device& device) -> MadeStorage {
    if (!device.gl.glIsBuffer(gl_name)) {
      return absl::InvalidArgumentError(
          absl::StrCat("gl_name is ", gl_name, "; expected a buffer of this context"));
    }
    GLint64 size = 0;
    device.gl.glBindBuffer(GL_COPY_READ_BUFFER, gl_name);
    device.gl.glGetBufferParameteri64v(GL_COPY_READ_BUFFER, GL_BUFFER_SIZE, &size);
    WEFT_ASSIGN_OR_RETURN(const int64_t rounded, AllocationSize(device, size));
    if (rounded != size) {
      return absl::InvalidArgumentError(absl::StrCat("buffer ", gl_name, " has ", size,
                                                     " bytes; expected a positive multiple of ",
                                                     kBufferGranule));
    }
    auto storage = std::make_shared<Storage>(device, size);
    storage->name = gl_name;
    storage->owned = false;
    return storage;
  });
}

absl::StatusOr<uint32_t> Buffer::HandOver(uint32_t barrier_bits) const {
  WEFT_RETURN_IF_ERROR(context_.Batch([&] {
    if (storage_->writer || storage_->readers > 0) {
      return absl::FailedPreconditionError("the buffer is mapped; unmap it first");
    }
    Device& device = context_.device();
    // GL takes the reserved bits of GL_ALL_BARRIER_BITS only all together.
    constexpr GLbitfield kEs31Bits = 0x3fef;
    const GLbitfield mapped_bit =
        device.Has("GL_EXT_buffer_storage") ? GL_CLIENT_MAPPED_BUFFER_BARRIER_BIT_EXT : 0;
    device.Barrier(barrier_bits & (kEs31Bits | mapped_bit), storage_->written_at);
    storage_->used_at = device.Tick();
    return storage_->damage;
  }));
  return storage_->name;
}

absl::Status TrimPools(const Context& context) {
  return context.Batch([&] {
    context.device().Part<Pool>().Trim();
    return absl::OkStatus();
  });
}

}  // namespace weft::gles
