module;

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

module weft.iterate.executor;

namespace weft {
namespace {

int UsableCpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

class DefaultExecutor {
 public:
  // Never destroyed, so that operators still work while the process exits.
  static DefaultExecutor& Instance() {
    static auto* const instance = new DefaultExecutor;
    return *instance;
  }

  int concurrency() const { return concurrency_.load(std::memory_order_relaxed); }

  std::shared_ptr<Executor> Get() {
    const std::scoped_lock lock(mutex_);
    if (executor_ == nullptr) executor_ = MakeThreadPool(concurrency());
    return executor_;
  }

  void Set(std::shared_ptr<Executor> executor) {
    const std::scoped_lock lock(mutex_);
    concurrency_ = executor != nullptr ? std::max(executor->concurrency(), 1) : UsableCpus();
    executor_.swap(executor);
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<Executor> executor_;
  std::atomic<int> concurrency_ = UsableCpus();
};

thread_local Executor* scoped_executor = nullptr;

}  // namespace

void SetDefaultExecutor(std::shared_ptr<Executor> executor) {
  DefaultExecutor::Instance().Set(std::move(executor));
}

void SetThreadCount(int threads) { SetDefaultExecutor(MakeThreadPool(threads)); }

ScopedExecutor::ScopedExecutor(std::shared_ptr<Executor> executor)
    : executor_(std::move(executor)), outer_(std::exchange(scoped_executor, executor_.get())) {}

ScopedExecutor::~ScopedExecutor() { scoped_executor = outer_; }

int Concurrency() {
  return scoped_executor != nullptr ? std::max(scoped_executor->concurrency(), 1)
                                    : DefaultExecutor::Instance().concurrency();
}

void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  if (count <= 1) {
    if (count == 1) task(0);
  } else if (scoped_executor != nullptr) {
    scoped_executor->Run(count, task);
  } else {
    DefaultExecutor::Instance().Get()->Run(count, task);
  }
}

}  // namespace weft
