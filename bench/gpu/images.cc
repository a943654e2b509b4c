// Image operators and chains, with a replicated border. The *_npp.py scripts are the
// peer of all but the rgb/ cases.

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/numbers.h"
#include "tensor/status_macros.h"

import weft.bench.gpu.session;
import weft.gles.kernel;
import weft.gles.statistics;
import weft.gles.tensor;
import weft.ops.image;

ABSL_FLAG(std::vector<std::string>, tiling, {},
          "A gles::Tiling to try: block bytes, block rows, statements, registers, group "
          "width, group height.");
ABSL_FLAG(std::vector<std::string>, sizes, std::vector<std::string>({"3840x2160", "7680x4320"}),
          "The sizes of the images, as WxH.");

namespace weft::bench::gpu {
namespace {

// An image whose elements are Noise(seed), Noise(seed + 1) and so on, and at least `least`.
struct Source {
  FeatureShape size;
  uint32_t seed = 0;
  uint32_t least = 0;
};

// Uneven weights that sum to 1.
std::vector<float> Weights(int count) {
  std::vector<float> weights(count);
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += weights[i] = static_cast<float>(Noise(i + 1) + 1);
  for (float& weight : weights) weight /= sum;
  return weights;
}

// The cases of one element type and size. The first error stops the rest.
template <class T>
class Cases {
 public:
  Cases(Session& session, const FeatureShape& size) : session_(session), size_(size) {}

  absl::Status Run(bool timing) {
    timing_ = timing;
    Filters();
    Geometry();
    Pointwise();
    Colour();
    Statistics();
    Chains();
    return status_;
  }

 private:
  static constexpr bool kFloat = std::is_same_v<T, float>;
  // NPP truncates where weft rounds.
  static constexpr double kRounding = kFloat ? 0.01 : 1;

  void Filters() {
    using Signed = std::conditional_t<kFloat, float, int16_t>;
    const auto sized = [](const char* name, int n) { return absl::StrCat("image/", name, n); };
    for (const int n : {3, 5, 7, 15})
      Time(sized("gaussian", n), GaussianBlur{n}, n > 5 ? 2 * kRounding : kRounding);
    for (const int n : {3, 15}) {
      Time(sized("box", n), BoxBlur{n}, kRounding);
      Time(sized("erode", n), Erode{n}, 0);
    }
    Time("image/dilate5", Dilate{5}, 0);
    for (const int n : {3, 5, 7}) {
      const std::vector<float> weights = Weights(n * n);
      Time(sized("filter2d", n), Filter2d{weights, n}, kRounding);
      Time(sized("median", n), Median{n}, 0);
    }
    const std::vector<float> line = Weights(9);
    Time("image/separable9", SeparableFilter{line, line}, 2 * kRounding);
    Time<Signed>("image/sobel", Sobel{1, 0}, 0);
    Time<Signed>("image/scharr", Scharr{1, 0}, 0);
    Time<Signed>("image/laplacian", Laplacian{1}, 0);
  }

  void Geometry() {
    // Positions are floats in NPP, and in a warp. On noise, their last bit is a tenth of a level.
    const double blended = kFloat ? 0.3 : 1;
    const auto scaled = [&](int numerator, int denominator) {
      return FeatureShape{size_.width * numerator / denominator,
                          size_.height * numerator / denominator};
    };
    const auto time = [&](const char* name, const auto& function, const FeatureShape& to) {
      Time(absl::StrCat("image/", name), function, blended, to, Source{size_});
    };
    using enum Interpolation;
    time("nearest_down", Resize{kNearest}, scaled(5, 8));
    time("nearest_up", Resize{kNearest}, scaled(2, 1));
    time("bilinear_224", Resize{kBilinear}, {224, 224});
    time("bilinear_down", Resize{kBilinear}, scaled(2, 3));
    time("bilinear_up", Resize{kBilinear}, scaled(3, 2));
    time("area_half", Resize{kArea}, scaled(1, 2));
    time("area_down", Resize{kArea}, scaled(3, 10));
    time("pyramid_down", PyramidDown{}, scaled(1, 2));
    time("pyramid_up", PyramidUp{}, scaled(2, 1));
    const auto width = static_cast<double>(size_.width);
    const auto height = static_cast<double>(size_.height);
    time("warp",
         WarpAffine{{0.75, -0.13, height / 7, 0.13, 0.7, width / 512}, kBilinear, 0, 0, true},
         size_);
  }

  void Pointwise() {
    const auto binary = [&](const char* name, const auto& function) {
      Time(name, function, 0, size_, Source{size_}, Source{size_, 1000});
    };
    binary("image/add", Add{});
    binary("image/subtract", Subtract{});
    binary("image/multiply", Multiply{kFloat ? 1 : 1.0f / 256});
    binary("image/absdiff", AbsoluteDifference{});
    Time("image/threshold", Threshold{100, 255, ThresholdKind::kTruncate}, 0);
    using Other = std::conditional_t<kFloat, uint8_t, float>;
    Time<Other>("image/convert", Convert<Other>{}, 0);
    if constexpr (!kFloat) {
      std::array<uint8_t, 256> table;
      for (uint32_t i = 0; i < 256; ++i) table[i] = static_cast<uint8_t>(Noise(i));
      Time("image/lut", LookUp(table), 0);
    }
  }

  void Colour() {
    const auto [width, height, channels, batches] = size_;
    const FeatureShape rgb{width, height, 3};
    Time("rgb/gaussian5", GaussianBlur{5}, 0, rgb, Source{rgb});
    Time("rgb/median5", Median{5}, 0, rgb, Source{rgb});
    Time("rgb/bilinear_down", Resize{}, 0, {width * 2 / 3, height * 2 / 3, 3}, Source{rgb});
    Time("image/grey", RgbToGrey{}, kRounding, size_, Source{rgb});
    Time<T, 3>("image/split", kSplit<3>, 0, size_, Source{rgb});
    Time("image/merge", kMerge, 0, rgb, Source{size_}, Source{size_, 1000}, Source{size_, 2000});
    if constexpr (!kFloat) {
      const FeatureShape half{width / 2, height / 2};
      const Source luma{size_, 0, 16};
      const Source pairs{{half.width, half.height, 2}, 1000};
      Time("image/nv12", YuvToRgb{Format::kNv12}, 2, rgb, luma, pairs);
      Time("image/iyuv", YuvToRgb{Format::kIyuv}, 2, rgb, luma, Source{half, 1000},
           Source{half, 2000});
      Time("image/yuyv", YuvToRgb{Format::kYuyv422}, 2, rgb, Source{{width, height, 2}, 0, 16});
      Time<float>("chain/camera", CameraToTensor<float>{}, 0.03, {224, 224, 3}, luma, pairs);
    }
  }

  void Statistics() {
    TimeStatistic("image/minmax", gles::MinMax,
                  [](const Extremes& found) { return std::vector{found.minimum, found.maximum}; });
    TimeStatistic("image/mean_deviation", gles::MeanDeviation,
                  [](const Moments& found) { return std::vector{found.mean, found.deviation}; });
    if constexpr (!kFloat) {
      TimeStatistic("image/histogram", gles::Histogram, [](const ByteCounts& found) {
        return std::vector<double>(found.begin(), found.end());
      });
    }
  }

  void Chains() {
    Time("chain/edges", Edges{100}, 0);
    Time("chain/unsharp", UnsharpMask{}, 2 * kRounding);
    Time<float>("chain/harris", HarrisResponse{}, kFloat ? 200 : 1e-6);
  }

  template <class Out = T>
  void Time(const std::string& what, const auto& function, double tolerance) {
    Time<Out>(what, function, tolerance, size_, Source{size_});
  }

  template <class Out = T, int kOutputs = 1, class... Sources>
  void Time(const std::string& what, const auto& function, double tolerance, const FeatureShape& to,
            const Sources&... sources) {
    IfWanted(what, [&](const std::string& name) -> absl::Status {
      Work work{.tolerance = tolerance};
      std::array<gles::View<const T>, sizeof...(Sources)> in;
      for (auto view = in.begin(); const Source& source : {sources...}) {
        WEFT_ASSIGN_OR_RETURN(*view, ImageOf(source));
        work.bytes += view++->shape().element_count() * sizeof(T);
      }
      std::array<gles::Tensor<Out>, kOutputs> out;
      for (gles::Tensor<Out>& each : out) {
        WEFT_ASSIGN_OR_RETURN(each, gles::Tensor<Out>::CreateImage(session_.context(), to));
        work.bytes += each.info().total_size();
      }
      const auto run = [&] {
        return weft::Run(function, std::apply([](auto&... x) { return Inputs(x...); }, in),
                         std::apply([](auto&... x) { return Outputs(x...); }, out));
      };
      WEFT_RETURN_IF_ERROR(run());
      if (!timing_) return absl::OkStatus();
      WEFT_ASSIGN_OR_RETURN(work.sample, Sample(out.back()));
      return session_.Time(name, work, run);
    });
  }

  // On the host's clock, until the result has arrived.
  void TimeStatistic(const char* what, auto statistic, auto as_numbers) {
    IfWanted(what, [&](const std::string& name) -> absl::Status {
      WEFT_ASSIGN_OR_RETURN(const gles::View<const T> image, ImageOf({size_}));
      WEFT_ASSIGN_OR_RETURN(const auto found, statistic(image));
      if (!timing_) return absl::OkStatus();
      WEFT_ASSIGN_OR_RETURN(const double seconds,
                            session_.HostSeconds([&] { return statistic(image).status(); }, 10));
      session_.Report(name,
                      {.bytes = image.shape().element_count() * SizeOf(image.type()),
                       .sample = as_numbers(found[0]),
                       .tolerance = 0.01},
                      seconds);
      return absl::OkStatus();
    });
  }

  void IfWanted(const std::string& what, absl::FunctionRef<absl::Status(const std::string&)> time) {
    const std::string name =
        absl::StrCat(what, "/", kDataTypeOf<T>, "/", size_.width, "x", size_.height);
    if (status_.ok() && session_.Wants(name)) status_ = time(name);
  }

  absl::StatusOr<gles::View<const T>> ImageOf(const Source& source) {
    const auto& [size, seed, least] = source;
    gles::Tensor<T>& image = images_[{size.width, size.channels, seed, least}];
    if (!image.buffer()) {
      WEFT_ASSIGN_OR_RETURN(auto host, Tensor<T>::CreateImage(size));
      for (uint32_t i = seed; T& value : std::span(host.data(), host.shape().element_count()))
        value = static_cast<T>(std::max(Noise(i++), least));
      WEFT_ASSIGN_OR_RETURN(image, gles::ToDevice(session_.context(), host));
    }
    return image.view();
  }

  Session& session_;
  const FeatureShape size_;
  bool timing_ = false;
  absl::Status status_;
  std::map<std::array<int64_t, 4>, gles::Tensor<T>> images_;
};

absl::Status ApplyTilingFlag(const gles::Context& context) {
  const std::vector<std::string> words = absl::GetFlag(FLAGS_tiling);
  if (words.empty()) return absl::OkStatus();
  int n[6] = {};
  bool good = words.size() == 6;
  for (int i = 0; good && i < 6; ++i) good = absl::SimpleAtoi(words[i], &n[i]);
  if (!good) return absl::InvalidArgumentError("--tiling takes six numbers");
  return gles::SetTiling(context, {n[0], n[1], n[2], n[3], {n[4], n[5]}});
}

absl::Status AllImages(Session& session) {
  WEFT_RETURN_IF_ERROR(ApplyTilingFlag(session.context()));
  for (const std::string& text : absl::GetFlag(FLAGS_sizes)) {
    FeatureShape size;
    const size_t cross = text.find('x');
    if (cross == std::string::npos || !absl::SimpleAtoi(text.substr(0, cross), &size.width) ||
        !absl::SimpleAtoi(text.substr(cross + 1), &size.height)) {
      return absl::InvalidArgumentError(absl::StrCat("--sizes has ", text, "; expected WxH"));
    }
    Cases<uint8_t> bytes(session, size);
    Cases<float> floats(session, size);
    // A first pass compiles and makes the inputs, so that the GPU seldom needs warming again.
    for (const bool timing : {false, true}) {
      WEFT_RETURN_IF_ERROR(bytes.Run(timing));
      WEFT_RETURN_IF_ERROR(floats.Run(timing));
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
