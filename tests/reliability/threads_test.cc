// Operators on any number of threads, from several at once, and while the process ends.

#include <time.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "tests/status_matchers.h"

import weft.iterate;
import weft.ops.conv;
import weft.ops.image;
import weft.tensor;
import weft.tests.reliability.operators;

namespace weft {
namespace {

using Bytes = std::vector<std::byte>;

// Work that is large enough to be shared among threads, and gives the bytes of its result.
struct Job {
  std::string name;
  std::function<Bytes()> run;
};

Bytes BytesOf(const auto& range) {
  const auto bytes = std::as_bytes(std::span(range));
  return {bytes.begin(), bytes.end()};
}

AnyTensor Blank(DataType type, const FeatureShape& size) {
  return AnyTensor::Create(TensorInfo::Create(size.In(kNhwc), type, kNhwc).value()).value();
}

std::shared_ptr<const AnyTensor> Noise(DataType type, const FeatureShape& size) {
  std::minstd_rand random(1);
  std::vector<float> values(size.In(kNhwc).element_count());
  for (float& value : values) value = static_cast<float>(random() % 25500) / 100;
  AnyTensor tensor = Blank(type, size);
  EXPECT_OK(Copy(View<float>(values.data(), size.In(kNhwc), kNhwc), tensor));
  return std::make_shared<const AnyTensor>(std::move(tensor));
}

// `write(in, out)` as a job.
Job Writing(const std::string& name, const std::shared_ptr<const AnyTensor>& in, ImageInfo result,
            const std::function<absl::Status(const AnyView&, const AnyView&)>& write) {
  return {absl::StrCat(name, " ", in->info().data_type()), [=] {
            AnyTensor out = Blank(result.type, result.size);
            EXPECT_OK(write(*in, out));
            return BytesOf(out.bytes());
          }};
}

void AddImageJobs(DataType type, std::vector<Job>& jobs) {
  const FeatureShape size{411, 301};
  const auto in = Noise(type, size);
  const auto add = [&](const NamedOperator& each) {
    jobs.push_back(Writing(each.name, in, ResultOf(each.apply, *in).value(),
                           [=](auto from, auto to) { return Run(each.apply, from, to); }));
  };
  for (int kind = 0; kind < kOperatorKinds; ++kind) add(MakeOperator(kind, 4, 6));
  add({"harris", HarrisResponse{}});
  jobs.push_back({"moments", [=] { return BytesOf(MeanDeviation(*in).value()); }});
  jobs.push_back({"extremes", [=] { return BytesOf(MinMax(*in).value()); }});
  if (type != DataType::kU8) return;
  add({"wide median", Median{15}});
  jobs.push_back({"histogram", [=] { return BytesOf(Histogram(*in).value()); }});
}

void AddNetworkJobs(std::vector<Job>& jobs) {
  const FeatureShape size{61, 47, 40};
  const ImageInfo same{DataType::kF32, size};
  const auto map = Noise(same.type, size);
  const auto weights = Noise(same.type, {40, 40});
  const auto first = [&](const Shape& shape) {
    return View<const float>(weights->As<float>()->data(), shape);
  };
  const auto block = std::make_shared<PackedConvolution>(
      Pack(InvertedResidual{
               .expand = {.weights = {first({40, 40})}},
               .depthwise = {.weights = {first({40, 3, 3})}, .sliding = {.pads = Pads::Same()}},
               .project = {.weights = {first({40, 40})}}})
          .value());
  jobs.push_back(
      Writing("block", map, same, [=](auto in, auto out) { return block->Run(in, out); }));
  jobs.push_back(Writing("softmax", map, same, [](auto in, auto out) { return Softmax(in, out); }));
  jobs.push_back(Writing("average", map, {same.type, {1, 1, 40}}, [](auto in, auto out) {
    return Pool({.kind = PoolingKind::kAverage}, in, out);
  }));
  jobs.push_back(Writing("convert", map, {DataType::kF64, size},
                         [](auto in, auto out) { return Copy(in, out); }));
}

const std::vector<Job>& Jobs() {
  static const std::vector<Job>& jobs = *new std::vector<Job>([] {
    std::vector<Job> all;
    AddImageJobs(DataType::kU8, all);
    AddImageJobs(DataType::kF32, all);
    AddNetworkJobs(all);
    return all;
  }());
  return jobs;
}

Bytes OnThreads(int threads, const Job& job) {
  const ScopedExecutor scope(MakeThreadPool(threads));
  return job.run();
}

TEST(Threads, TheirNumberChangesNoBit) {
  for (const Job& job : Jobs()) {
    const Bytes alone = OnThreads(1, job);
    for (const int threads : {2, 7}) {
      EXPECT_TRUE(OnThreads(threads, job) == alone) << job.name << " on " << threads;
    }
  }
}

TEST(Threads, OfTheApplicationAndOfThePoolRunOperatorsAtOnce) {
  SetThreadCount(3);
  std::vector<Bytes> expected;
  for (const Job& job : Jobs()) expected.push_back(OnThreads(1, job));
  const auto check = [&](size_t index) {
    EXPECT_TRUE(Jobs()[index].run() == expected[index]) << Jobs()[index].name;
  };
  std::vector<std::jthread> callers(2);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (size_t index = 0; index < expected.size(); ++index) check(index);
    });
  }
  ParallelFor(std::ssize(expected), check);
}

TEST(Threads, ThatAreIdleUseNoProcessorTime) {
  const auto seconds_used = [] {
    timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return static_cast<double>(used.tv_sec) + 1e-9 * static_cast<double>(used.tv_nsec);
  };
  const ScopedExecutor scope(MakeThreadPool(4));
  ParallelFor(100, [](int64_t) {});
  const double before = seconds_used();
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  EXPECT_LT(seconds_used() - before, 0.02);
}

// A thread's own variables are destroyed before statics are, and before these functions run.
TEST(Exit, LeavesOperatorsWorking) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  static constexpr auto kRunAll = [] {
    std::vector<Bytes> results;
    for (const Job& job : Jobs()) results.push_back(job.run());
    return results;
  };
  const auto run_then_exit = [] {
    static const std::vector<Bytes>& before = *new std::vector<Bytes>(kRunAll());
    std::atexit([] { std::_Exit(kRunAll() == before ? 7 : 1); });
    std::exit(0);
  };
  EXPECT_EXIT(run_then_exit(), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace weft
