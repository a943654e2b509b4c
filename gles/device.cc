module;

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gles/entry_points.h"
#include "tensor/status_macros.h"

module weft.gles.device;

namespace weft::gles::internal {
namespace {

// The context that weft left current on this thread. Unlike the application's, it may be displaced.
thread_local EglBinding resident;

void Unbind(const Driver& driver, EGLDisplay display) {
  driver.eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
  resident = {};
}

// Without this, a thread that ended would hold its context for ever.
void ReleaseAtThreadExit(const Driver& driver) {
  struct Guard {
    ~Guard() {
      if (resident.context != EGL_NO_CONTEXT && driver.eglGetCurrentContext() == resident.context) {
        Unbind(driver, resident.display);
      }
    }
    Driver driver;
  };
  thread_local Guard guard;
  guard.driver = driver;
}

GLint Integer(const Driver& gl, GLenum name) {
  GLint value = 0;
  gl.glGetIntegerv(name, &value);
  return value;
}

std::string Text(const Driver& gl, GLenum name) {
  const GLubyte* text = gl.glGetString(name);
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

bool Mentions(std::string_view text, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](auto name) { return text.find(name) != text.npos; });
}

Limits QueryLimits(const Driver& gl) {
  Limits limits;
  limits.storage_blocks = std::min({Integer(gl, GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS),
                                    Integer(gl, GL_MAX_COMBINED_SHADER_STORAGE_BLOCKS),
                                    Integer(gl, GL_MAX_COMBINED_SHADER_OUTPUT_RESOURCES),
                                    Integer(gl, GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS)});
  GLint64 block_bytes = 0;
  gl.glGetInteger64v(GL_MAX_SHADER_STORAGE_BLOCK_SIZE, &block_bytes);
  limits.storage_block_bytes = std::min<int64_t>(block_bytes, INT32_MAX) / 16 * 16;
  limits.group_invocations = Integer(gl, GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS);
  for (int axis = 0; axis < 3; ++axis) {
    gl.glGetIntegeri_v(GL_MAX_COMPUTE_WORK_GROUP_SIZE, axis, &limits.group_size[axis]);
    gl.glGetIntegeri_v(GL_MAX_COMPUTE_WORK_GROUP_COUNT, axis, &limits.group_count[axis]);
  }
  limits.shared_bytes = Integer(gl, GL_MAX_COMPUTE_SHARED_MEMORY_SIZE);
  limits.uniform_words = Integer(gl, GL_MAX_COMPUTE_UNIFORM_COMPONENTS);
  return limits;
}

absl::Status Lost() {
  return absl::UnavailableError(
      "the GLES context was lost, and its tensors with it; create a new context");
}

}  // namespace

struct Device::Objects {
  std::map<CacheKey, std::shared_ptr<void>> by_key;
};

Storage::~Storage() {
  if (owned && name != 0) device.Dispose([&owner = device, id = name] { owner.DeleteBuffer(id); });
}

Device::Device(const Driver& driver, const EglBinding& egl, bool owned,
               const ContextOptions& options)
    : gl(driver), options(options), egl_(egl), owned_(owned), objects_(new Objects) {}

absl::StatusOr<std::shared_ptr<Device>> Device::Open(const Driver& driver, const EglBinding& egl,
                                                     bool owned, const ContextOptions& options) {
  auto device = std::make_shared<Device>(driver, egl, owned, options);
  WEFT_RETURN_IF_ERROR(device->Run([&] { return device->Describe(); }));
  return device;
}

Device::~Device() {
  // If the context cannot be entered, GL frees these objects along with it.
  const auto clear = [this] { std::exchange(objects_->by_key, {}).clear(); };
  if (!TryCleanup(clear)) clear();
  while (!chores_.empty()) std::exchange(chores_, {}).clear();
  if (!owned_) return;
  Release().IgnoreError();
  DestroyContext(gl, egl_);
}

absl::Status Device::Describe() {
  info.renderer = Text(gl, GL_RENDERER);
  info.vendor = Text(gl, GL_VENDOR);
  info.version = Text(gl, GL_VERSION);
  constexpr std::string_view kPrefix = "OpenGL ES ";
  if (!info.version.starts_with(kPrefix) || info.version.substr(kPrefix.size(), 3) < "3.1") {
    return absl::UnavailableError(absl::StrCat(info.renderer, " offers \"", info.version,
                                               "\"; compute shaders need OpenGL ES 3.1"));
  }
  const char* variable = std::getenv("WEFT_GLES_MINIMUM");
  info.minimum = options.minimum || (variable != nullptr && std::string_view(variable) == "1");
  info.software = Mentions(info.renderer, {"llvmpipe", "softpipe", "SwiftShader"});
  const bool unified =
      info.software || Mentions(info.renderer, {"Mali", "Adreno", "V3D", "PowerVR", "Tegra"});
  info.staged = options.transfers == Transfers::kAuto ? !unified || info.minimum
                                                      : options.transfers == Transfers::kStaged;
  if (!info.minimum) {
    info.limits = QueryLimits(gl);
    info.extensions = Text(gl, GL_EXTENSIONS);
  }
  if (Has("GL_EXT_robustness")) {
    reset_status_ = gl.Find<PFNGLGETGRAPHICSRESETSTATUSEXTPROC>("glGetGraphicsResetStatusEXT");
  }
  bound_.resize(info.limits.storage_blocks);
  displaced_.resize(info.limits.storage_blocks);
  return absl::OkStatus();
}

bool Device::Has(std::string_view extension) const {
  return HasWord(info.extensions.c_str(), extension);
}

absl::Status Device::Run(absl::FunctionRef<absl::Status()> body) {
  const std::lock_guard lock(mutex);
  if (!lost_.ok()) return lost_;
  if (running_) return body();
  if (gl.eglGetCurrentContext() != egl_.context) return RunSwitched(body);
  return owned_ ? RunCurrent(body) : RunAdopted(body);
}

absl::Status Device::RunCurrent(absl::FunctionRef<absl::Status()> body) {
  running_ = true;
  while (!chores_.empty()) {
    for (const auto& chore : std::exchange(chores_, {})) chore->Do();
  }
  absl::Status status = body();
  status.Update(Check("a GL call"));
  running_ = false;
  return status;
}

absl::Status Device::RunSwitched(absl::FunctionRef<absl::Status()> body) {
  if (!owned_) {
    return absl::FailedPreconditionError("the adopted GLES context is not current on this thread");
  }
  const EglBinding before = CurrentBinding(gl);
  if (!gl.eglMakeCurrent(egl_.display, egl_.draw, egl_.read, egl_.context)) {
    const EGLint error = gl.eglGetError();
    if (error == EGL_CONTEXT_LOST) return lost_ = Lost();
    if (error != EGL_BAD_ACCESS) return EglFailure("eglMakeCurrent", error);
    return absl::FailedPreconditionError(
        "the GLES context is current on another thread; call Release() there first, or create it "
        "with ContextOptions::any_thread");
  }
  const bool displaced = before.context != EGL_NO_CONTEXT && before.context != resident.context;
  resident = {};
  stay_ = false;
  absl::Status status = RunCurrent(body);
  if (displaced) {
    if (!gl.eglMakeCurrent(before.display, before.draw, before.read, before.context)) {
      status.Update(EglFailure("restoring the caller's context", gl.eglGetError()));
    }
  } else if (stay_ && !options.any_thread) {
    resident = egl_;
    ReleaseAtThreadExit(gl);
  } else {
    Unbind(gl, egl_.display);
  }
  return status;
}

absl::Status Device::RunAdopted(absl::FunctionRef<absl::Status()> body) {
  // The application's pending errors cannot be told from weft's, so they are dropped.
  if (TakeErrors() == GL_CONTEXT_LOST_KHR) return lost_ = Lost();
  const GLint program = Integer(gl, GL_CURRENT_PROGRAM);
  const GLint storage = Integer(gl, GL_SHADER_STORAGE_BUFFER_BINDING);
  const GLint copy_read = Integer(gl, GL_COPY_READ_BUFFER_BINDING);
  const GLint copy_write = Integer(gl, GL_COPY_WRITE_BUFFER_BINDING);

  absl::Status status = RunCurrent(body);

  // Binding the name of a buffer that has just been deleted would create it again.
  const auto live = [&](GLint name) { return name != 0 && gl.glIsBuffer(name) ? name : 0; };
  for (size_t index = 0; index < displaced_.size(); ++index) {
    const std::optional<StorageBinding> was = std::exchange(displaced_[index], {});
    bound_[index].reset();
    if (!was) continue;
    if (was->size == 0) {
      gl.glBindBufferBase(GL_SHADER_STORAGE_BUFFER, index, live(was->buffer));
    } else {
      gl.glBindBufferRange(GL_SHADER_STORAGE_BUFFER, index, live(was->buffer), was->start,
                           was->size);
    }
  }
  gl.glBindBuffer(GL_SHADER_STORAGE_BUFFER, live(storage));
  gl.glBindBuffer(GL_COPY_READ_BUFFER, live(copy_read));
  gl.glBindBuffer(GL_COPY_WRITE_BUFFER, live(copy_write));
  if (std::exchange(program_, {})) gl.glUseProgram(program);
  return status;
}

bool Device::TryCleanup(absl::FunctionRef<void()> cleanup) {
  bool done = false;
  Run([&] {
    // A clean-up reports to nobody, so it must not take the error of an earlier call in its batch.
    const GLenum earlier = TakeErrors();
    cleanup();
    if (earlier != GL_NO_ERROR) unreported_ = earlier;
    done = true;
    return absl::OkStatus();
  }).IgnoreError();
  return done;
}

absl::Status Device::Release() {
  const std::lock_guard lock(mutex);
  if (running_) return absl::FailedPreconditionError("Release() was called within a batch");
  if (owned_ && gl.eglGetCurrentContext() == egl_.context) Unbind(gl, egl_.display);
  return absl::OkStatus();
}

// GL keeps one flag for each kind of error, so a few calls clear them all. Returns the gravest.
GLenum Device::TakeErrors() {
  GLenum gravest = std::exchange(unreported_, GL_NO_ERROR);
  for (int flag = 0; flag < 8 && gravest != GL_CONTEXT_LOST_KHR; ++flag) {
    const GLenum error = gl.glGetError();
    if (error == GL_NO_ERROR) break;
    if (gravest != GL_OUT_OF_MEMORY || error == GL_CONTEXT_LOST_KHR) gravest = error;
  }
  return gravest;
}

absl::Status Device::Check(std::string_view action) {
  const GLenum error = TakeErrors();
  if (error == GL_NO_ERROR) return lost_;
  // Any call since the last check may have had no effect.
  ++errors_;
  if (program_) program_ = 0;
  std::ranges::fill(bound_, std::nullopt);
  std::ranges::fill(barrier_at_, 0);
  switch (error) {
    case GL_CONTEXT_LOST_KHR:
      return lost_ = Lost();
    case GL_OUT_OF_MEMORY:
      return absl::ResourceExhaustedError(absl::StrCat(action, " ran out of GPU memory"));
    default:
      return absl::InternalError(absl::StrCat(action, " gave GL error 0x", absl::Hex(error)));
  }
}

void Device::UseProgram(GLuint program) {
  if (std::exchange(program_, program) != program) gl.glUseProgram(program);
}

void Device::BindStorage(int index, GLuint buffer) {
  if (std::exchange(bound_[index], buffer) == buffer) return;
  if (!owned_ && !displaced_[index]) {
    StorageBinding& was = displaced_[index].emplace(StorageBinding{});
    gl.glGetIntegeri_v(GL_SHADER_STORAGE_BUFFER_BINDING, index, &was.buffer);
    gl.glGetInteger64i_v(GL_SHADER_STORAGE_BUFFER_START, index, &was.start);
    gl.glGetInteger64i_v(GL_SHADER_STORAGE_BUFFER_SIZE, index, &was.size);
  }
  gl.glBindBufferBase(GL_SHADER_STORAGE_BUFFER, index, buffer);
}

void Device::Barrier(GLbitfield bits, int64_t tick) {
  GLbitfield needed = 0;
  for (; bits != 0; bits &= bits - 1) {
    const int bit = std::countr_zero(bits);
    if (barrier_at_[bit] >= tick) continue;
    barrier_at_[bit] = ticks_;
    needed |= 1u << bit;
  }
  if (needed == 0) return;
  gl.glMemoryBarrier(needed);
  ++statistics.barriers;
}

std::shared_ptr<Storage> Device::NewStorage(int64_t size) {
  auto storage = std::make_shared<Storage>(*this, size);
  gl.glGenBuffers(1, &storage->name);
  gl.glBindBuffer(GL_COPY_WRITE_BUFFER, storage->name);
  ++statistics.buffer_allocations;
  return storage;
}

void Device::DeleteBuffer(GLuint name) {
  // GL gives the name to a later buffer, which must not pass for bound.
  std::ranges::replace(bound_, std::optional(name), std::optional<GLuint>());
  gl.glDeleteBuffers(1, &name);
}

absl::StatusOr<bool> Device::Passed(GLsync fence, double seconds) {
  const auto nanoseconds = static_cast<GLuint64>(seconds > 0 ? std::min(seconds, 1e9) * 1e9 : 0);
  const GLenum result = gl.glClientWaitSync(fence, GL_SYNC_FLUSH_COMMANDS_BIT, nanoseconds);
  WEFT_RETURN_IF_ERROR(Check("waiting for the GPU"));
  // Under EXT_robustness alone a reset raises no error, and fences still pass.
  if (reset_status_ != nullptr && reset_status_() != GL_NO_ERROR) return lost_ = Lost();
  if (result == GL_WAIT_FAILED) return absl::InternalError("waiting for the GPU failed");
  return result != GL_TIMEOUT_EXPIRED;
}

absl::Status Device::Await(GLsync fence, double seconds) {
  WEFT_ASSIGN_OR_RETURN(const bool passed, Passed(fence, seconds));
  if (passed) return absl::OkStatus();
  return absl::DeadlineExceededError(
      absl::StrCat("the GPU did not finish within ", seconds, " seconds"));
}

absl::StatusOr<GLsync> Device::NewFence() {
  GLsync fence = gl.glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
  if (fence != nullptr) return fence;
  WEFT_RETURN_IF_ERROR(Check("making a fence"));
  return absl::InternalError("making a fence failed");
}

absl::Status Device::Finish(double seconds) {
  WEFT_ASSIGN_OR_RETURN(GLsync fence, NewFence());
  absl::Status status = Await(fence, seconds);
  gl.glDeleteSync(fence);
  return status;
}

void* Device::Find(const CacheKey& key) const {
  const auto found = objects_->by_key.find(key);
  return found == objects_->by_key.end() ? nullptr : found->second.get();
}

void* Device::Keep(const CacheKey& key, std::shared_ptr<void> object) {
  return objects_->by_key.emplace(key, std::move(object)).first->second.get();
}

}  // namespace weft::gles::internal
