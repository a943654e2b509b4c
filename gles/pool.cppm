// The buffers that a device keeps for reuse. Call everything here from within Device::Run.
module;

#include <cstdint>
#include <memory>
#include <vector>

#include "gles/entry_points.h"

export module weft.gles.pool;

export import weft.gles.device;

export namespace weft::gles::internal {

// A buffer for shaders. `size` must be within the device's limit. `contents` may be null.
absl::StatusOr<std::shared_ptr<Storage>> Allocate(Device& device, int64_t size,
                                                  const void* contents);

// Buffers are reused only for the same purpose.
enum class Purpose {
  kTemporary,  // For shaders.
  kUpload,     // Staging that the host only writes.
  kDownload,   // Staging that the host reads, and perhaps writes.
};

// Temporary and staging buffers, each with the fence after its last use.
class Pool {
 public:
  explicit Pool(Device& device) : device_(device) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  // At least `size` bytes, which are free again once the caller's pointers are gone. The GPU has
  // finished with staging. Where the driver allows, staging is always mapped, at Storage::host.
  absl::StatusOr<std::shared_ptr<Storage>> Acquire(Purpose purpose, int64_t size);

  // Notes that the commands so far use `staging`.
  absl::Status MarkBusy(const Storage& staging);

  // Whether those commands have finished; with Await, DeadlineExceeded unless they do in time.
  absl::StatusOr<bool> Idle(const Storage& staging);
  absl::Status Await(const Storage& staging, double seconds);

  // Whether staging stays mapped.
  bool persistent() const { return buffer_storage_ != nullptr; }

  // Frees the buffers that nobody holds.
  void Trim();

 private:
  struct Entry {
    std::shared_ptr<Storage> storage;
    Purpose purpose;
    GLsync fence = nullptr;
    int64_t marked_at = 0;

    bool free() const { return storage.use_count() == 1; }
  };

  absl::StatusOr<std::shared_ptr<Storage>> AllocateFor(Purpose purpose, int64_t size);
  Entry& EntryOf(const Storage& storage);
  void Drop(absl::FunctionRef<bool(const Entry&)> unwanted);

  Device& device_;
  const PFNGLBUFFERSTORAGEEXTPROC buffer_storage_ =
      device_.Has("GL_EXT_buffer_storage")
          ? device_.gl.Find<PFNGLBUFFERSTORAGEEXTPROC>("glBufferStorageEXT")
          : nullptr;
  std::vector<Entry> entries_;  // Smallest first.
  int64_t marks_ = 0;
};

}  // namespace weft::gles::internal
