// Image operators and chains on one channel, with a replicated border. images_npp.py is the peer.

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/numbers.h"
#include "tensor/status_macros.h"

import weft.bench.gpu.session;
import weft.gles.kernel;
import weft.gles.tensor;
import weft.ops.image;

ABSL_FLAG(std::vector<std::string>, tiling, {},
          "A gles::Tiling to try: block bytes, block rows, statements, group width, group height.");

namespace weft::bench::gpu {
namespace {

template <class T>
struct Images {
  static constexpr bool kFloat = std::is_same_v<T, float>;

  absl::StatusOr<gles::Tensor<T>> NoiseImage(uint32_t seed) const {
    WEFT_ASSIGN_OR_RETURN(auto host, Tensor<T>::Create(shape));
    const int64_t count = shape.element_count();
    for (int64_t i = 0; i < count; ++i) host.data()[i] = static_cast<T>(Noise(i + seed));
    return gles::ToDevice(session.context(), host);
  }

  template <class Out = T, int kInputs = 1>
  absl::Status Time(const char* what, const auto& function, double tolerance) {
    const std::string name = absl::StrCat(what, "/", kDataTypeOf<T>, "/", shape);
    if (!session.Wants(name)) return absl::OkStatus();
    if (!a.buffer()) {
      WEFT_ASSIGN_OR_RETURN(a, NoiseImage(0));
      WEFT_ASSIGN_OR_RETURN(b, NoiseImage(1000));
    }
    WEFT_ASSIGN_OR_RETURN(auto out, gles::Tensor<Out>::Create(session.context(), shape));
    const auto run = [&] {
      if constexpr (kInputs == 2) {
        return Run(function, Inputs(a, b), out);
      } else {
        return Run(function, a, out);
      }
    };
    WEFT_RETURN_IF_ERROR(run());
    if (!timing) return absl::OkStatus();
    Work work{.bytes = kInputs * a.info().total_size() + out.info().total_size(),
              .tolerance = tolerance};
    WEFT_ASSIGN_OR_RETURN(work.sample, Sample(out));
    WEFT_RETURN_IF_ERROR(session.GpuSeconds(run).status());
    return session.Time(name, work, run);
  }

  absl::Status TimeAll() {
    using Signed = std::conditional_t<kFloat, float, int16_t>;
    // NPP truncates where weft rounds.
    const double rounding = kFloat ? 0.01 : 1;
    WEFT_RETURN_IF_ERROR(Time("image/gaussian3", GaussianBlur{3}, rounding));
    WEFT_RETURN_IF_ERROR(Time("image/gaussian5", GaussianBlur{5}, rounding));
    WEFT_RETURN_IF_ERROR(Time("image/box3", BoxBlur{3}, rounding));
    WEFT_RETURN_IF_ERROR(Time("image/box15", BoxBlur{15}, rounding));
    WEFT_RETURN_IF_ERROR(Time("image/erode3", Erode{3}, 0));
    WEFT_RETURN_IF_ERROR(Time("image/median3", Median{3}, 0));
    WEFT_RETURN_IF_ERROR(Time<Signed>("image/sobel", Sobel{1, 0}, 0));
    WEFT_RETURN_IF_ERROR(Time<T, 2>("image/add", Add{}, 0));
    WEFT_RETURN_IF_ERROR(Time("image/threshold", Threshold{100, 255, ThresholdKind::kTruncate}, 0));
    WEFT_RETURN_IF_ERROR(Time("chain/edges", Edges{100}, 0));
    WEFT_RETURN_IF_ERROR(Time("chain/unsharp", UnsharpMask{}, rounding));
    return Time<float>("chain/harris", HarrisResponse{}, 0);
  }

  Session& session;
  Shape shape;
  bool timing = false;
  gles::Tensor<T> a = {};
  gles::Tensor<T> b = {};
};

absl::Status ApplyTilingFlag(const gles::Context& context) {
  const std::vector<std::string> words = absl::GetFlag(FLAGS_tiling);
  if (words.empty()) return absl::OkStatus();
  int n[5] = {};
  bool good = words.size() == 5;
  for (int i = 0; good && i < 5; ++i) good = absl::SimpleAtoi(words[i], &n[i]);
  if (!good) return absl::InvalidArgumentError("--tiling takes five numbers");
  return gles::SetTiling(context, {n[0], n[1], n[2], {n[3], n[4]}});
}

absl::Status AllImages(Session& session) {
  WEFT_RETURN_IF_ERROR(ApplyTilingFlag(session.context()));
  for (const Shape& shape : {Shape{3840, 2160}, Shape{7680, 4320}}) {
    Images<uint8_t> bytes{session, shape};
    Images<float> floats{session, shape};
    // A GPU slows its clocks while it waits for a compile, so a first pass only compiles.
    for (const bool timing : {false, true}) {
      bytes.timing = floats.timing = timing;
      WEFT_RETURN_IF_ERROR(bytes.TimeAll());
      WEFT_RETURN_IF_ERROR(floats.TimeAll());
    }
  }
  if (!session.Wants("submit/kernel")) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(auto in, gles::Tensor<uint8_t>::Create(session.context(), {64, 64}));
  WEFT_ASSIGN_OR_RETURN(auto out, gles::Tensor<uint8_t>::Create(session.context(), {64, 64}));
  WEFT_ASSIGN_OR_RETURN(const double seconds,
                        session.HostSeconds([&] { return Run(GaussianBlur{3}, in, out); }, 200));
  session.Report("submit/kernel", {}, seconds);
  return absl::OkStatus();
}

const Suite kSuite("images", AllImages);

}  // namespace
}  // namespace weft::bench::gpu
