module;

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "gles/entry_points.h"
#include "tensor/status_macros.h"

module weft.gles.transfer;

import weft.gles.copy;
import weft.gles.pool;

namespace weft::gles::internal {
namespace {

absl::Status Map(Storage& storage, ByteRange range, GLbitfield access) {
  Device& device = storage.device;
  device.Barrier(GL_BUFFER_UPDATE_BARRIER_BIT, storage.written_at);
  device.gl.glBindBuffer(GL_COPY_READ_BUFFER, storage.name);
  storage.host = static_cast<std::byte*>(
      device.gl.glMapBufferRange(GL_COPY_READ_BUFFER, range.begin, range.size(), access));
  if (absl::Status status = device.Check("mapping a buffer"); !status.ok()) {
    if (std::exchange(storage.host, nullptr)) device.gl.glUnmapBuffer(GL_COPY_READ_BUFFER);
    return status;
  }
  return storage.host != nullptr ? absl::OkStatus()
                                 : absl::InternalError("mapping a buffer failed");
}

absl::Status Unmap(Storage& storage) {
  Device& device = storage.device;
  storage.host = nullptr;
  device.gl.glBindBuffer(GL_COPY_READ_BUFFER, storage.name);
  const bool intact = device.gl.glUnmapBuffer(GL_COPY_READ_BUFFER);
  WEFT_RETURN_IF_ERROR(device.Check("unmapping a buffer"));
  return intact ? absl::OkStatus() : absl::DataLossError("the driver lost a mapped buffer's bytes");
}

absl::Status CopyBytes(const Storage& from, int64_t from_offset, const Storage& to,
                       int64_t to_offset, int64_t size) {
  Device& device = from.device;
  device.Barrier(GL_BUFFER_UPDATE_BARRIER_BIT, from.written_at);
  device.Barrier(GL_BUFFER_UPDATE_BARRIER_BIT, to.written_at);
  device.gl.glBindBuffer(GL_COPY_READ_BUFFER, from.name);
  device.gl.glBindBuffer(GL_COPY_WRITE_BUFFER, to.name);
  device.gl.glCopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER, from_offset, to_offset,
                                size);
  return device.Check("copying a buffer");
}

}  // namespace

absl::Status Rearrange(const AnyView& source, const AnyView& destination) {
  Device& device = source.context().device();
  const bool stayed = device.Stay(false);
  absl::Status status = Copy(source, destination);
  device.Stay(stayed);
  return status;
}

// Whether every byte of the range is to be written, with no gap whose contents must survive.
bool Transfer::ReplacesRange() const {
  return access_ == Access::kWrite &&
         view_.shape().element_count() * SizeOf(view_.type()) == range_.size();
}

bool Transfer::ReplacesBuffer() const {
  return ReplacesRange() && range_.begin == 0 && range_.end > storage().size - kBufferGranule;
}

absl::StatusOr<Transfer> Transfer::Begin(const AnyView& view, ByteRange range, Access access) {
  Device& device = view.context().device();
  Storage& storage = *view.buffer().storage();
  Transfer transfer;
  transfer.view_ = AnyView(Buffer(Context::Borrow(device), view.buffer().storage()), view.offset(),
                           view.type(), view.geometry());
  transfer.range_ = range;
  transfer.access_ = access;

  if (storage.writer || (storage.readers > 0 && access != Access::kRead)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the tensor is already mapped for ", storage.writer ? "writing" : "reading"));
  }
  if (!transfer.ReplacesBuffer()) WEFT_RETURN_IF_ERROR(storage.damage);

  if (device.info.staged || !storage.owned || access == Access::kSnapshot) {
    Pool& pool = device.Part<Pool>();
    const bool fetch = access != Access::kWrite;
    const int64_t size = __builtin_align_up(transfer.lead() + range.size(), kBufferGranule);
    WEFT_ASSIGN_OR_RETURN(transfer.staging_,
                          pool.Acquire(fetch ? Purpose::kDownload : Purpose::kUpload, size));
    if (fetch) {
      WEFT_RETURN_IF_ERROR(
          CopyBytes(storage, range.begin, *transfer.staging_, transfer.lead(), range.size()));
      WEFT_RETURN_IF_ERROR(pool.MarkBusy(*transfer.staging_));
    }
  }
  if (access != Access::kWrite) device.statistics.bytes_downloaded += range.size();
  storage.writer = transfer.writes();
  storage.readers += access == Access::kRead;
  return transfer;
}

absl::StatusOr<bool> Transfer::Arrived() const { return device().Part<Pool>().Idle(*staging_); }

absl::StatusOr<std::byte*> Transfer::Open(double seconds) {
  WEFT_ASSIGN_OR_RETURN(std::byte * first, staging_ ? OpenStaged(seconds) : OpenDirect(seconds));
  open_ = true;
  return first;
}

absl::StatusOr<std::byte*> Transfer::OpenDirect(double seconds) {
  // Mapping waits by itself, but with no time-out.
  if (access_ != Access::kWrite) WEFT_RETURN_IF_ERROR(device().Finish(seconds));
  if (writes()) {
    const GLbitfield old_bytes = ReplacesRange() ? GL_MAP_INVALIDATE_RANGE_BIT : GL_MAP_READ_BIT;
    WEFT_RETURN_IF_ERROR(Map(storage(), range_, GL_MAP_WRITE_BIT | old_bytes));
    return storage().host;
  }
  // GL maps a buffer only once, so all readers share one mapping of the whole.
  if (storage().host == nullptr) {
    WEFT_RETURN_IF_ERROR(Map(storage(), {0, storage().size}, GL_MAP_READ_BIT));
  }
  return storage().host + range_.begin;
}

absl::StatusOr<std::byte*> Transfer::OpenStaged(double seconds) {
  Pool& pool = device().Part<Pool>();
  if (access_ != Access::kWrite) WEFT_RETURN_IF_ERROR(pool.Await(*staging_, seconds));
  if (!pool.persistent()) {
    const GLbitfield access = (writes() ? GL_MAP_WRITE_BIT : 0) |
                              (access_ == Access::kWrite ? GL_MAP_INVALIDATE_BUFFER_BIT  //
                                                         : GL_MAP_READ_BIT);
    WEFT_RETURN_IF_ERROR(Map(*staging_, {0, lead() + range_.size()}, access));
  }
  return staging_->host + lead();
}

absl::Status Transfer::CloseStaged() const {
  Pool& pool = device().Part<Pool>();
  if (!pool.persistent()) WEFT_RETURN_IF_ERROR(Unmap(*staging_));
  if (!writes()) return absl::OkStatus();
  if (access_ == Access::kReadWrite || ReplacesRange()) {
    WEFT_RETURN_IF_ERROR(CopyBytes(*staging_, lead(), storage(), range_.begin, range_.size()));
  } else {
    const AnyView written(Buffer(view_.context(), staging_), lead() + view_.offset() - range_.begin,
                          view_.type(), view_.geometry());
    WEFT_RETURN_IF_ERROR(Rearrange(written, view_));
  }
  return pool.MarkBusy(*staging_);
}

absl::Status Transfer::Close() const {
  if (writes()) storage().writer = false;
  storage().readers -= access_ == Access::kRead;
  // Readers share a direct mapping, which the last of them ends even if its own Open failed.
  const bool ends_mapping = staging_ ? open_ : storage().readers == 0 && storage().host != nullptr;
  if (!ends_mapping) return absl::OkStatus();

  absl::Status status = staging_ ? CloseStaged() : Unmap(storage());
  if (!status.ok() && (writes() || !staging_)) {
    storage().damage = absl::DataLossError(
        absl::StrCat("the tensor's contents are invalid until it is overwritten, because earlier ",
                     status.message()));
  }
  if (status.ok() && writes()) {
    storage().damage = absl::OkStatus();
    device().statistics.bytes_uploaded += access_ == Access::kWrite
                                              ? view_.shape().element_count() * SizeOf(view_.type())
                                              : range_.size();
  }
  return status;
}

}  // namespace weft::gles::internal
