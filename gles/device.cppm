// What lies behind a Context: one GL context, the rules for entering it, and the state that weft
// keeps about it. Everything here but Run and Dispose must be called from within Run.
module;

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "gles/entry_points.h"

export module weft.gles.device;

export import weft.gles.egl;
export import weft.gles.options;

export namespace weft::gles::internal {

class Device;

// A GL buffer. It must not outlive its device.
struct Storage {
  Storage(Device& owner, int64_t bytes) : device(owner), size(bytes) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  Device& device;
  const int64_t size;
  GLuint name = 0;
  bool owned = true;

  // The device's ticks at which a shader last wrote it, and at which anything last used it.
  int64_t written_at = 0;
  int64_t used_at = 0;

  // Live mappings: any number for reading, or one for writing.
  int readers = 0;
  bool writer = false;
  std::byte* host = nullptr;  // Where GL has it mapped.

  // Why its contents cannot be trusted, until they are replaced whole.
  absl::Status damage;
};

// Work that a destructor could not do, because the context was current on another thread.
class Chore {
 public:
  virtual ~Chore() = default;
  virtual void Do() = 0;
};

// An object's type, its owner and its variant.
using CacheKey = std::tuple<const void*, const void*, uint64_t>;

// One GL context.
class Device {
 public:
  // With `owned`, the device destroys the context, even if this call fails.
  static absl::StatusOr<std::shared_ptr<Device>> Open(const Driver& driver, const EglBinding& egl,
                                                      bool owned, const ContextOptions& options);
  Device(const Driver& driver, const EglBinding& egl, bool owned, const ContextOptions& options);
  ~Device();

  // Calls `body` under the lock and with the context current, then reports any GL error. Calls may
  // nest. The application's context and bindings are restored afterwards.
  absl::Status Run(absl::FunctionRef<absl::Status()> body);

  // Calls `cleanup` within Run: now if possible, and else at the start of the next one.
  template <class Cleanup>
  void Dispose(Cleanup cleanup) {
    struct Deferred final : Chore {
      explicit Deferred(Cleanup&& moved) : cleanup(std::move(moved)) {}
      void Do() override { cleanup(); }
      Cleanup cleanup;
    };
    const std::lock_guard lock(mutex);
    if (!TryCleanup(cleanup)) chores_.push_back(std::make_unique<Deferred>(std::move(cleanup)));
  }

  // Whether the context is left current after the outermost Run, if that displaces nobody. It
  // returns the earlier setting.
  inline bool Stay(bool stay) { return std::exchange(stay_, stay); }
  absl::Status Release();

  // The pending GL error, attributed to `action`. A lost context stays an error for good.
  absl::Status Check(std::string_view action);

  // How many times GL has reported an error, after which nothing is known to have been set.
  inline int64_t errors() const { return errors_; }

  // These skip the GL call if it would change nothing.
  void UseProgram(GLuint program);
  void BindStorage(int index, GLuint buffer);

  // A later time than any before, for a use of buffers that a barrier may have to follow.
  inline int64_t Tick() { return ++ticks_; }

  // Issues the barriers among `bits` that have not been issued since `tick`.
  void Barrier(GLbitfield bits, int64_t tick);

  // A buffer with no memory yet, bound to GL_COPY_WRITE_BUFFER.
  std::shared_ptr<Storage> NewStorage(int64_t size);
  void DeleteBuffer(GLuint name);

  // Whether the GPU passed `fence` within the time.
  absl::StatusOr<bool> Passed(GLsync fence, double seconds);
  // The same, with DeadlineExceeded for no.
  absl::Status Await(GLsync fence, double seconds);
  absl::Status Finish(double seconds);
  absl::StatusOr<GLsync> NewFence();

  bool Has(std::string_view extension) const;

  // Objects that live as long as the device. They are destroyed within Run.
  void* Find(const CacheKey& key) const;
  void* Keep(const CacheKey& key, std::shared_ptr<void> object);

  // The device's one T, made from the device on first use.
  template <class T>
  T& Part() {
    static constexpr char kType = 0;
    void* part = Find({&kType, nullptr, 0});
    return *static_cast<T*>(part ? part : Keep({&kType, nullptr, 0}, std::make_shared<T>(*this)));
  }

  const Driver gl;
  const ContextOptions options;
  DeviceInfo info;
  Statistics statistics;
  std::recursive_mutex mutex;

 private:
  struct Objects;
  struct StorageBinding {
    GLint buffer = 0;
    GLint64 start = 0;
    GLint64 size = 0;
  };

  absl::Status Describe();
  GLenum TakeErrors();
  bool TryCleanup(absl::FunctionRef<void()> cleanup);
  absl::Status RunSwitched(absl::FunctionRef<absl::Status()> body);
  absl::Status RunAdopted(absl::FunctionRef<absl::Status()> body);
  absl::Status RunCurrent(absl::FunctionRef<absl::Status()> body);

  const EglBinding egl_;
  const bool owned_;
  bool running_ = false;
  bool stay_ = false;
  absl::Status lost_;
  GLenum unreported_ = GL_NO_ERROR;  // Taken from GL before a clean-up, for the next Check.
  PFNGLGETGRAPHICSRESETSTATUSEXTPROC reset_status_ = nullptr;
  std::vector<std::unique_ptr<Chore>> chores_;
  std::unique_ptr<Objects> objects_;

  // What is bound, where weft knows, and what an adopted context had there before.
  std::optional<GLuint> program_;
  std::vector<std::optional<GLuint>> bound_;
  std::vector<std::optional<StorageBinding>> displaced_;

  int64_t errors_ = 0;
  int64_t ticks_ = 0;
  int64_t barrier_at_[32] = {};  // For each barrier bit, the tick after which it was last issued.
};

}  // namespace weft::gles::internal
