#ifndef WEFT_BENCH_IMAGE_WORKLOAD_H_
#define WEFT_BENCH_IMAGE_WORKLOAD_H_

// What the `image` and `chain` suites share: pictures, and rows that time weft beside OpenCV.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "opencv2/core.hpp"

import weft.bench.harness;
import weft.ops.image;

namespace weft::bench {

inline constexpr int kCvBorder = cv::BORDER_REPLICATE;

AnyView ViewOfMat(const cv::Mat& mat);

// How far weft's result may be from OpenCV's.
struct Agreement {
  double integers = 0;
  double floats = 1e-3;
  // The share of elements that may differ by more, as a threshold makes them.
  double outliers = 0;
  // Columns and rows at the right and bottom that are not compared.
  int margin = 0;
};

// One size, type and number of channels.
class Workload {
 public:
  using Theirs = std::function<void(cv::Mat& out)>;

  Workload(Session& session, Size size, int depth, int channels);

  Session& session() const { return session_; }
  cv::Size size() const { return size_; }
  int depth() const { return depth_; }
  int channels() const { return channels_; }
  bool is_bytes() const { return depth_ == CV_8U; }
  std::string Name(const std::string& operation) const;

  // Makes each row also print the memory that weft takes for it.
  void PrintMemoryOfRows() { prints_memory_ = true; }

  // Different pictures of this kind, made when first asked for.
  const cv::Mat& first() { return Picture(0); }
  const cv::Mat& second() { return Picture(1); }
  static cv::Mat MakePicture(cv::Size size, int type, int seed);

  // Times `ours(out)`. OpenCV runs first, and its result gives the output's size and type.
  void Row(
      const std::string& operation, const std::function<std::vector<cv::Mat>()>& inputs,
      const std::function<absl::Status(const std::vector<AnyView>& in, const AnyView& out)>& ours,
      const Theirs& theirs, const Agreement& agreement = {});

  // The same for an operator on first().
  template <class Operator>
  void Unary(const std::string& operation, const Operator& apply,
             const std::function<void(const cv::Mat& in, cv::Mat& out)>& theirs,
             const Agreement& agreement = {}, const Border& border = Border::Replicate()) {
    Row(
        operation, [&] { return std::vector{first()}; },
        [&](const auto& in, const AnyView& out) { return Run(apply, in[0], out, border); },
        [&](cv::Mat& out) { theirs(first(), out); }, agreement);
  }

  // And on first() and second().
  template <class Operator>
  void Binary(const std::string& operation, const Operator& apply,
              const std::function<void(const cv::Mat& a, const cv::Mat& b, cv::Mat& out)>& theirs,
              const Agreement& agreement = {}) {
    Row(
        operation, [&] { return std::vector{first(), second()}; },
        [&](const auto& in, const AnyView& out) { return Run(apply, Inputs(in[0], in[1]), out); },
        [&](cv::Mat& out) { theirs(first(), second(), out); }, agreement);
  }

 private:
  const cv::Mat& Picture(int which);

  Session& session_;
  cv::Size size_;
  int depth_;
  int channels_;
  cv::Mat pictures_[2];
  bool prints_memory_ = false;
};

// Calls `rows` for each size, for u8 and f32, with 1 and 3 channels.
absl::Status ForEachWorkload(Session& session, void (*rows)(Workload&));

absl::Status Agree(const cv::Mat& ours, const cv::Mat& theirs, const Agreement& agreement);

}  // namespace weft::bench

#endif  // WEFT_BENCH_IMAGE_WORKLOAD_H_
