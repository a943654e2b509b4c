module;

#include <dirent.h>
#include <time.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <span>
#include <string>
#include <vector>

module weft.bench.timing;

namespace weft::bench {
namespace {

constexpr double kSampleSeconds = 20e-6;  // Long enough to hide the cost of reading the clock.
constexpr double kWarmUpSeconds = 300e-6;
constexpr double kTurnSeconds = 2e-3;
constexpr double kLongCallSeconds = 10e-3;  // Beside this, waking a pool costs nothing.
constexpr double kPatienceSeconds = 0.5;
constexpr int kLeastTurns = 3;

double Now() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

int RunningThreads() {
  DIR* const tasks = opendir("/proc/self/task");
  if (tasks == nullptr) return 1;
  int running = 0;
  while (const dirent* task = readdir(tasks)) {
    if (task->d_name[0] == '.') continue;
    const std::string path = std::string("/proc/self/task/") + task->d_name + "/stat";
    if (FILE* const file = std::fopen(path.c_str(), "r")) {
      char state = 0;
      running += std::fscanf(file, "%*s (%*[^)]) %c", &state) == 1 && state == 'R';
      std::fclose(file);
    }
  }
  closedir(tasks);
  return running;
}

void AwaitOtherThreads() {
  for (const double end = Now() + kPatienceSeconds; RunningThreads() > 1;) {
    if (Now() > end) {
      std::fputs("warning: a thread never sleeps, and slows the side that is timed next\n", stderr);
      return;
    }
  }
}

class Sampler {
 public:
  explicit Sampler(const Repeated& side) : side_(side) {}

  void TakeTurn(double seconds) {
    AwaitOtherThreads();
    if (latest_ < kLongCallSeconds) {
      const double end = Now() + kWarmUpSeconds;
      do {
        Sample();
        if (latest_ * static_cast<double>(calls_) < kSampleSeconds) calls_ *= 2;
      } while (Now() < end);
    }
    const double end = Now() + seconds;
    do {
      samples_.push_back(Sample());
    } while (Now() < end);
  }

  double Quantile(double fraction) {
    std::ranges::sort(samples_);
    return samples_[static_cast<size_t>(fraction * static_cast<double>(samples_.size()))];
  }

 private:
  double Sample() {
    const double start = Now();
    side_(calls_);
    return latest_ = (Now() - start) / static_cast<double>(calls_);
  }

  const Repeated& side_;
  int64_t calls_ = 1;
  double latest_ = 0;
  std::vector<double> samples_;
};

}  // namespace

std::vector<double> InterleavedMedians(std::span<const Repeated> sides, double seconds) {
  std::vector<Sampler> samplers(sides.begin(), sides.end());
  const double end = Now() + seconds;
  for (int turn = 0; turn < kLeastTurns || Now() < end; ++turn) {
    for (Sampler& sampler : samplers) sampler.TakeTurn(kTurnSeconds);
  }
  std::vector<double> medians;
  medians.reserve(samplers.size());
  for (Sampler& sampler : samplers) medians.push_back(sampler.Quantile(0.5));
  return medians;
}

double Fastest(const Repeated& side, double seconds) {
  Sampler sampler(side);
  for (int turn = 0; turn < kLeastTurns; ++turn) sampler.TakeTurn(seconds / kLeastTurns);
  return sampler.Quantile(0);
}

}  // namespace weft::bench
