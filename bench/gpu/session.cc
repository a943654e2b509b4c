module;

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

module weft.bench.gpu.session;

import weft.gles.program;
import weft.gles.sync;

namespace weft::bench::gpu {
namespace {

constexpr int kSamples = 9;

constexpr std::string_view kProbe = R"(#version 310 es
layout(local_size_x = 128) in;
layout(std430, binding = 0) writeonly buffer Result { uint result; };
void main() {
  uint x = gl_GlobalInvocationID.x;
  for (int i = 0; i < 1024; ++i) x = x * x + 1u;
  if (x == 0u) result = x;
}
)";

absl::Status Repeat(Session::Call call, int64_t times) {
  for (; times > 0; --times) WEFT_RETURN_IF_ERROR(call());
  return absl::OkStatus();
}

// The first samples, which warm the clocks, are left out.
absl::StatusOr<double> Median(absl::FunctionRef<absl::StatusOr<double>()> measure) {
  std::vector<double> samples;
  for (int i = -kSamples; i < kSamples; ++i) {
    WEFT_ASSIGN_OR_RETURN(const double sample, measure());
    if (i >= 0) samples.push_back(sample);
  }
  std::ranges::sort(samples);
  return samples[kSamples / 2];
}

}  // namespace

absl::StatusOr<std::vector<double>> Sample(const gles::AnyView& view) {
  std::vector<double> values(64);
  Geometry one = view.geometry();
  one.shape = {1};
  for (int64_t i = 0; double& value : values) {
    const int64_t index = i++ * 2654435761 % view.shape().element_count();
    const int64_t offset = ByteOffset(view.shape().CoordinatesOf(index), view.strides());
    WEFT_RETURN_IF_ERROR(
        gles::Download(view.Rebased(offset, one), View<double>(&value, {1}, view.layout())));
  }
  return values;
}

Session::Session(gles::Context context, std::function<bool(const std::string&)> filter)
    : context_(std::move(context)), filter_(std::move(filter)) {}

absl::Status Session::WarmUp() const {
  if (context_.info().software) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(const gles::Program probe, gles::Program::Compile(context_, kProbe));
  WEFT_ASSIGN_OR_RETURN(const gles::Buffer result, gles::Buffer::Temporary(context_, 16));
  const gles::Binding binding = gles::Writes(result);
  const auto run = [&] { return gles::Dispatch(context_, probe, {&binding, 1}, {}, {4096}); };

  const bool is_first = best_probe_seconds_ == 0;
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  while (std::chrono::steady_clock::now() < end) {
    WEFT_ASSIGN_OR_RETURN(const double seconds, SecondsAsItIs(run, 0.005));
    if (best_probe_seconds_ == 0 || seconds < best_probe_seconds_) best_probe_seconds_ = seconds;
    if (!is_first && seconds < 1.03 * best_probe_seconds_) break;
  }
  return absl::OkStatus();
}

absl::StatusOr<double> Session::GpuSeconds(Call submit, double budget_seconds) const {
  WEFT_RETURN_IF_ERROR(submit());
  WEFT_RETURN_IF_ERROR(WarmUp());
  return SecondsAsItIs(submit, budget_seconds);
}

absl::StatusOr<double> Session::SecondsAsItIs(Call submit, double budget_seconds) const {
  WEFT_ASSIGN_OR_RETURN(gles::Timer timer, gles::Timer::Create(context_));
  int64_t times = 1;
  const auto measure = [&]() -> absl::StatusOr<double> {
    WEFT_RETURN_IF_ERROR(timer.Measure([&] { return Repeat(submit, times); }));
    WEFT_ASSIGN_OR_RETURN(const double seconds, timer.Seconds());
    return seconds / static_cast<double>(times);
  };
  WEFT_RETURN_IF_ERROR(measure().status());
  WEFT_ASSIGN_OR_RETURN(const double once, measure());
  times = static_cast<int64_t>(std::clamp(budget_seconds / kSamples / once, 1.0, 1000.0));
  return Median(measure);
}

absl::StatusOr<double> Session::HostSeconds(Call call, int calls) const {
  WEFT_RETURN_IF_ERROR(WarmUp());
  return Median([&]() -> absl::StatusOr<double> {
    const auto start = std::chrono::steady_clock::now();
    WEFT_RETURN_IF_ERROR(Repeat(call, calls));
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    WEFT_RETURN_IF_ERROR(context_.Finish());
    return taken.count() / calls;
  });
}

void Session::Report(const std::string& name, const Work& work, double seconds) {
  const double gigabytes = static_cast<double>(work.bytes) / seconds * 1e-9;
  const double gigaflops = static_cast<double>(work.operations) / seconds * 1e-9;
  std::printf("%-52s %10.2f us %8.1f GB/s %8.0f GFLOP/s\n", name.c_str(), seconds * 1e6, gigabytes,
              gigaflops);
  std::fflush(stdout);
  std::string row = absl::StrCat(R"({"case": ")", name, R"(", "weft_us": )", seconds * 1e6,
                                 R"(, "gb_per_s": )", gigabytes, R"(, "gflop_per_s": )", gigaflops);
  if (!work.sample.empty()) {
    const auto append_exactly = [](std::string* text, double value) {
      char digits[32];
      text->append(digits, std::to_chars(digits, digits + sizeof(digits), value).ptr);
    };
    absl::StrAppend(&row, R"(, "tolerance": )", work.tolerance, R"(, "sample": [)",
                    absl::StrJoin(work.sample, ", ", append_exactly), "]");
  }
  rows_.push_back(row + "}");
}

absl::Status Session::Time(const std::string& name, const Work& work, Call submit) {
  if (!Wants(name)) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(const double seconds, GpuSeconds(submit));
  Report(name, work, seconds);
  return absl::OkStatus();
}

std::string Session::Json() const {
  return absl::StrCat("[\n", absl::StrJoin(rows_, ",\n"), "\n]\n");
}

std::map<std::string, Suite::Function>& Suite::All() {
  static auto& suites = *new std::map<std::string, Function>;
  return suites;
}

}  // namespace weft::bench::gpu
