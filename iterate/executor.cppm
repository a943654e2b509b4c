// Where weft's parallel work runs. Nothing needs setting up: by default it is a pool with one
// thread for each CPU that the process may use, started on first need.
module;

#include <cstdint>
#include <memory>

export module weft.iterate.executor;

export import weft.tensor.status;

export namespace weft {

// Implement this to run weft's work on an application's own threads.
class Executor {
 public:
  virtual ~Executor() = default;

  // How many tasks can run at once. weft sizes its tasks by it.
  virtual int concurrency() const = 0;

  // Calls `task(i)` once for each i in [0, count), in any order and on any threads, and returns
  // when all have finished. It must accept calls from several threads, and from within a task.
  virtual void Run(int64_t count, absl::FunctionRef<void(int64_t)> task) = 0;
};

// weft's own pool, on `threads` threads of which the caller is one.
//
// Workers stay awake for about 100 microseconds after a job, so that a sequence of short operators
// does not pay for waking them, and then sleep. A caller never waits for a worker to wake, and one
// that finds the pool busy does its work alone.
std::shared_ptr<Executor> MakeThreadPool(int threads);

// Replaces the process's default executor; null restores the initial one. Calls in progress finish
// on the one that they started with.
void SetDefaultExecutor(std::shared_ptr<Executor> executor);

// Makes the default executor a pool of this size. With 1, weft starts no threads.
void SetThreadCount(int threads);

// Sends the work of the calling thread to `executor` while this object lives.
class ScopedExecutor {
 public:
  explicit ScopedExecutor(std::shared_ptr<Executor> executor);
  ScopedExecutor(const ScopedExecutor&) = delete;
  ScopedExecutor& operator=(const ScopedExecutor&) = delete;
  ~ScopedExecutor();

 private:
  std::shared_ptr<Executor> executor_;
  Executor* outer_;
};

// The concurrency of the calling thread's executor.
int Concurrency();

// Executor::Run on the calling thread's executor. A single task runs in place.
void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task);

// Where piece `index` starts when `total` items are dealt into `pieces` runs whose lengths differ
// by at most one, the longer ones first.
constexpr int64_t SplitPoint(int64_t total, int64_t pieces, int64_t index) {
  const int64_t longer = total % pieces;
  return total / pieces * index + (index < longer ? index : longer);
}

}  // namespace weft
