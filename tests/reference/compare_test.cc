#include <cstdint>
#include <limits>

#include "tests/status_matchers.h"

import weft.reference.compare;
import weft.tensor.half;
import weft.tensor.view;

namespace weft {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <class A, class E>
Comparison CompareOne(A actual, E expected, Tolerance tolerance = {}) {
  return Compare(View<A>(&actual, {1}), View<E>(&expected, {1}), tolerance);
}

TEST(Compare, ReportsTheCountAndTheWorstError) {
  uint8_t actual[] = {1, 2, 3, 4, 5, 6};
  uint8_t expected[] = {1, 3, 3, 4, 9, 4};
  const View<uint8_t> a(actual, {3, 2});
  const View<uint8_t> e(expected, {3, 2});
  EXPECT_EQ(ToString(Compare(a, a)), "all 6 elements are equal");
  EXPECT_EQ(ToString(Compare(a, e)),
            "3 of 6 elements differ; worst error 4 at (1, 1): 5, expected 9");
  EXPECT_ERROR(Compare(a, e, {.absolute = 1}), "2 of 6 elements differ");
  EXPECT_EQ(ToString(Compare(a, e, {.absolute = 4})),
            "all 6 elements agree; worst error 4 at (1, 1): 5, expected 9");
  EXPECT_ERROR(Compare(a, View<uint8_t>(expected, {2, 3})), "has shape 3x2; expected 2x3");
  EXPECT_OK(Compare(View<uint8_t>(actual, {0, 2}), View<uint8_t>(expected, {0, 2})));
}

TEST(Compare, PointsAtAMismatchRatherThanAtALargerErrorThatIsAllowed) {
  float actual[] = {1010, 2, 2020};
  float expected[] = {1000, 1, 2000};
  const Comparison result =
      Compare(View<float>(actual, {3}), View<float>(expected, {3}), {.relative = 0.1});
  EXPECT_EQ(result.mismatches, 1);
  EXPECT_EQ(result.worst_at, Coordinates{1});
  EXPECT_EQ(result.worst_error, 1);
}

TEST(Compare, NoToleranceHidesANanOrAnInfinity) {
  const Tolerance loose{.absolute = std::numeric_limits<double>::infinity(), .relative = 1};
  EXPECT_OK(CompareOne(kNan, kNan));
  EXPECT_OK(CompareOne(kInfinity, double{kInfinity}));
  EXPECT_ERROR(CompareOne(kNan, 1.0f, loose), "worst error inf");
  EXPECT_FALSE(CompareOne(1.0f, kNan, loose).ok());
  EXPECT_FALSE(CompareOne(1.0f, kInfinity, loose).ok());
  EXPECT_FALSE(CompareOne(-kInfinity, kInfinity, loose).ok());
}

TEST(Compare, IsExactAcrossTypes) {
  EXPECT_EQ(CompareOne(INT64_MAX, INT64_MAX - 1).worst_error, 1);
  EXPECT_FALSE(CompareOne(-1, UINT32_MAX).ok());
  EXPECT_OK(CompareOne(Float16(0.5f), 0.5));
}

TEST(Compare, MatchesPixelsAcrossLayouts) {
  int planar[] = {1, 2, 3, 10, 20, 30};
  int interleaved[] = {1, 10, 2, 20, 3, 30};
  EXPECT_OK(Compare(View<int>(planar, {3, 1, 2}), View<int>(interleaved, {2, 3, 1}, kNhwc)));
}

}  // namespace
}  // namespace weft
