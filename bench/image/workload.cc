#include <malloc.h>

#include <cstdint>
#include <cstdio>
#include <functional>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "absl/flags/flag.h"
#include "opencv2/imgproc.hpp"
#include "tensor/status_macros.h"

// This one imports, so it comes last.
#include "bench/image/workload.h"

import weft.examples.image_file;

ABSL_FLAG(std::string, photo, "",
          "A PNG or JPEG for the image and chain suites, in place of a made-up picture.");

namespace weft::bench {
namespace {

cv::Mat& Photo() {
  static cv::Mat photo;
  return photo;
}

int64_t BytesOf(const cv::Mat& mat) { return static_cast<int64_t>(mat.total() * mat.elemSize()); }

// A thread keeps its working memory between calls, so a new one shows all that a call takes.
void PrintMemory(const std::string& name, const std::function<absl::Status()>& call) {
  const auto in_use = [] {
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<double>(heap.uordblks + heap.hblkhd);
  };
  std::thread([&] {
    const double before = in_use();
    if (call().ok())
      std::printf("%s takes %.0f KB beyond its tensors\n", name.c_str(),
                  (in_use() - before) / 1024);
  }).join();
}

}  // namespace

AnyView ViewOfMat(const cv::Mat& mat) {
  using enum DataType;
  constexpr DataType kByDepth[] = {kU8, kS8, kU16, kS16, kS32, kF32, kF64, kF16};
  const FeatureShape size{mat.cols, mat.rows, mat.channels()};
  return {static_cast<void*>(mat.data), kByDepth[mat.depth()],
          Geometry::Image(size, static_cast<int64_t>(mat.elemSize1()),
                          static_cast<int64_t>(mat.step[0]))};
}

absl::Status Agree(const cv::Mat& ours, const cv::Mat& theirs, const Agreement& agreement) {
  const cv::Rect compared(0, 0, theirs.cols - agreement.margin, theirs.rows - agreement.margin);
  const double allowed = theirs.depth() >= CV_32F ? agreement.floats : agreement.integers;
  cv::Mat error;
  cv::absdiff(ours(compared), theirs(compared), error);
  error = error.reshape(1);
  const double wrong = static_cast<double>(error.total()) - cv::countNonZero(error <= allowed);
  if (wrong <= agreement.outliers * static_cast<double>(error.total())) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(wrong, " elements differ by more than ", allowed,
                                          ", up to ", cv::norm(error, cv::NORM_INF)));
}

Workload::Workload(Session& session, Size size, int depth, int channels)
    : session_(session),
      size_(static_cast<int>(size.width), static_cast<int>(size.height)),
      depth_(depth),
      channels_(channels) {}

std::string Workload::Name(const std::string& operation) const {
  return absl::StrCat(operation, is_bytes() ? "/u8c" : "/f32c", channels_, "/", size_.width, "x",
                      size_.height);
}

// Patches with sharp edges, soft shading and a little noise, as a photograph has.
cv::Mat Workload::MakePicture(cv::Size size, int type, int seed) {
  const int channels = CV_MAT_CN(type);
  cv::Mat picture;
  if (Photo().empty()) {
    cv::RNG random(seed + 1);
    picture = cv::Mat::zeros(size, CV_8UC(channels));
    for (const auto& [scale, how, most] : {std::tuple{37, cv::INTER_NEAREST, 130},
                                           {9, cv::INTER_LINEAR, 110},
                                           {1, cv::INTER_NEAREST, 17}}) {
      cv::Mat layer(size / scale + cv::Size(1, 1), picture.type());
      random.fill(layer, cv::RNG::UNIFORM, 0, most);
      cv::resize(layer, layer, size, 0, 0, how);
      picture += layer;
    }
  } else {
    std::vector<cv::Mat> planes;
    cv::split(Photo(), planes);
    planes.resize(channels);
    cv::merge(planes, picture);
    cv::resize(picture, picture, size, 0, 0, cv::INTER_NEAREST);
    if (seed != 0) cv::flip(picture, picture, seed % 2);
  }
  picture.convertTo(picture, type);
  return picture;
}

const cv::Mat& Workload::Picture(int which) {
  if (pictures_[which].empty())
    pictures_[which] = MakePicture(size_, CV_MAKETYPE(depth_, channels_), which);
  return pictures_[which];
}

void Workload::Row(
    const std::string& operation, const std::function<std::vector<cv::Mat>()>& inputs,
    const std::function<absl::Status(const std::vector<AnyView>&, const AnyView&)>& ours,
    const Theirs& theirs, const Agreement& agreement) {
  if (!session_.Wants(Name(operation))) return;
  const std::vector<cv::Mat> mats = inputs();
  cv::Mat their_result;
  theirs(their_result);
  const cv::Mat our_result(their_result.size(), their_result.type(), cv::Scalar());

  int64_t bytes = BytesOf(our_result);
  std::vector<AnyView> in;
  for (const cv::Mat& mat : mats) {
    in.push_back(ViewOfMat(mat));
    // Shrinking need not read every row.
    const bool skips =
        our_result.rows * 2 < mat.rows && operation.find("area") == std::string::npos;
    bytes += skips ? BytesOf(mat) / mat.rows * our_result.rows : BytesOf(mat);
  }
  const AnyView out = ViewOfMat(our_result);
  if (prints_memory_) PrintMemory(Name(operation), [&] { return ours(in, out); });
  session_.Measure(
      {.name = Name(operation),
       .work = {.bytes = bytes},
       .weft = [&] { return ours(in, out); },
       .peers = {{.name = "opencv",
                  .run = [&] { theirs(their_result); },
                  .check = [&] { return Agree(our_result, their_result, agreement); }}}});
}

absl::Status ForEachWorkload(Session& session, void (*rows)(Workload&)) {
  cv::setNumThreads(session.threads());
  if (const std::string path = absl::GetFlag(FLAGS_photo); !path.empty()) {
    WEFT_ASSIGN_OR_RETURN(auto rgb, examples::ReadImage(path, examples::Channels::kRgb));
    Photo() = cv::Mat(static_cast<int>(rgb.shape()[2]), static_cast<int>(rgb.shape()[1]), CV_8UC3,
                      rgb.data())
                  .clone();
  }
  for (const Size size :
       session.Sizes({{64, 64}, {640, 480}, {1001, 757}, {1920, 1080}, {3840, 2160}})) {
    for (const int depth : {CV_8U, CV_32F}) {
      for (const int channels : {1, 3}) {
        Workload workload(session, size, depth, channels);
        rows(workload);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace weft::bench
