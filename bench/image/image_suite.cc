// Single image operators against OpenCV.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "opencv2/imgproc.hpp"
#include "tensor/status_macros.h"

// This one imports, so it comes last.
#include "bench/image/workload.h"

namespace weft::bench {
namespace {

using cv::Mat;
using In = const Mat&;
const cv::Point kCentre(-1, -1);
constexpr Agreement kWithinOne{.integers = 1};

Mat Weights(int rows, int columns) {
  Mat weights(rows, columns, CV_32F);
  cv::RNG(5).fill(weights, cv::RNG::UNIFORM, -0.3, 1);
  return weights / cv::sum(weights)[0];
}

std::span<const float> SpanOf(In weights) { return {weights.ptr<float>(), weights.total()}; }

void Filters(Workload& w) {
  for (const int n : {3, 5, 7, 15}) {
    const double sigma = n == 15 ? 2.5 : 0;
    w.Unary(absl::StrCat("gaussian", n), GaussianBlur{n, n, sigma},
            [=](In in, Mat& out) { cv::GaussianBlur(in, out, {n, n}, sigma, sigma, kCvBorder); });
  }
  for (const int n : {3, 15, 63}) {
    w.Unary(
        absl::StrCat("box", n), BoxBlur{n},
        [=](In in, Mat& out) { cv::blur(in, out, {n, n}, kCentre, kCvBorder); }, kWithinOne);
    const Mat square = Mat::ones(n, n, CV_8U);
    w.Unary(absl::StrCat("erode", n), Erode{n},
            [&](In in, Mat& out) { cv::erode(in, out, square, kCentre, 1, kCvBorder); });
  }
  w.Unary("dilate5", Dilate{5}, [square = Mat(Mat::ones(5, 5, CV_8U))](In in, Mat& out) {
    cv::dilate(in, out, square, kCentre, 1, kCvBorder);
  });
  for (const int n : {3, 5, 7}) {
    const Mat weights = Weights(n, n);
    w.Unary(
        absl::StrCat("filter2d", n), Filter2d{SpanOf(weights), n},
        [&](In in, Mat& out) { cv::filter2D(in, out, -1, weights, kCentre, 0, kCvBorder); },
        kWithinOne);
  }
  const Mat line = Weights(1, 9);
  w.Unary(
      "separable9", SeparableFilter{SpanOf(line)},
      [&](In in, Mat& out) { cv::sepFilter2D(in, out, -1, line, line, kCentre, 0, kCvBorder); },
      kWithinOne);

  const int signed_depth = w.is_bytes() ? CV_16S : CV_32F;
  w.Unary("sobel", Sobel{1, 0},
          [=](In in, Mat& out) { cv::Sobel(in, out, signed_depth, 1, 0, 3, 1, 0, kCvBorder); });
  w.Unary("scharr", Scharr{0, 1},
          [=](In in, Mat& out) { cv::Scharr(in, out, signed_depth, 0, 1, 1, 0, kCvBorder); });
  w.Unary("laplacian", Laplacian{},
          [=](In in, Mat& out) { cv::Laplacian(in, out, signed_depth, 1, 1, 0, kCvBorder); });
  for (const int n : {3, 5, 7, 21}) {
    // OpenCV has no larger median of floats.
    if (n <= 5 || w.is_bytes())
      w.Unary(absl::StrCat("median", n), Median{n},
              [=](In in, Mat& out) { cv::medianBlur(in, out, n); });
  }
}

void Resampling(Workload& w) {
  const auto resize = [&](const char* name, Interpolation how, int theirs, cv::Size to,
                          const Agreement& agreement) {
    w.Unary(
        name, Resize{how}, [=](In in, Mat& out) { cv::resize(in, out, to, 0, 0, theirs); },
        agreement);
  };
  // OpenCV finds positions in fixed point or in floats, so some of its pixels are a neighbour of
  // the right one, and its weights are a little off.
  const Agreement blended{.integers = 1, .floats = 0.1};
  const cv::Size size = w.size();
  resize("nearest_down", Interpolation::kNearest, cv::INTER_NEAREST_EXACT, size * 5 / 8,
         {.outliers = 0.1});
  resize("nearest_up", Interpolation::kNearest, cv::INTER_NEAREST_EXACT, size * 2, {});
  resize("bilinear_224", Interpolation::kBilinear, cv::INTER_LINEAR, {224, 224}, blended);
  resize("bilinear_down", Interpolation::kBilinear, cv::INTER_LINEAR, size * 2 / 3, blended);
  resize("bilinear_up", Interpolation::kBilinear, cv::INTER_LINEAR, size * 3 / 2, blended);
  resize("area_half", Interpolation::kArea, cv::INTER_AREA, size / 2, blended);
  resize("area_down", Interpolation::kArea, cv::INTER_AREA, size * 3 / 10, blended);

  // OpenCV rounds a position to 1/32 of a pixel, so on each axis it can be off by 1/64 of a step of
  // 255.
  const Mat turn = cv::getRotationMatrix2D(cv::Point2f(size / 2), 20, 1.1);
  WarpAffine warp{};
  turn.reshape(1, 6).copyTo(warp.matrix);
  w.Unary(
      "warp", warp, [&](In in, Mat& out) { cv::warpAffine(in, out, turn, size); },
      {.integers = 8, .floats = 8}, Border::Constant());
  w.Unary(
      "pyramid_down", PyramidDown{}, [](In in, Mat& out) { cv::pyrDown(in, out); }, {},
      Border::Reflect101());
  w.Unary(
      "pyramid_up", PyramidUp{}, [](In in, Mat& out) { cv::pyrUp(in, out); }, {.margin = 2},
      Border::Reflect101());
}

template <class T>
void SplitAndMerge(Workload& w) {
  // The three planes are the thirds of one matrix.
  const int rows = w.size().height;
  const auto thirds = [&](In all) {
    return std::vector{all.rowRange(0, rows), all.rowRange(rows, 2 * rows),
                       all.rowRange(2 * rows, 3 * rows)};
  };
  const auto typed = [](const AnyView& view) {
    return StridedView<T>(reinterpret_cast<T*>(view.bytes()), view.geometry());
  };
  std::vector<Mat> planes;
  w.Row(
      "split", [&] { return std::vector{w.first()}; },
      [&](const auto& in, const AnyView& out) {
        const auto third = [&](int which) {
          return ImageView(typed(out).Pointer({0, which * rows}), {w.size().width, rows});
        };
        return Run(kSplit<3>, typed(in[0]), Outputs(third(0), third(1), third(2)));
      },
      [&](Mat& out) {
        if (out.empty()) planes = thirds(out = Mat(3 * rows, w.size().width, w.depth()));
        cv::split(w.first(), planes.data());
      });
  w.Row(
      "merge",
      [&] {
        return planes = thirds(Workload::MakePicture({w.size().width, 3 * rows}, w.depth(), 0));
      },
      [&](const auto& in, const AnyView& out) {
        return Run(kMerge, Inputs(typed(in[0]), typed(in[1]), typed(in[2])), typed(out));
      },
      [&](Mat& out) { cv::merge(planes.data(), 3, out); });
}

void Elements(Workload& w) {
  w.Binary("add", Add{}, [](In a, In b, Mat& out) { cv::add(a, b, out); });
  w.Binary("subtract", Subtract{}, [](In a, In b, Mat& out) { cv::subtract(a, b, out); });
  w.Binary(
      "multiply", Multiply{0.01f}, [](In a, In b, Mat& out) { cv::multiply(a, b, out, 0.01); },
      kWithinOne);
  w.Binary("absdiff", AbsoluteDifference{}, [](In a, In b, Mat& out) { cv::absdiff(a, b, out); });
  w.Unary("threshold", Threshold{100},
          [](In in, Mat& out) { cv::threshold(in, out, 100, 255, cv::THRESH_BINARY); });
  if (w.is_bytes()) {
    std::vector<uint8_t> gamma(256);
    for (int value = 0; uint8_t& entry : gamma)
      entry = static_cast<uint8_t>(std::sqrt(255 * value++));
    w.Unary("lut", LookUp(gamma), [&](In in, Mat& out) { cv::LUT(in, gamma, out); });
    w.Unary("convert", Convert<float>{0.01f, -1},
            [](In in, Mat& out) { in.convertTo(out, CV_32F, 0.01, -1); });
  } else {
    w.Binary("magnitude", Magnitude{}, [](In a, In b, Mat& out) { cv::magnitude(a, b, out); });
    w.Unary(
        "convert", Convert<uint8_t>{1.3f, -9},
        [](In in, Mat& out) { in.convertTo(out, CV_8U, 1.3, -9); }, kWithinOne);
  }
  if (w.channels() != 3) return;
  w.Unary(
      "grey", RgbToGrey{}, [](In in, Mat& out) { cv::cvtColor(in, out, cv::COLOR_RGB2GRAY); },
      kWithinOne);
  w.is_bytes() ? SplitAndMerge<uint8_t>(w) : SplitAndMerge<float>(w);
}

// OpenCV takes only even sizes.
void Yuv(Workload& w) {
  const cv::Size half = w.size() / 2;
  const cv::Size size = half * 2;
  Mat frame;
  const auto plane = [&](int quarters, cv::Size extent, int type) {
    return Mat(extent, type, frame.ptr(0, quarters * half.area()));
  };
  const auto row = [&](const char* name, Format format, int code) {
    const auto inputs = [&] {
      if (TraitsOf(format).planes == 1)
        return std::vector{frame = Workload::MakePicture(size, CV_8UC2, 0)};
      frame = Workload::MakePicture({size.width, 3 * half.height}, CV_8U, 0);
      if (format == Format::kIyuv)
        return std::vector{plane(0, size, CV_8U), plane(4, half, CV_8U), plane(5, half, CV_8U)};
      return std::vector{plane(0, size, CV_8U), plane(4, half, CV_8UC2)};
    };
    const auto ours = [&](const std::vector<AnyView>& in, const AnyView& out) {
      if (in.size() == 1) return Run(YuvToRgb{format}, in[0], out);
      if (in.size() == 2) return Run(YuvToRgb{format}, Inputs(in[0], in[1]), out);
      return Run(YuvToRgb{format}, Inputs(in[0], in[1], in[2]), out);
    };
    w.Row(name, inputs, ours, [&](Mat& out) { cv::cvtColor(frame, out, code); }, kWithinOne);
  };
  row("nv12", Format::kNv12, cv::COLOR_YUV2RGB_NV12);
  row("nv21", Format::kNv21, cv::COLOR_YUV2RGB_NV21);
  row("iyuv", Format::kIyuv, cv::COLOR_YUV2RGB_IYUV);
  row("yuyv", Format::kYuyv422, cv::COLOR_YUV2RGB_YUYV);
  row("uyvy", Format::kUyvy422, cv::COLOR_YUV2RGB_UYVY);
}

// Each writes its figures to a row of doubles.
void Statistics(Workload& w) {
  const int channels = w.channels();
  const auto inputs = [&] { return std::vector{w.first()}; };
  const auto figures = [](const AnyView& out) { return reinterpret_cast<double*>(out.bytes()); };
  w.Row(
      "minmax", inputs,
      [&](const auto& in, const AnyView& out) -> absl::Status {
        WEFT_ASSIGN_OR_RETURN(const auto all, MinMax(in[0]));
        figures(out)[0] = std::ranges::min(all, {}, &Extremes::minimum).minimum;
        figures(out)[1] = std::ranges::max(all, {}, &Extremes::maximum).maximum;
        return absl::OkStatus();
      },
      [&](Mat& out) {
        out.create(1, 2, CV_64F);
        cv::minMaxLoc(w.first().reshape(1), out.ptr<double>(), out.ptr<double>() + 1);
      });
  w.Row(
      "mean_deviation", inputs,
      [&](const auto& in, const AnyView& out) -> absl::Status {
        WEFT_ASSIGN_OR_RETURN(const auto all, MeanDeviation(in[0]));
        for (int channel = 0; channel < channels; ++channel) {
          figures(out)[channel] = all[channel].mean;
          figures(out)[channels + channel] = all[channel].deviation;
        }
        return absl::OkStatus();
      },
      [&](Mat& out) {
        out.create(2, channels, CV_64F);
        cv::meanStdDev(w.first(), out.row(0), out.row(1));
      });
  if (!w.is_bytes()) return;
  w.Row(
      "histogram", inputs,
      [&](const auto& in, const AnyView& out) -> absl::Status {
        WEFT_ASSIGN_OR_RETURN(const auto all, Histogram(in[0]));
        for (auto* next = reinterpret_cast<float*>(out.bytes()); const ByteCounts& counts : all)
          next = std::ranges::copy(counts, next).out;
        return absl::OkStatus();
      },
      [&](Mat& out) {
        out.create(256 * channels, 1, CV_32F);
        const int bins = 256;
        const float range[] = {0, 256};
        const float* ranges = range;
        for (int channel = 0; channel < channels; ++channel) {
          cv::calcHist(&w.first(), 1, &channel, Mat(),
                       out.rowRange(256 * channel, 256 * (channel + 1)), 1, &bins, &ranges);
        }
      });
}

void Rows(Workload& w) {
  Filters(w);
  Resampling(w);
  Elements(w);
  if (w.is_bytes() && w.channels() == 3) Yuv(w);
  Statistics(w);
}

const Suite kSuite("image", [](Session& session) { return ForEachWorkload(session, Rows); });

}  // namespace
}  // namespace weft::bench
