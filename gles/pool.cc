module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "gles/entry_points.h"
#include "tensor/status_macros.h"

module weft.gles.pool;

namespace weft::gles::internal {
namespace {

// How many transfers of about one size may be in flight before the next waits for the oldest.
constexpr int kMaxInFlight = 16;

absl::Status CheckAllocation(Device& device, int64_t size) {
  return device.Check(absl::StrCat("allocating ", size, " bytes"));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Storage>> Allocate(Device& device, int64_t size,
                                                  const void* contents) {
  std::shared_ptr<Storage> storage = device.NewStorage(size);
  device.gl.glBufferData(GL_COPY_WRITE_BUFFER, size, contents,
                         device.info.staged ? GL_STATIC_COPY : GL_DYNAMIC_READ);
  WEFT_RETURN_IF_ERROR(CheckAllocation(device, size));
  return storage;
}

Pool::~Pool() {
  Drop([](const Entry&) { return true; });
}

void Pool::Trim() {
  Drop([](const Entry& entry) { return entry.free(); });
}

void Pool::Drop(absl::FunctionRef<bool(const Entry&)> unwanted) {
  std::erase_if(entries_, [&](const Entry& entry) {
    if (!unwanted(entry)) return false;
    if (entry.fence != nullptr) {
      device_.Dispose([&gl = device_.gl, fence = entry.fence] { gl.glDeleteSync(fence); });
    }
    return true;
  });
}

absl::StatusOr<std::shared_ptr<Storage>> Pool::Acquire(Purpose purpose, int64_t size) {
  const auto available = [&](const Entry& entry) {
    return entry.purpose == purpose && entry.free();
  };
  const Entry* oldest = nullptr;
  int in_flight = 0;
  for (const Entry& entry : entries_) {
    if (!available(entry) || entry.storage->size < size || !entry.storage->damage.ok()) continue;
    WEFT_ASSIGN_OR_RETURN(const bool idle, Idle(*entry.storage));
    if (idle) return entry.storage;
    if (oldest == nullptr || entry.marked_at < oldest->marked_at) oldest = &entry;
    ++in_flight;
  }
  if (in_flight >= kMaxInFlight) {
    WEFT_RETURN_IF_ERROR(Await(*oldest->storage, device_.options.timeout_seconds));
    return oldest->storage;
  }

  // The new buffer can do the job of a smaller one, so the pool grows only with the number in use.
  bool replaced = false;
  Drop([&](const Entry& entry) {
    if (!available(entry)) return false;
    if (!entry.storage->damage.ok()) return true;
    return entry.storage->size < size && !std::exchange(replaced, true);
  });
  WEFT_ASSIGN_OR_RETURN(std::shared_ptr<Storage> storage, AllocateFor(purpose, size));
  const auto larger = [&](const Entry& entry) { return entry.storage->size > size; };
  entries_.insert(std::ranges::find_if(entries_, larger), {storage, purpose});
  return storage;
}

absl::StatusOr<std::shared_ptr<Storage>> Pool::AllocateFor(Purpose purpose, int64_t size) {
  if (purpose == Purpose::kTemporary) return Allocate(device_, size, nullptr);
  const bool download = purpose == Purpose::kDownload;
  std::shared_ptr<Storage> staging = device_.NewStorage(size);
  if (!persistent()) {
    device_.gl.glBufferData(GL_COPY_WRITE_BUFFER, size, nullptr,
                            download ? GL_STREAM_READ : GL_STREAM_DRAW);
    WEFT_RETURN_IF_ERROR(CheckAllocation(device_, size));
    return staging;
  }
  const GLbitfield access = GL_MAP_WRITE_BIT | (download ? GL_MAP_READ_BIT : 0) |
                            GL_MAP_PERSISTENT_BIT_EXT | GL_MAP_COHERENT_BIT_EXT;
  buffer_storage_(GL_COPY_WRITE_BUFFER, size, nullptr, access | GL_CLIENT_STORAGE_BIT_EXT);
  WEFT_RETURN_IF_ERROR(CheckAllocation(device_, size));
  staging->host =
      static_cast<std::byte*>(device_.gl.glMapBufferRange(GL_COPY_WRITE_BUFFER, 0, size, access));
  WEFT_RETURN_IF_ERROR(device_.Check("mapping a buffer"));
  if (staging->host == nullptr) return absl::InternalError("mapping a buffer failed");
  return staging;
}

Pool::Entry& Pool::EntryOf(const Storage& storage) {
  return *std::ranges::find(entries_, &storage, [](const Entry& e) { return e.storage.get(); });
}

absl::Status Pool::MarkBusy(const Storage& staging) {
  Entry& entry = EntryOf(staging);
  // With no fence to say when it is idle, it could never be reused.
  const absl::StatusOr<GLsync> fence = device_.NewFence();
  entry.storage->damage = fence.status();
  WEFT_RETURN_IF_ERROR(fence.status());
  device_.gl.glDeleteSync(std::exchange(entry.fence, *fence));
  entry.marked_at = ++marks_;
  device_.gl.glFlush();
  return absl::OkStatus();
}

absl::StatusOr<bool> Pool::Idle(const Storage& staging) {
  GLsync fence = EntryOf(staging).fence;
  if (fence == nullptr) return true;
  return device_.Passed(fence, 0);
}

absl::Status Pool::Await(const Storage& staging, double seconds) {
  return device_.Await(EntryOf(staging).fence, seconds);
}

}  // namespace weft::gles::internal
