// Highway's pool is not used, because its caller waits at a barrier for every worker: either the
// workers spin for ever, or each job pays for waking them, which takes longer than a small filter.
module;

#include <pthread.h>
#include <time.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

module weft.iterate.executor;

namespace weft {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int64_t kSpinNanoseconds = 100'000;

int64_t NowNanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

// Whether `done` came true before the time for spinning ran out.
template <class Condition>
bool SpinUntil(Condition done) {
  if (done()) return true;
  for (const int64_t end = NowNanoseconds() + kSpinNanoseconds; NowNanoseconds() < end;) {
    if (done()) return true;
  }
  return false;
}

class ThreadPool final : public Executor {
 public:
  explicit ThreadPool(int threads) : shares_(threads) {
    // A thread that the system refuses leaves its share to the others.
    for (int started = 1; started < threads; ++started) {
      pthread_t worker;
      if (pthread_create(&worker, nullptr, StartWorker, this) != 0) break;
      workers_.push_back(worker);
    }
  }

  ~ThreadPool() override {
    stopping_ = true;
    Announce();
    for (const pthread_t worker : workers_) pthread_join(worker, nullptr);
  }

  int concurrency() const override { return static_cast<int>(shares_.size()); }

  void Run(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
    if (workers_.empty() || busy_.exchange(true)) {
      for (int64_t index = 0; index < count; ++index) task(index);
      return;
    }
    task_ = &task;
    for (int thread = 0; thread < concurrency(); ++thread) {
      shares_[thread].next.store(SplitPoint(count, concurrency(), thread),
                                 std::memory_order_relaxed);
      shares_[thread].end = SplitPoint(count, concurrency(), thread + 1);
    }
    open_ = true;
    Announce();
    Drain(0);
    open_ = false;
    if (!SpinUntil([&] { return helpers_ == 0; })) {
      for (uint32_t helpers = 0; (helpers = helpers_) != 0;) helpers_.wait(helpers);
    }
    busy_ = false;
  }

 private:
  // A thread starts on the same share of every job, so it finds that data in its own cache.
  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  static void* StartWorker(void* pool) {
    static_cast<ThreadPool*>(pool)->Serve();
    return nullptr;
  }

  void Announce() {
    ++job_;
    job_.notify_all();
  }

  void Serve() {
    const int thread = ++last_thread_;
    for (uint32_t seen = 0; !stopping_;) {
      if (!SpinUntil([&] { return job_ != seen; })) job_.wait(seen);
      seen = job_;
      // Joining comes before the look at open_, so the caller cannot miss a helper at work.
      ++helpers_;
      if (open_) Drain(thread);
      if (--helpers_ == 0) helpers_.notify_one();
    }
  }

  // Runs this thread's share, then whatever is left of the others'. A task that threw would leave
  // the other threads at work on a job that no longer exists.
  void Drain(int thread) noexcept {
    for (int offset = 0; offset < concurrency(); ++offset) {
      Share& share = shares_[(thread + offset) % concurrency()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
        if (index < share.end) (*task_)(index);
      }
    }
  }

  std::vector<Share> shares_;
  std::vector<pthread_t> workers_;
  const absl::FunctionRef<void(int64_t)>* task_ = nullptr;
  std::atomic<uint32_t> job_ = 0;
  std::atomic<uint32_t> helpers_ = 0;
  std::atomic<int> last_thread_ = 0;
  std::atomic<bool> open_ = false;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> stopping_ = false;
};

}  // namespace

std::shared_ptr<Executor> MakeThreadPool(int threads) {
  return std::make_shared<ThreadPool>(std::clamp(threads, 1, kMaxThreads));
}

}  // namespace weft
