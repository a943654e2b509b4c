// Fused pipelines against the same chains of OpenCV calls, whose intermediates are allocated once.

#include <cstdint>
#include <vector>

#include "opencv2/imgproc.hpp"

// This one imports, so it comes last.
#include "bench/image/workload.h"

namespace weft::bench {
namespace {

using cv::Mat;
using In = const Mat&;

void Camera(Workload& w) {
  const cv::Size half = w.size() / 2;
  const cv::Size to(224, 224);
  Mat luma;
  Mat chroma;
  Mat t[3];
  const auto inputs = [&] {
    // Levels that stay within RGB's range, where resizing and converting can be done in either
    // order.
    luma = Workload::MakePicture(half * 2, CV_8U, 0) * 0.5 + 60;
    chroma = Workload::MakePicture(half, CV_8UC2, 1) * 0.15 + cv::Scalar::all(109);
    return std::vector{luma, chroma};
  };
  const auto ours = [](const auto& in, const AnyView& out) {
    return Run(CameraToTensor<float>{}, Inputs(in[0], in[1]), out);
  };
  // Converting first keeps more of the chroma, which shows at colour edges.
  const Agreement agreement{.floats = 12 / 127.5, .outliers = 0.1};
  w.Row(
      "camera", inputs, ours,
      [&](Mat& out) {
        cv::cvtColorTwoPlane(luma, chroma, t[0], cv::COLOR_YUV2RGB_NV12);
        cv::resize(t[0], t[1], to);
        t[1].convertTo(out, CV_32F, 1 / 127.5, -1);
      },
      agreement);
  w.Row("camera_resize_first", inputs, ours,
        [&](Mat& out) {
          cv::resize(luma, t[0], to);
          cv::resize(chroma, t[1], to / 2);
          cv::cvtColorTwoPlane(t[0], t[1], t[2], cv::COLOR_YUV2RGB_NV12);
          t[2].convertTo(out, CV_32F, 1 / 127.5, -1);
        },
        {.floats = 4 / 127.5});
}

void Rows(Workload& w) {
  if (w.size().width >= 3840) w.PrintMemoryOfRows();
  Mat t[4];
  Mat zeros;
  w.Unary("edges", Edges{100},
          [&](In in, Mat& out) {
            cv::GaussianBlur(in, t[0], {5, 5}, 0, 0, kCvBorder);
            if (w.is_bytes()) {
              cv::Sobel(t[0], t[1], CV_16S, 1, 0, 3, 1, 0, kCvBorder);
              cv::Sobel(t[0], t[2], CV_16S, 0, 1, 3, 1, 0, kCvBorder);
              cv::convertScaleAbs(t[1], t[0]);
              cv::convertScaleAbs(t[2], t[3]);
            } else {
              cv::Sobel(t[0], t[1], CV_32F, 1, 0, 3, 1, 0, kCvBorder);
              cv::Sobel(t[0], t[3], CV_32F, 0, 1, 3, 1, 0, kCvBorder);
              // This is several times faster than a difference from a scalar.
              if (zeros.empty()) zeros = Mat::zeros(in.size(), in.type());
              cv::absdiff(t[1], zeros, t[0]);
              cv::absdiff(t[3], zeros, t[3]);
            }
            cv::add(t[0], t[3], t[0]);
            cv::threshold(t[0], out, 100, 255, cv::THRESH_BINARY);
          },
          {.outliers = w.is_bytes() ? 0 : 1e-4});
  w.Unary("unsharp", UnsharpMask{0.5},
          [&](In in, Mat& out) {
            cv::GaussianBlur(in, t[0], {5, 5}, 0, 0, kCvBorder);
            cv::addWeighted(in, 1.5, t[0], -0.5, 0, out);
          },
          {.integers = 1});
  // OpenCV's takes one channel. A float image's response is not divided by 255^4.
  if (w.channels() == 1) {
    w.Unary("harris", HarrisResponse{3},
            [](In in, Mat& out) { cv::cornerHarris(in, out, 3, 3, 0.04, kCvBorder); },
            {.floats = 1e-7 * (w.is_bytes() ? 1 : 255.0 * 255 * 255 * 255)});
  }
  if (w.is_bytes() && w.channels() == 3) Camera(w);
}

const Suite kSuite("chain", [](Session& session) { return ForEachWorkload(session, Rows); });

}  // namespace
}  // namespace weft::bench
