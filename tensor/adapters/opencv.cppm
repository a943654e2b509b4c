// Views of a cv::Mat's pixels and the reverse, with no copy. Include "opencv2/core.hpp" for the
// type. Neither side keeps the other's memory alive.
module;

#include "opencv2/core/mat.hpp"

export module weft.tensor.adapters.opencv;

export import weft.tensor.any_view;
export import weft.tensor.subview;

export namespace weft {

// The view of a matrix: {W, H}, or {C, W, H} in NHWC if it has several channels. More dimensions
// follow in reverse order. A const matrix gives a read-only view.
//
// With Surroundings::kParent, filters read the pixels round a region of interest, as OpenCV's do
// unless given BORDER_ISOLATED.
absl::StatusOr<AnyView> FromMat(cv::Mat& mat, Surroundings surroundings = Surroundings::kIsolated);
absl::StatusOr<AnyView> FromMat(cv::Mat&& mat, Surroundings surroundings = Surroundings::kIsolated);
absl::StatusOr<AnyView> FromMat(const cv::Mat& mat,
                                Surroundings surroundings = Surroundings::kIsolated);

// The matrix over one image, whose pixels must be interleaved and adjacent, in rows from top to
// bottom. A margin becomes the parent of a region of interest.
absl::StatusOr<cv::Mat> ToMat(const AnyView& view);

// The same for a view that may be read-only. OpenCV has no such matrix, so do not write to it.
absl::StatusOr<cv::Mat> ToInputMat(const AnyView& view);

}  // namespace weft
