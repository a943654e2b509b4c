// Says what weft finds on this machine, and checks that each back end gives right answers on it.

#include <cstdint>
#include <cstdio>
#include <random>
#include <string>
#include <string_view>
#include <type_traits>

#include "tensor/status_macros.h"

import weft.examples.program;
import weft.gles;
import weft.iterate;
import weft.ops.conv;
import weft.reference.compare;
import weft.reference.convolution;

namespace weft::examples {
namespace {

constexpr char kAdvice[] = R"(
No device offers OpenGL ES 3.1. To get one:
  Debian, Ubuntu, Raspberry Pi OS   apt-get install libegl-mesa0 libgl1-mesa-dri
  Fedora                            dnf install mesa-libEGL mesa-dri-drivers
  NVIDIA                            the driver's EGL libraries and its file in glvnd/egl_vendor.d; in
                                    a container, NVIDIA_DRIVER_CAPABILITIES must include graphics
A GPU under Mesa also needs access to /dev/dri/renderD*, usually through the group "render".
)";

void Print(std::string_view label, std::string_view text) {
  std::printf("  %-26s %s\n", std::string(label).c_str(), std::string(text).c_str());
}

template <class T>
absl::StatusOr<Tensor<T>> Seeded(const Shape& shape) {
  WEFT_ASSIGN_OR_RETURN(Tensor<T> values, Tensor<T>::Create(shape, kNhwc));
  std::minstd_rand random(shape.element_count());
  for (int64_t i = 0; i < shape.element_count(); ++i) {
    values.data()[i] = static_cast<T>(static_cast<int>(random() % 255) - 127);
    if constexpr (std::is_same_v<T, float>) values.data()[i] /= 128;
  }
  return values;
}

// A separable block of an awkward size, on the CPU or, given a context, on GLES.
template <class T>
absl::Status CheckBlock(const gles::Context& context) {
  WEFT_ASSIGN_OR_RETURN(const Tensor<T> taps, Seeded<T>({20, 3, 3}));
  WEFT_ASSIGN_OR_RETURN(const Tensor<T> matrix, Seeded<T>({20, 35}));
  Separable block{.depthwise = {.weights = {taps}, .sliding = {.pads = Pads::Same()}},
                  .pointwise = {.weights = {matrix}}};
  if constexpr (std::is_integral_v<T>) {
    block.depthwise.weights.quantization = block.pointwise.weights.quantization =
        Quantization(0.003f);
    block.depthwise.quantized = block.pointwise.quantized = {.input = {1, 3}, .output = {1, 3}};
  }
  WEFT_ASSIGN_OR_RETURN(const Tensor<T> input, Seeded<T>({20, 37, 11}));
  WEFT_ASSIGN_OR_RETURN(Tensor<T> expected, Tensor<T>::CreateImage({37, 11, 35}));
  WEFT_ASSIGN_OR_RETURN(Tensor<T> actual, Tensor<T>::CreateImage({37, 11, 35}));
  WEFT_RETURN_IF_ERROR(reference::Convolve(block, input, expected));
  if (context) {
    WEFT_ASSIGN_OR_RETURN(const auto packed, Pack(block, context));
    WEFT_ASSIGN_OR_RETURN(const auto gpu_input, gles::ToDevice(context, input));
    WEFT_ASSIGN_OR_RETURN(auto gpu_output, gles::ToDevice(context, actual));
    WEFT_RETURN_IF_ERROR(packed.Run(gpu_input, gpu_output));
    WEFT_RETURN_IF_ERROR(gles::Download(gpu_output, actual));
  } else {
    WEFT_ASSIGN_OR_RETURN(const auto packed, Pack(block));
    WEFT_RETURN_IF_ERROR(packed.Run(input, actual));
  }
  return Compare(actual, expected, {.absolute = 1e-4}).status();
}

// Dispatches that depend on one another, on bytes that share words, expose barriers and atomics.
absl::Status CheckOrdering(const gles::Context& context) {
  WEFT_ASSIGN_OR_RETURN(const Tensor<int8_t> input, Seeded<int8_t>({3, 333, 77}));
  WEFT_ASSIGN_OR_RETURN(auto tensor, gles::ToDevice(context, input));
  WEFT_ASSIGN_OR_RETURN(const auto mirrored, Flip(tensor, 1));
  for (int i = 0; i < 8; ++i) WEFT_RETURN_IF_ERROR(gles::Copy(tensor, mirrored));
  WEFT_ASSIGN_OR_RETURN(const auto mapping, tensor.MapRead());
  return Compare(mapping, input).status();
}

class Doctor {
 public:
  void ExamineCpu() {
    std::puts("CPU");
    Print("instruction set", ToString(ActiveIsa()));
    Print("threads", absl::StrCat(Concurrency()));
    for (const Isa isa : SupportedIsas()) {
      const ScopedIsa forced(isa);
      Record(absl::StrCat(isa, " f32"), CheckBlock<float>({}));
      Record(absl::StrCat(isa, " int8"), CheckBlock<int8_t>({}));
    }
  }

  void ExamineDevice(int index, const std::string& name) {
    std::printf("\nGLES device %d (%s)\n", index, name.c_str());
    const absl::StatusOr<gles::Context> context = gles::Context::Create({.device = index});
    if (!context.ok()) return Print("unusable", context.status().message());
    const gles::DeviceInfo& info = context->info();
    const gles::Limits& limits = info.limits;
    usable_ = true;
    Print("renderer", info.renderer + (info.software ? ", software" : ""));
    Print("version", info.version);
    Print("storage blocks",
          absl::StrCat(limits.storage_blocks, " of ", limits.storage_block_bytes >> 20, " MiB"));
    Print("work group", absl::StrCat(limits.group_invocations, " invocations, ",
                                     absl::StrJoin(limits.group_size, "x"), ", ",
                                     limits.shared_bytes >> 10, " KiB shared"));
    Print("work groups", absl::StrJoin(limits.group_count, "x"));
    Print("uniform words", absl::StrCat(limits.uniform_words));
    Print("transfers", info.staged ? "staged" : "direct");
    for (const char* extension : {"EXT_buffer_storage", "EXT_disjoint_timer_query"}) {
      Print(extension, context->HasExtension(absl::StrCat("GL_", extension)) ? "yes" : "no");
    }
    Record("ordering and bytes", CheckOrdering(*context));
    Record("f32 convolution", CheckBlock<float>(*context));
    Record("int8 convolution", CheckBlock<int8_t>(*context));
  }

  absl::Status Verdict() const {
    if (!usable_) std::fputs(kAdvice, stdout);
    if (failures_ > 0) return absl::InternalError(absl::StrCat(failures_, " checks failed"));
    return usable_ ? absl::OkStatus() : absl::UnavailableError("the CPU works, but GLES does not");
  }

 private:
  void Record(std::string_view check, const absl::Status& status) {
    Print(check, status.ok() ? "passed" : absl::StrCat("FAILED: ", status.message()));
    failures_ += !status.ok();
  }

  bool usable_ = false;
  int failures_ = 0;
};

absl::Status Examine(Arguments arguments) {
  if (!arguments.empty()) return absl::InvalidArgumentError("expected no arguments");
  Doctor doctor;
  doctor.ExamineCpu();
  for (int index = 0; const std::string& name : gles::ListDevices())
    doctor.ExamineDevice(index++, name);
  return doctor.Verdict();
}

}  // namespace
}  // namespace weft::examples

int main(int argc, char** argv) {
  return weft::examples::Main(argc, argv, "doctor", "Checks weft on this machine's CPU and GPUs.",
                              weft::examples::Examine);
}
