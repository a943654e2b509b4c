#include <cstdint>
#include <numeric>
#include <utility>

#include "opencv2/core.hpp"
#include "tests/status_matchers.h"

import weft.tensor;
import weft.tensor.adapters.opencv;

namespace weft {
namespace {

TEST(Mat, IsViewedWithItsChannelsFirst) {
  cv::Mat mat(2, 3, CV_16SC2);
  std::iota(mat.ptr<int16_t>(), mat.ptr<int16_t>() + 12, 0);
  ASSERT_OK_AND_ASSIGN(const auto view, FromMat(mat)->As<int16_t>());
  EXPECT_EQ(view.geometry().feature_shape(), (FeatureShape{3, 2, 2}));
  EXPECT_EQ(&view(1, 2, 1), &mat.at<cv::Vec2s>(1, 2)[1]);
  EXPECT_EQ(ToString(*FromMat(mat.reshape(1).col(4))->As<int16_t>()), "s16 1x2 NCHW [[4], [10]]");
  EXPECT_ERROR(FromMat(std::as_const(mat))->As<int16_t>(), "read-only");
  EXPECT_EQ(FromMat(cv::Mat({2, 3, 4}, CV_32F))->shape(), Shape(4, 3, 2));
  EXPECT_TRUE(FromMat(cv::Mat())->shape().empty());
  EXPECT_ERROR(FromMat(cv::Mat({1, 1, 1, 1, 1, 1}, CV_8UC3)), "6 dimensions of CV_8UC3");
}

TEST(Mat, KeepsARegionOfInterestsParentOnlyWhenAsked) {
  const cv::Mat parent(9, 8, CV_8UC3);
  cv::Mat region = parent(cv::Rect(1, 2, 3, 4));
  EXPECT_TRUE(FromMat(region)->geometry().margin.empty());
  ASSERT_OK_AND_ASSIGN(const AnyView view, FromMat(region, Surroundings::kParent));
  EXPECT_EQ(view.geometry().margin, (Padding{.top = 2, .right = 4, .bottom = 3, .left = 1}));

  ASSERT_OK_AND_ASSIGN(const cv::Mat back, ToMat(view));
  cv::Size whole;
  cv::Point corner;
  back.locateROI(whole, corner);
  EXPECT_EQ(back.data, region.data);
  EXPECT_EQ(back.size(), region.size());
  EXPECT_EQ(back.type(), CV_8UC3);
  EXPECT_EQ(whole, parent.size());
  EXPECT_EQ(corner, cv::Point(1, 2));
}

TEST(Mat, IsMadeOfAViewThatItCanDescribe) {
  float values[12] = {};
  const View<float> padded = ImageView(values, {.width = 3, .height = 2}, 20);
  ToMat(padded)->at<float>(1, 2) = 7;
  EXPECT_EQ(values[7], 7);
  EXPECT_TRUE(ToMat(View<float>(values, {0, 2}))->empty());
  EXPECT_EQ(ToInputMat(View<const float>(padded))->at<float>(1, 2), 7);

  EXPECT_ERROR(ToMat(View<const float>(padded)), "read-only");
  EXPECT_ERROR(ToMat(*Flip(padded, 1)), "from top to bottom");
  EXPECT_ERROR(ToMat(*Flip(padded, 0)), "adjacent");
  EXPECT_ERROR(ToMat(View<float>(values, {2, 2, 3})), "interleaved");
  EXPECT_ERROR(ToMat(View<float>(values, {2, 2, 1, 3})), "one image");
  uint64_t wide = 0;
  EXPECT_ERROR(ToMat(View<uint64_t>(&wide, {1})), "a type that OpenCV has");
}

}  // namespace
}  // namespace weft
