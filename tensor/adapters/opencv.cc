module;

#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <iterator>

#include "opencv2/core.hpp"
#include "tensor/status_macros.h"

module weft.tensor.adapters.opencv;

namespace weft {
namespace {

struct Depth {
  int code;
  DataType type;
};

constexpr Depth kDepths[] = {{CV_8U, DataType::kU8},   {CV_8S, DataType::kS8},
                             {CV_16U, DataType::kU16}, {CV_16S, DataType::kS16},
                             {CV_32S, DataType::kS32}, {CV_16F, DataType::kF16},
                             {CV_32F, DataType::kF32}, {CV_64F, DataType::kF64}};

}  // namespace

absl::StatusOr<AnyView> FromMat(cv::Mat& mat, Surroundings surroundings) {
  const Depth* const depth = std::ranges::find(kDepths, mat.depth(), &Depth::code);
  const bool interleaved = mat.channels() > 1;
  if (depth == std::end(kDepths) || mat.dims + interleaved > kMaxRank) {
    return absl::InvalidArgumentError(absl::StrCat(
        "mat has ", mat.dims, " dimensions of ", cv::typeToString(mat.type()),
        "; expected at most ", kMaxRank, " axes, channels included, of a type that OpenCV 4 has"));
  }
  Geometry geometry = Geometry::Dense({0, 0}, SizeOf(depth->type));
  if (mat.dims > 0) {
    geometry = Geometry::Dense({mat.channels()}, SizeOf(depth->type),
                               interleaved ? Layout::kNhwc : Layout::kNchw);
  }
  for (int axis = interleaved, dimension = mat.dims - 1; dimension >= 0; ++axis, --dimension) {
    geometry.shape.Set(axis, mat.size[dimension]);
    geometry.strides[axis] = static_cast<int64_t>(mat.step[dimension]);
  }
  if (surroundings == Surroundings::kParent && !mat.empty()) {
    if (mat.dims != 2) {
      return absl::InvalidArgumentError(
          absl::StrCat("mat has ", mat.dims, " dimensions; expected 2 to see its parent"));
    }
    cv::Size whole;
    cv::Point corner;
    mat.locateROI(whole, corner);
    geometry.margin = {.top = corner.y,
                       .right = whole.width - corner.x - mat.cols,
                       .bottom = whole.height - corner.y - mat.rows,
                       .left = corner.x};
  }
  const AnyView view(mat.data, depth->type, geometry);
  WEFT_RETURN_IF_ERROR(view.ValidateInput("mat"));
  return view;
}

absl::StatusOr<AnyView> FromMat(cv::Mat&& mat, Surroundings surroundings) {
  return FromMat(mat, surroundings);
}

absl::StatusOr<AnyView> FromMat(const cv::Mat& mat, Surroundings surroundings) {
  WEFT_ASSIGN_OR_RETURN(const AnyView view, FromMat(cv::Mat(mat), surroundings));
  return AnyView(static_cast<const void*>(view.bytes()), view.type(), view.geometry());
}

absl::StatusOr<cv::Mat> ToMat(const AnyView& view) {
  WEFT_RETURN_IF_ERROR(view.ValidateOutput("view"));
  return ToInputMat(view);
}

absl::StatusOr<cv::Mat> ToInputMat(const AnyView& view) {
  WEFT_RETURN_IF_ERROR(view.ValidateInput("view"));
  const Geometry& geometry = view.geometry();
  const auto refuse = [&](const auto&... expected) {
    return absl::InvalidArgumentError(
        absl::StrCat("view is ", view.type(), " ", geometry, "; expected ", expected...));
  };
  const Depth* const depth = std::ranges::find(kDepths, StorageType(view.type()), &Depth::type);
  if (depth == std::end(kDepths)) return refuse("a type that OpenCV has");
  const FeatureShape size = geometry.feature_shape();
  const Padding& margin = geometry.margin;
  const int64_t width = margin.left + size.width + margin.right;
  const int64_t height = margin.top + size.height + margin.bottom;
  if (geometry.shape.element_count(3) != 1 || size.channels < 1 || size.channels > CV_CN_MAX ||
      std::max(width, height) > INT_MAX) {
    return refuse("one image of 1 to ", CV_CN_MAX, " channels, whose sides fit in an int");
  }
  const int type = CV_MAKETYPE(depth->code, static_cast<int>(size.channels));
  const cv::Size visible(static_cast<int>(size.width), static_cast<int>(size.height));
  if (geometry.shape.empty()) return cv::Mat(visible, type);

  const Strides strides = Relaid(geometry.strides, geometry.layout, Layout::kNhwc);
  const int64_t pixel = size.channels * SizeOf(view.type());
  const int64_t pitch = height > 1 ? strides[2] : width * pixel;
  if ((size.channels > 1 && strides[0] != SizeOf(view.type())) ||
      (width > 1 && strides[1] != pixel) || pitch < width * pixel) {
    return refuse("adjacent, interleaved pixels in rows from top to bottom");
  }
  const cv::Mat whole(static_cast<int>(height), static_cast<int>(width), type,
                      view.bytes() - margin.top * pitch - margin.left * pixel, pitch);
  return whole(cv::Rect({static_cast<int>(margin.left), static_cast<int>(margin.top)}, visible));
}

}  // namespace weft
