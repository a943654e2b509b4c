// Knowing when the GPU has done its work, and how long it took.
module;

#include <memory>

export module weft.gles.sync;

export import weft.gles.context;

export namespace weft::gles {

// A point in a context's work. It can be moved but not copied.
class Fence {
 public:
  Fence() = default;
  Fence(Fence&& other) noexcept;
  Fence& operator=(Fence&& other) noexcept;
  ~Fence();

  // Marks the end of the work submitted so far, and starts that work.
  static absl::StatusOr<Fence> Insert(const Context& context);

  // Whether the GPU has got there. It does not wait.
  absl::StatusOr<bool> Passed() const;

  // DeadlineExceeded unless it gets there in time, after which it may be called again.
  absl::Status Wait(double timeout_seconds) const;

 private:
  Context context_;
  void* sync_ = nullptr;
};

// Measures the GPU's time over some work, without making the host wait for it. Only one can be
// measuring at a time in a context. Where the driver has no timer, or is software, it reads the
// host's clock instead and does wait.
class Timer {
 public:
  Timer();
  Timer(Timer&& other) noexcept;
  Timer& operator=(Timer&& other) noexcept;
  ~Timer();

  // A timer with no measurement yet.
  static absl::StatusOr<Timer> Create(const Context& context);

  // Times what `submit` submits, in place of any earlier measurement.
  absl::Status Measure(absl::FunctionRef<absl::Status()> submit);

  // The last measurement, waiting for it if need be. DataLoss if the GPU's clock jumped.
  absl::StatusOr<double> Seconds();

  // False if it reads the host's clock.
  bool on_gpu() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft::gles
