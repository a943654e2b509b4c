// Runs MobileNetV1 from a photograph to class scores, on the CPU and on GLES.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "tensor/status_macros.h"

import weft.examples.image_file;
import weft.examples.mobilenet_network;
import weft.examples.program;
import weft.gles.sync;
import weft.iterate.copy;
import weft.iterate.executor;
import weft.iterate.isa;
import weft.reference.compare;

ABSL_FLAG(std::string, weights, "",
          "A folder from export_mobilenet.py; by default, seeded weights.");
ABSL_FLAG(int, frames, 10, "How many frames to time, from 1 to 10000.");
ABSL_FLAG(int, threads, 0, "CPU threads; by default, one for each CPU.");
ABSL_FLAG(bool, gles, true, "Whether to run on GLES too.");

namespace weft::examples {
namespace {

constexpr Tolerance kLogitTolerance{.absolute = 1e-3};

using Call = absl::FunctionRef<absl::Status()>;

// What differs between the back ends: how data gets there and back, and how time is taken.
struct Cpu {
  static absl::Status Write(const Tensor<float>& from, Tensor<float>& to) { return Copy(from, to); }
  static absl::Status Read(const Tensor<float>& from, Tensor<float>& to) { return Copy(from, to); }
  static absl::StatusOr<double> Seconds(Call call) {
    const auto start = std::chrono::steady_clock::now();
    WEFT_RETURN_IF_ERROR(call());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
};

struct Gpu {
  static absl::Status Write(const Tensor<float>& from, gles::Tensor<float>& to) {
    return gles::Upload(from, to);
  }
  static absl::Status Read(const gles::Tensor<float>& from, Tensor<float>& to) {
    return gles::Download(from, to);
  }
  absl::StatusOr<double> Seconds(Call call) {
    WEFT_RETURN_IF_ERROR(timer.Measure(call));
    return timer.Seconds();
  }

  gles::Timer timer;
};

absl::Status Report(const char* what, const Comparison& comparison) {
  std::printf("Logits against %s: worst error %.2g\n", what, comparison.worst_error);
  return comparison.status();
}

void PrintBestClasses(const Tensor<float>& scores, const std::vector<std::string>& labels) {
  std::vector<int64_t> classes(scores.shape()[0]);
  std::iota(classes.begin(), classes.end(), 0);
  std::ranges::stable_sort(classes, [&](int64_t a, int64_t b) { return scores(a) > scores(b); });
  classes.resize(std::min<size_t>(classes.size(), 5));
  for (const int64_t index : classes) {
    const std::string name =
        index < std::ssize(labels) ? labels[index] : absl::StrCat("class ", index);
    std::printf("  %5.1f%%  %s\n", 100.0 * scores(index), name.c_str());
  }
}

// Prints median times: of each layer among the others, and then of whole frames.
absl::Status PrintTimes(const auto& network, auto& back_end) {
  const int frames = absl::GetFlag(FLAGS_frames);
  const auto& layers = network.layers();
  std::vector<std::vector<double>> seconds(layers.size() + 1, std::vector<double>(frames));
  for (int frame = 0; frame < frames; ++frame) {
    for (size_t layer = 0; layer < layers.size(); ++layer) {
      WEFT_ASSIGN_OR_RETURN(seconds[layer][frame], back_end.Seconds(layers[layer].run));
    }
    WEFT_ASSIGN_OR_RETURN(seconds.back()[frame], back_end.Seconds([&] { return network.Run(); }));
  }
  for (size_t row = 0; row < seconds.size(); ++row) {
    std::ranges::sort(seconds[row]);
    const bool is_layer = row < layers.size();
    const FeatureShape size = is_layer ? layers[row].output : MobileNetModel::kInput;
    std::printf("  %-11s %-11s %10.3f ms\n", is_layer ? layers[row].name.c_str() : "whole frame",
                absl::StrCat(size.width, "x", size.height, "x", size.channels).c_str(),
                seconds[row][frames / 2] * 1e3);
  }
  return absl::OkStatus();
}

// Returns the logits for `input`.
template <class... Device>
absl::StatusOr<Tensor<float>> Classify(const MobileNetModel& model, const Tensor<float>& input,
                                       auto back_end, const Device&... device) {
  WEFT_ASSIGN_OR_RETURN(auto network, MobileNet<Device...>::Create(model, device...));
  WEFT_ASSIGN_OR_RETURN(auto result, Tensor<float>::Create(network.logits().shape(), kNhwc));
  const auto infer = [&](const Tensor<float>& from, const auto& wanted) -> absl::Status {
    WEFT_RETURN_IF_ERROR(back_end.Write(from, network.input()));
    WEFT_RETURN_IF_ERROR(network.Run());
    return back_end.Read(wanted, result);
  };
  if (model.check) {
    WEFT_RETURN_IF_ERROR(infer(model.check->input, network.logits()));
    WEFT_RETURN_IF_ERROR(
        Report("the framework's", Compare(result, model.check->logits, kLogitTolerance)));
  }
  WEFT_RETURN_IF_ERROR(infer(input, network.scores()));
  WEFT_RETURN_IF_ERROR(PrintTimes(network, back_end));
  PrintBestClasses(result, model.labels);
  WEFT_RETURN_IF_ERROR(back_end.Read(network.logits(), result));
  return result;
}

absl::StatusOr<Tensor<float>> Input(Arguments arguments) {
  if (arguments.size() > 1) return absl::InvalidArgumentError("expected one image at most");
  WEFT_ASSIGN_OR_RETURN(Tensor<uint8_t> photo, arguments.empty()
                                                   ? Tensor<uint8_t>::CreateImage({256, 256, 3})
                                                   : ReadImage(arguments[0], Channels::kRgb));
  for (int index = 0; arguments.empty() && index < 256 * 256 * 3; ++index)
    photo.data()[index] = index % 769 / 3;
  return MobileNetInput(photo);
}

absl::Status RunMobileNet(Arguments arguments) {
  const int frames = absl::GetFlag(FLAGS_frames);
  const int threads = absl::GetFlag(FLAGS_threads);
  if (frames < 1 || frames > 10'000) {
    return absl::InvalidArgumentError(
        absl::StrCat("--frames is ", frames, "; expected 1 to 10000"));
  }
  if (threads < 0)
    return absl::InvalidArgumentError(
        absl::StrCat("--threads is ", threads, "; expected a positive number"));
  if (threads > 0) SetThreadCount(threads);
  WEFT_ASSIGN_OR_RETURN(const Tensor<float> input, Input(arguments));
  const std::string folder = absl::GetFlag(FLAGS_weights);
  WEFT_ASSIGN_OR_RETURN(const auto model,
                        folder.empty() ? MobileNetModel::Seeded() : MobileNetModel::Read(folder));
  if (folder.empty())
    std::puts("The weights are random, so the classes mean nothing. See --weights.\n");

  std::puts(absl::StrCat("cpu: ", ActiveIsa(), ", threads: ", Concurrency()).c_str());
  WEFT_ASSIGN_OR_RETURN(const Tensor<float> on_cpu, Classify(model, input, Cpu{}));
  if (!absl::GetFlag(FLAGS_gles)) return absl::OkStatus();

  const absl::StatusOr<gles::Context> context = gles::Context::Create();
  if (!context.ok()) {
    std::puts(absl::StrCat("\nNot run on GLES: ", context.status().message()).c_str());
    return absl::OkStatus();
  }
  std::printf("\ngles: %s\n", context->renderer().c_str());
  WEFT_ASSIGN_OR_RETURN(gles::Timer timer, gles::Timer::Create(*context));
  WEFT_ASSIGN_OR_RETURN(const Tensor<float> on_gpu,
                        Classify(model, input, Gpu{std::move(timer)}, *context));
  return Report("the CPU's", Compare(on_gpu, on_cpu, kLogitTolerance));
}

}  // namespace
}  // namespace weft::examples

int main(int argc, char** argv) {
  return weft::examples::Main(argc, argv, "mobilenet",
                              "[IMAGE] [--weights=DIR]\nClassifies a PNG or JPEG, or a test "
                              "pattern, with MobileNetV1 on the CPU and GLES.",
                              weft::examples::RunMobileNet);
}
