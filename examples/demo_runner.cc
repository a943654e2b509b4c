module;

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

#include "tensor/status_macros.h"

module weft.examples.demo_runner;

import weft.examples.image_file;
import weft.iterate.copy;
import weft.iterate.executor;
import weft.iterate.isa;

namespace weft::examples {
namespace {

absl::StatusOr<double> SecondsFor(absl::FunctionRef<absl::Status()> call) {
  const auto start = std::chrono::steady_clock::now();
  WEFT_RETURN_IF_ERROR(call());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

Demo::Demo(Tensor<uint8_t> photo, gles::Context context, std::string folder)
    : photo_(std::move(photo)), context_(std::move(context)), folder_(std::move(folder)) {}

// The best of a few calls. The first, which compiles shaders and starts threads, is never that.
absl::StatusOr<double> Demo::Time(Call call) {
  WEFT_ASSIGN_OR_RETURN(double best, SecondsFor(call));
  double spent = 0;
  for (int calls = 0; calls < 20 && spent < 0.1; ++calls) {
    WEFT_ASSIGN_OR_RETURN(const double seconds, SecondsFor(call));
    best = std::min(best, seconds);
    spent += seconds;
  }
  return best;
}

absl::Status Demo::ReferenceRow(std::string_view title, Call call) {
  WEFT_ASSIGN_OR_RETURN(const double seconds, SecondsFor(call));
  std::printf("\n%s\n%-10s %-52s %12s %12s\n", std::string(title).c_str(), "back end", "device",
              "time", "worst error");
  std::printf("%-10s %-52s %9.3f ms %12d\n", "reference", "plain loops", seconds * 1e3, 0);
  return absl::OkStatus();
}

void Demo::CpuRow(double seconds, const Comparison& comparison) {
  const int threads = Concurrency();
  Row("cpu", absl::StrCat(ActiveIsa(), ", ", threads, threads == 1 ? " thread" : " threads"),
      seconds, comparison);
}

void Demo::GlesRow(double seconds, const Comparison& comparison) {
  Row("gles", context_.renderer() + (context_.info().software ? ", software" : ""), seconds,
      comparison);
}

void Demo::Row(const char* name, const std::string& device, double seconds,
               const Comparison& comparison) {
  std::printf("%-10s %-52s %9.3f ms %12.2g%s\n", name, device.c_str(), seconds * 1e3,
              comparison.worst_error, comparison.ok() ? "" : "  DISAGREES");
  if (comparison.ok()) return;
  verdict_.Update(
      absl::InternalError(absl::StrCat(name, " disagrees with the reference: ", comparison)));
}

absl::Status Demo::Save(std::string_view name, const AnyView& picture) const {
  WEFT_ASSIGN_OR_RETURN(auto bytes, Tensor<uint8_t>::Create(picture.shape(), picture.layout()));
  WEFT_RETURN_IF_ERROR(Copy(picture, bytes));
  const std::string path = absl::StrCat(folder_, "/", name, ".png");
  WEFT_RETURN_IF_ERROR(WritePng(path, bytes));
  std::printf("wrote %s\n", path.c_str());
  return absl::OkStatus();
}

}  // namespace weft::examples
