#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "tests/status_matchers.h"

import weft.iterate.executor;
import weft.iterate.isa;
import weft.iterate.scratch;

namespace weft {
namespace {

bool RunsEachTaskOnce(int64_t count) {
  std::vector<int> runs(count);
  ParallelFor(count, [&](int64_t task) { ++runs[task]; });
  return runs == std::vector<int>(count, 1);
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    const ScopedExecutor scope(MakeThreadPool(threads));
    EXPECT_EQ(Concurrency(), threads);
    for (int64_t count = 0; count < 200; ++count) ASSERT_TRUE(RunsEachTaskOnce(count));
  }
}

TEST(ThreadPool, RunsTasksAtTheSameTime) {
  const ScopedExecutor scope(MakeThreadPool(3));
  std::atomic<int> arrived = 0;
  ParallelFor(3, [&](int64_t) {
    ++arrived;
    while (arrived < 3) std::this_thread::yield();
  });
  EXPECT_EQ(arrived, 3);
}

TEST(ThreadPool, WaitsForAWorkerThatFinishesLongAfterItsCaller) {
  const ScopedExecutor scope(MakeThreadPool(2));
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<int> started = 0;
  std::atomic<int> finished = 0;
  ParallelFor(2, [&](int64_t) {
    ++started;
    while (started < 2) std::this_thread::yield();
    if (std::this_thread::get_id() != caller) usleep(50'000);
    ++finished;
  });
  EXPECT_EQ(finished, 2);
}

TEST(ThreadPool, TakesNestedAndConcurrentCallsWhileItIsResized) {
  std::atomic<int> failures = 0;
  std::vector<std::thread> callers(4);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int round = 0; round < 200; ++round) {
        ParallelFor(4, [&](int64_t) { failures += !RunsEachTaskOnce(9); });
      }
    });
  }
  for (int threads = 1; threads < 5; ++threads) SetThreadCount(threads);
  for (std::thread& caller : callers) caller.join();
  SetDefaultExecutor(nullptr);
  EXPECT_EQ(failures, 0);
}

TEST(Executor, CanBeTheApplicationsOwn) {
  struct Backwards : Executor {
    int concurrency() const override { return 7; }
    void Run(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
      while (count > 0) task(--count);
    }
  };
  SetDefaultExecutor(std::make_shared<Backwards>());
  std::vector<int64_t> order;
  ParallelFor(3, [&](int64_t task) { order.push_back(task); });
  EXPECT_EQ(Concurrency(), 7);
  EXPECT_EQ(order, (std::vector<int64_t>{2, 1, 0}));
  SetDefaultExecutor(nullptr);
}

TEST(Scratch, IsReusedButNeverShared) {
  const void* first = Scratch::Borrow(1000)->data();
  ASSERT_OK_AND_ASSIGN(const Scratch again, Scratch::Borrow(900));
  EXPECT_EQ(again.data(), first);
  EXPECT_NE(Scratch::Borrow(900)->data(), first);
  EXPECT_ERROR(Scratch::Borrow(int64_t{1} << 62), "cannot allocate");
}

TEST(Isa, EachSupportedOneCanBeForced) {
  for (const Isa isa : SupportedIsas()) {
    const ScopedIsa scope(isa);
    EXPECT_EQ(ActiveIsa(), isa);
  }
  EXPECT_EQ(ActiveIsa(), SupportedIsas().back());
  EXPECT_ERROR(ForceIsa(SupportedIsas()[0] == Isa::kNeon ? Isa::kSse2 : Isa::kNeon),
               "this machine has");
}

}  // namespace
}  // namespace weft
