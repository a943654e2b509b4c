#include <algorithm>
#include <atomic>
#include <cstdint>
#include <random>
#include <ranges>
#include <utility>
#include <vector>

#include "tests/status_matchers.h"

import weft.iterate.loop;
import weft.iterate.window_iterator;

namespace weft {
namespace {

using ::testing::ElementsAre;
using Points = std::vector<Coordinates>;
using Spans = std::vector<std::pair<int64_t, int64_t>>;

static_assert(std::ranges::forward_range<Window> && std::ranges::sized_range<Window>);
static_assert(std::ranges::forward_range<Window::SliceRange>);

Points PointsOf(const Window& window) {
  Points points;
  ForEach(window, [&](const Coordinates& at) { points.push_back(at); });
  return points;
}

Window RandomWindow(std::mt19937& random) {
  const auto up_to = [&](int most) { return static_cast<int64_t>(random() % (most + 1)); };
  Window window;
  for (int axis = static_cast<int>(up_to(kMaxRank - 1)); axis >= 0; --axis) {
    const int64_t start = up_to(6) - 3;
    window[axis] = {start, start + up_to(axis < 3 ? 9 : 3), 1 + up_to(2)};
  }
  return window;
}

TEST(Window, VisitsAxisZeroFastestAndKeepsAPartialStep) {
  EXPECT_EQ(PointsOf(Window()), (Points{{0, 0}}));
  const Window window({0, 10, 4}, {1, 3});
  EXPECT_EQ(PointsOf(window), (Points{{0, 1}, {4, 1}, {8, 1}, {0, 2}, {4, 2}, {8, 2}}));
  EXPECT_EQ(window.counts(), Shape(3, 2));
  EXPECT_EQ(window[0].LengthAt(4), 4);
  EXPECT_EQ(window[0].LengthAt(8), 2);
  EXPECT_EQ(window.PositionOf({2, 1}), Coordinates(8, 2));
  EXPECT_EQ(::testing::PrintToString(window.WithStep(1, 2)), "[0, 10) by 4 x [1, 3) by 2");
  EXPECT_EQ(Window::Of(Region{{1, 2, 3}, {4, 5, 6}}), Window({1, 5}, {2, 7}, {3, 9}));
}

TEST(Window, NoArgumentMakesALoopRunAway) {
  for (const WindowAxis axis : {WindowAxis{0, 5, 0}, WindowAxis{0, 5, -1}, WindowAxis{5, 0},
                                WindowAxis{INT64_MIN, INT64_MAX}}) {
    for (const Window& window : {Window(axis), Window({}, {}, axis)}) {
      EXPECT_ERROR(window.Validate(), "expected positive steps");
      EXPECT_TRUE(PointsOf(window).empty());
      EXPECT_TRUE(window.begin() == window.end());
    }
  }
  const WindowAxis top{INT64_MAX - 3, INT64_MAX, 2};
  EXPECT_EQ(PointsOf(Window(top, top, top)).size(), 8);
  EXPECT_ERROR(Window(top).Shifted(0, 1).Validate(), "expected positive steps");
  EXPECT_ERROR(Window({0, INT64_MAX}, {0, 3}).Validate(), "overflows");
  for (const Shape& empty : {Shape(), Shape(0, 15), Shape(15, 0)}) {
    EXPECT_TRUE(PointsOf(Window::Of(empty)).empty());
  }
}

TEST(Window, ShiftsScalesAndBroadcasts) {
  const Window window({2, 9, 2}, {0, 4});
  EXPECT_EQ(window.Shifted(0, -3), Window({-1, 6, 2}, {0, 4}));
  EXPECT_EQ(window.Scaled(0, 3), Window({6, 27, 6}, {0, 4}));
  EXPECT_EQ(window.Scaled(0, 1, 2), Window({1, 5, 1}, {0, 4}));
  EXPECT_EQ(Window({-3, 3}).Scaled(0, 1, 2), Window({-2, 2}));
  EXPECT_TRUE(Window({3, 3}).Scaled(0, 1, 2).empty());
  EXPECT_FALSE(window.Scaled(0, 1, 0).Validate().ok());
  EXPECT_EQ(window.BroadcastTo({1, 4}), Window({0, 1}, {0, 4}));
}

TEST(Window, CollapsesOnlyConsecutiveElements) {
  const Shape shape{2, 3, 5, 7};
  const Window all = Window::Of(shape);
  EXPECT_EQ(*all.Collapsed(shape, 2, 1), Window::Of(Shape{2, 15, 7}));
  EXPECT_EQ(*all.Collapsed(shape, 6), Window({0, 210}));
  EXPECT_EQ(*all.Split(1, 1, 2).Collapsed(shape, 2), Window({4, 6}, {0, 5}, {0, 7}));
  EXPECT_ERROR(all.Split(0, 0, 2).Collapsed(shape, 2), "consecutive");
  EXPECT_ERROR(all.WithStep(1, 2).Collapsed(shape, 2), "consecutive");
}

TEST(Window, SplitsEvenly) {
  const auto sizes = [](const Window& window) {
    std::vector<int64_t> result;
    for (int piece = -1; piece <= 4; ++piece) result.push_back(window.Split(0, piece, 4).size());
    return result;
  };
  EXPECT_THAT(sizes(Window({0, 39, 4})), ElementsAre(0, 3, 3, 2, 2, 0));
  EXPECT_THAT(sizes(Window({0, 3})), ElementsAre(0, 1, 1, 1, 0, 0));
  EXPECT_EQ(Window({0, 39, 4}).Split(0, 3, 4), Window({32, 39, 4}));
}

TEST(Window, RangesSlicesAndSplitsAllCoverEachPointOnce) {
  std::mt19937 random(1);
  const ScopedExecutor scope(MakeThreadPool(3));
  for (int round = 0; round < 500; ++round) {
    const Window window = RandomWindow(random);
    const Points expected = PointsOf(window);
    ASSERT_EQ(window.size(), std::ssize(expected));
    ASSERT_TRUE(std::ranges::equal(window, expected)) << window;

    Points sliced;
    for (const Window slice : window.Slices(round % 7)) {
      ASSERT_EQ(slice.size(), window.counts().element_count(0, round % 7));
      std::ranges::copy(slice, std::back_inserter(sliced));
    }
    ASSERT_EQ(sliced, expected) << window;

    std::vector<std::atomic<int>> visits(expected.size());
    ParallelFor(window, [&](const Window& piece) {
      EXPECT_FALSE(piece.empty());
      for (const Coordinates at : piece)
        ++visits[std::ranges::find(expected, at) - expected.begin()];
    });
    ASSERT_EQ(std::count(visits.begin(), visits.end(), 1), std::ssize(expected)) << window;
  }
}

TEST(Loop, WalksSeveralTensorsAtOnce) {
  const int in[] = {1, 2, 3, 4, 5, 6, 7, 8};
  int out[4] = {};
  const View<const int> source(in, {4, 2});
  const View<int> destination(out, {2, 2});
  const auto add = [](int from, int& to) { to += from; };
  ASSERT_OK(ForEachElement(Window({0, 2}, {1, 2}), add, source, destination));
  EXPECT_THAT(out, ElementsAre(0, 0, 5, 6));
  ASSERT_OK_AND_ASSIGN(const auto odd, Sample(source, Window({1, 4, 2}, {0, 2})));
  ASSERT_OK(ForEachElement(Window::Of(odd.shape()), add, odd, destination));
  EXPECT_THAT(out, ElementsAre(2, 4, 11, 14));
  EXPECT_ERROR(ForEachElement(Window::Of(source.shape()), add, source, destination),
               "window is [0, 4) x [0, 2); expected it to lie within shape 2x2");
  EXPECT_ERROR(Sample(source, Window({-1, 2})), "within shape 4x2");
  EXPECT_THAT(out, ElementsAre(2, 4, 11, 14));
}

struct Walked {
  Points points;
  Spans callbacks;
  std::vector<int64_t> row_sizes;
};

Walked Walk(const WindowIterator& iterator, bool in_3d = true) {
  Walked walked;
  const auto on_row = [&](int64_t begin, int64_t end) {
    walked.callbacks.emplace_back(begin, end);
  };
  const auto visit = [&](const Coordinates& at) {
    walked.points.push_back(at);
    walked.row_sizes.push_back(walked.callbacks.back().second - walked.callbacks.back().first);
  };
  in_3d ? iterator.Iterate3D(on_row, visit) : iterator.Iterate2D(on_row, visit);
  return walked;
}

WindowIterator Between(const Window& window, int64_t first, int64_t last) {
  const Shape counts = window.counts();
  return WindowIterator::Create(window, counts.CoordinatesOf(first), counts.CoordinatesOf(last))
      .value();
}

TEST(WindowIterator, WalksAWholeWindow) {
  EXPECT_EQ(Walk(Between(Window({0, 1}), 0, 0)).points, (Points{{0, 0}}));
  EXPECT_EQ(Walk(Between(Window({1, 5, 2}, {3, 5}), 0, 3)).points,
            (Points{{1, 3}, {3, 3}, {1, 4}, {3, 4}}));
  const Walked walked = Walk(Between(Window({4, 16, 4}, {3, 13, 5}, {1, 3, 2}), 0, 5));
  EXPECT_EQ(walked.points,
            (Points{{4, 3, 1}, {8, 3, 1}, {12, 3, 1}, {4, 8, 1}, {8, 8, 1}, {12, 8, 1}}));
  EXPECT_EQ(walked.callbacks, (Spans{{4, 16}}));
}

TEST(WindowIterator, WalksAPartAndAnnouncesEachRowSize) {
  const Window window({4, 20, 4}, {3, 32, 5}, {1, 2});
  const auto check = [&](int first, int last, Points points, const std::vector<int64_t>& sizes,
                         const Spans& callbacks) {
    for (Coordinates& point : points) point[2] = 1;
    const WindowIterator iterator = Between(window, first, last);
    EXPECT_EQ(iterator.start_position(), points.front());
    EXPECT_EQ(iterator.end_position(), points.back());
    for (const bool in_3d : {false, true}) {
      const Walked walked = Walk(iterator, in_3d);
      EXPECT_EQ(walked.points, points);
      EXPECT_EQ(walked.row_sizes, sizes);
      EXPECT_EQ(walked.callbacks, callbacks);
    }
  };
  check(0, 0, {{4, 3}}, {4}, {{4, 8}});
  check(1, 2, {{8, 3}, {12, 3}}, {8, 8}, {{8, 16}});
  check(3, 5, {{16, 3}, {4, 8}, {8, 8}}, {4, 8, 8}, {{16, 20}, {4, 12}});
  check(2, 8, {{12, 3}, {16, 3}, {4, 8}, {8, 8}, {12, 8}, {16, 8}, {4, 13}},
        {8, 8, 16, 16, 16, 16, 4}, {{12, 20}, {4, 20}, {4, 8}});
  check(4, 7, {{4, 8}, {8, 8}, {12, 8}, {16, 8}}, {16, 16, 16, 16}, {{4, 20}});
}

TEST(WindowIterator, VisitsExactlyItsRun) {
  std::mt19937 random(2);
  for (int round = 0; round < 1000; ++round) {
    Window window = RandomWindow(random);
    for (int axis = 3; axis < kMaxRank; ++axis) window[axis].end = window[axis].start + 1;
    const Points all = PointsOf(window);
    if (all.empty()) continue;
    const auto any = [&] { return static_cast<int64_t>(random() % all.size()); };
    const auto [first, last] = std::minmax({any(), any()});
    Points run(all.begin() + first, all.begin() + last + 1);
    const Walked walked = Walk(Between(window, first, last));
    ASSERT_EQ(walked.points, run) << window;
    for (const auto& [begin, end] : walked.callbacks) ASSERT_LE(end, window[0].end);
    std::erase_if(run, [&](const Coordinates& at) { return at[2] != all[first][2]; });
    ASSERT_EQ(Walk(Between(window, first, last), false).points, run) << window;
  }
}

TEST(WindowIterator, TakesANewStepWithoutPassingItsEnd) {
  WindowIterator iterator = Between(Window({0, 4}, {0, 4}, {0, 4}), 1, 21);
  Points points;
  iterator.Iterate3D(
      [&](int64_t begin, int64_t end) { EXPECT_OK(iterator.SetStep(0, end - begin)); },
      [&](const Coordinates& at) { points.push_back(at); });
  EXPECT_EQ(points, (Points{{1, 0}, {0, 1}, {0, 2}, {0, 3}, {0, 0, 1}, {0, 1, 1}}));
  ASSERT_OK(iterator.SetStep(0, INT64_MAX));
  ASSERT_OK(iterator.SetStep(1, 2));
  EXPECT_EQ(Walk(iterator).points, (Points{{1, 0}, {0, 2}, {0, 0, 1}}));
  ASSERT_OK(iterator.SetStep(2, INT64_MAX));
  EXPECT_EQ(Walk(iterator).points, (Points{{1, 0}, {0, 2}}));
  EXPECT_EQ(iterator.end_position(), Coordinates(1, 1, 1));
  EXPECT_ERROR(iterator.SetStep(1, 0), "expected a positive step");
}

TEST(WindowIterator, RefusesEndsThatItCouldNotReach) {
  const Window window({0, 4}, {0, 4}, {}, {0, 2});
  EXPECT_ERROR(WindowIterator::Create(window, {0, 2}, {3, 1}), "in that order");
  EXPECT_ERROR(WindowIterator::Create(window, {}, {4, 0}), "within the window's 4x4x1x2 steps");
  EXPECT_ERROR(WindowIterator::Create(window, {-1}, {}), "within");
  EXPECT_ERROR(WindowIterator::Create(window, {}, {0, 0, 0, 1}), "agree on axis 3");
  EXPECT_ERROR(WindowIterator::Create(window.WithStep(1, 0), {}, {}), "positive steps");
}

}  // namespace
}  // namespace weft
