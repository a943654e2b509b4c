module;

#include <ctime>
#include <memory>
#include <utility>

#include "gles/entry_points.h"
#include "tensor/status_macros.h"

module weft.gles.sync;

import weft.gles.device;

namespace weft::gles {
namespace {

using internal::Device;

double HostSeconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

// Reading GL's flag clears it, so it is counted here for all of a device's timers.
class ClockJumps {
 public:
  explicit ClockJumps(Device& device) : gl_(device.gl) {}

  int Count() {
    GLint jumped = 0;
    gl_.glGetIntegerv(GL_GPU_DISJOINT_EXT, &jumped);
    return count_ += jumped != 0;
  }

 private:
  const Driver& gl_;
  int count_ = 0;
};

// A driver may have the extension and a counter of no bits.
bool HasTimer(const Context& context) {
  if (context.info().software || !context.HasExtension("GL_EXT_disjoint_timer_query")) return false;
  const auto query = context.device().gl.Find<PFNGLGETQUERYIVEXTPROC>("glGetQueryivEXT");
  GLint bits = 0;
  if (query != nullptr) query(GL_TIME_ELAPSED_EXT, GL_QUERY_COUNTER_BITS_EXT, &bits);
  return bits > 0;
}

}  // namespace

Fence::Fence(Fence&& other) noexcept { *this = std::move(other); }

Fence& Fence::operator=(Fence&& other) noexcept {
  std::swap(context_, other.context_);
  std::swap(sync_, other.sync_);
  return *this;
}

Fence::~Fence() {
  if (sync_ == nullptr) return;
  Device& device = context_.device();
  device.Dispose([&gl = device.gl, sync = static_cast<GLsync>(sync_)] { gl.glDeleteSync(sync); });
}

absl::StatusOr<Fence> Fence::Insert(const Context& context) {
  Fence fence;
  fence.context_ = context;
  WEFT_RETURN_IF_ERROR(context.Batch([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(fence.sync_, context.device().NewFence());
    return context.Flush();
  }));
  return fence;
}

absl::StatusOr<bool> Fence::Passed() const {
  bool passed = false;
  WEFT_RETURN_IF_ERROR(context_.Batch([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(passed, context_.device().Passed(static_cast<GLsync>(sync_), 0));
    return absl::OkStatus();
  }));
  return passed;
}

absl::Status Fence::Wait(double timeout_seconds) const {
  return context_.Batch(
      [&] { return context_.device().Await(static_cast<GLsync>(sync_), timeout_seconds); });
}

struct Timer::State {
  ~State() {
    if (query == 0) return;
    context.device().Dispose(
        [&gl = context.device().gl, id = query] { gl.glDeleteQueries(1, &id); });
  }

  absl::Status MeasureOnHost(absl::FunctionRef<absl::Status()> submit) {
    WEFT_RETURN_IF_ERROR(context.Finish());
    const double start = HostSeconds();
    WEFT_RETURN_IF_ERROR(submit());
    WEFT_RETURN_IF_ERROR(context.Finish());
    seconds = HostSeconds() - start;
    return absl::OkStatus();
  }

  absl::Status MeasureOnGpu(absl::FunctionRef<absl::Status()> submit) {
    Device& device = context.device();
    jumps = device.Part<ClockJumps>().Count();
    device.gl.glBeginQuery(GL_TIME_ELAPSED_EXT, query);
    WEFT_RETURN_IF_ERROR(device.Check("starting a timer, perhaps within another,"));
    const absl::Status status = submit();
    device.gl.glEndQuery(GL_TIME_ELAPSED_EXT);
    WEFT_RETURN_IF_ERROR(status);
    WEFT_ASSIGN_OR_RETURN(end, Fence::Insert(context));
    pending = true;
    return absl::OkStatus();
  }

  absl::Status Collect() {
    Device& device = context.device();
    WEFT_RETURN_IF_ERROR(end.Wait(device.options.timeout_seconds));
    GLuint64 nanoseconds = 0;
    read(query, GL_QUERY_RESULT, &nanoseconds);
    WEFT_RETURN_IF_ERROR(device.Check("reading a timer"));
    pending = false;
    seconds = 1e-9 * static_cast<double>(nanoseconds);
    if (device.Part<ClockJumps>().Count() != jumps)
      seconds = absl::DataLossError("the GPU's clock jumped");
    return absl::OkStatus();
  }

  Context context;
  GLuint query = 0;
  PFNGLGETQUERYOBJECTUI64VEXTPROC read = nullptr;
  Fence end;
  int jumps = 0;
  bool pending = false;
  absl::StatusOr<double> seconds = absl::FailedPreconditionError("nothing has been measured");
};

Timer::Timer() : state_(new State) {}
Timer::Timer(Timer&& other) noexcept = default;
Timer& Timer::operator=(Timer&& other) noexcept = default;
Timer::~Timer() = default;

absl::StatusOr<Timer> Timer::Create(const Context& context) {
  Timer timer;
  State& state = *timer.state_;
  state.context = context;
  WEFT_RETURN_IF_ERROR(context.Batch([&] {
    if (HasTimer(context)) {
      const Driver& gl = context.device().gl;
      state.read = gl.Find<PFNGLGETQUERYOBJECTUI64VEXTPROC>("glGetQueryObjectui64vEXT");
      if (state.read != nullptr) gl.glGenQueries(1, &state.query);
    }
    return absl::OkStatus();
  }));
  return timer;
}

bool Timer::on_gpu() const { return state_->query != 0; }

absl::Status Timer::Measure(absl::FunctionRef<absl::Status()> submit) {
  state_->pending = false;
  absl::Status status = state_->context.Batch(
      [&] { return on_gpu() ? state_->MeasureOnGpu(submit) : state_->MeasureOnHost(submit); });
  if (!status.ok()) state_->seconds = status;
  return status;
}

absl::StatusOr<double> Timer::Seconds() {
  if (state_->pending) {
    WEFT_RETURN_IF_ERROR(state_->context.Batch([&] { return state_->Collect(); }));
  }
  return state_->seconds;
}

}  // namespace weft::gles
