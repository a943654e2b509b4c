module;

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

export module weft.gles.context;

export import weft.gles.options;
export import weft.tensor.status;
import weft.gles.device;

export namespace weft::gles {

// An OpenGL ES 3.1 context. Copies are cheap and share it, and it lives until the last copy,
// tensor and mapping is gone.
//
// Every call makes it current as needed, and puts the application's own context back. Calls are
// serialised. A thread that has dispatched keeps it current, which is what makes submission cheap,
// until that thread calls Release() or ends. Meanwhile other threads get FailedPrecondition, though
// they may still destroy anything.
class Context {
 public:
  // A placeholder, to be assigned to before any other use.
  Context() = default;

  // A context that needs no window or display server. Unavailable, with the reason for each device
  // tried, if there is no OpenGL ES 3.1 driver.
  static absl::StatusOr<Context> Create(const ContextOptions& options = {});

  // The application's context, which must be current now and in every later call. weft restores the
  // bindings that it changes, and clears GL's error flags.
  static absl::StatusOr<Context> Adopt(const ContextOptions& options = {});

  inline const DeviceInfo& info() const { return device_->info; }
  inline const std::string& renderer() const { return info().renderer; }
  inline const Limits& limits() const { return info().limits; }

  // Always false in the minimum mode.
  bool HasExtension(std::string_view name) const;

  // A copy of the counts as they are now.
  Statistics statistics() const;

  // Starts the work submitted so far, without waiting.
  absl::Status Flush() const;

  // Waits for the work submitted so far.
  absl::Status Finish() const;

  // Lets another thread use the context.
  absl::Status Release() const;

  // Runs `calls` with no other thread's in between, entering the context once for all of them.
  // To mix in GL calls of your own, use a context of your own and Adopt it.
  absl::Status Batch(absl::FunctionRef<absl::Status()> calls) const;

  // The T that the context keeps for `owner` and `variant`. The first call gets it from `make`,
  // which returns a StatusOr<T>. It may hold Programs, but a Context or Buffer in it would keep the
  // context alive for ever.
  template <class T, class Make>
  absl::StatusOr<T*> Cached(const void* owner, uint64_t variant, Make&& make) const {
    static constexpr char kType = 0;
    const std::lock_guard lock(device_->mutex);
    if (void* found = device_->Find({&kType, owner, variant})) return static_cast<T*>(found);
    WEFT_ASSIGN_OR_RETURN(T made, make());
    return static_cast<T*>(
        device_->Keep({&kType, owner, variant}, std::make_shared<T>(std::move(made))));
  }

  inline explicit operator bool() const { return device_ != nullptr; }
  friend bool operator==(const Context&, const Context&) = default;

  // For the rest of weft.gles. A borrowed context does not keep its device alive.
  inline internal::Device& device() const { return *device_; }
  static inline Context Borrow(internal::Device& device) {
    return Context(std::shared_ptr<internal::Device>(std::shared_ptr<void>(), &device));
  }

 private:
  explicit Context(std::shared_ptr<internal::Device> device) : device_(std::move(device)) {}

  std::shared_ptr<internal::Device> device_;
};

// The names of the ways to a GPU that EGL offers, best first. Some may not work, and several may
// lead to one GPU.
std::vector<std::string> ListDevices(const ContextOptions& options = {});

}  // namespace weft::gles
