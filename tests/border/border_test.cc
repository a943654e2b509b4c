#include <cstdint>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "tests/status_matchers.h"

import weft.border;
import weft.iterate;
import weft.reference.compare;
import weft.tensor;

namespace weft {
namespace {

using ::testing::ElementsAre;

constexpr Border kBorders[] = {Border::Undefined(), Border::Constant(9),  Border::Replicate(),
                               Border::Reflect(),   Border::Reflect101(), Border::Wrap()};

std::string Extended(std::string row, const Border& border) {
  std::string extended;
  for (int x = -7; x < std::ssize(row) + 7; ++x) {
    extended += ElementAt(View<char>(row.data(), {row.size()}), {x}, border);
  }
  return extended;
}

TEST(ElementAt, ExtendsARowInEachMode) {
  EXPECT_EQ(Extended("abc", Border::Constant('.')), ".......abc.......");
  EXPECT_EQ(Extended("abc", Border::Replicate()), "aaaaaaaabcccccccc");
  EXPECT_EQ(Extended("abc", Border::Reflect()), "aabccbaabccbaabcc");
  EXPECT_EQ(Extended("abc", Border::Reflect101()), "bcbabcbabcbabcbab");
  EXPECT_EQ(Extended("abc", Border::Wrap()), "cabcabcabcabcabca");
  for (const Border& border : {Border::Reflect(), Border::Reflect101(), Border::Wrap()}) {
    EXPECT_EQ(Extended("a", border), std::string(15, 'a')) << border;
  }
}

TEST(ElementAt, ReachesAnyDistance) {
  for (const int64_t far :
       {INT64_MIN, INT64_MIN + 1, int64_t{-1} << 40, INT64_MAX - 1, INT64_MAX}) {
    for (const Border& border : kBorders) {
      // 120 is a multiple of every period of five elements: 5, 8 and 10.
      const int64_t near = far % 120 + (far < 0 ? -120 : 120);
      EXPECT_EQ(BorderIndex(border.mode, far, 5), BorderIndex(border.mode, near, 5)) << border;
      EXPECT_EQ(BorderIndex(border.mode, far, 0), kNoElement);
    }
  }
}

TEST(ElementAt, AppliesToTheSpatialAxesOfTheLayout) {
  const uint8_t values[] = {1, 2, 3, 4, 5, 6};
  const View<const uint8_t> image(values, {3, 2});
  const auto in_three_modes = [&](const Coordinates& at) {
    return std::vector{ElementAt(image, at, {BorderMode::kUndefined, 9}),
                       ElementAt(image, at, Border::Constant(9)),
                       ElementAt(image, at, Border::Replicate())};
  };
  EXPECT_THAT(in_three_modes({-1, 0}), ElementsAre(9, 9, 1));
  EXPECT_THAT(in_three_modes({3, 2}), ElementsAre(9, 9, 6));
  EXPECT_THAT(in_three_modes({1, -5}), ElementsAre(9, 9, 2));
  EXPECT_THAT(in_three_modes({1, 1}), ElementsAre(5, 5, 5));
  EXPECT_EQ(ElementAt(image, {-1}, Border::Constant(300)), 255);
  EXPECT_EQ(ElementAt(View<const uint8_t>(values, {2, 3, 1}, kNhwc), {1, -1, 4}, Border::Wrap()),
            6);
}

// The elements of a 2-D image under `taps(in, x, y)`; -99 where nothing was written.
template <class Taps>
std::vector<int> Filter(View<const int> image, const Padding& reach, const Border& border,
                        Taps taps) {
  std::vector<int> result(image.shape().element_count(), -99);
  const View<int> out(result.data(), image.shape());
  ForEachWithBorder(
      Window::Of(image.shape()), image, reach, border,
      [=](const auto& in, const Coordinates& at) { out[at] = taps(in, at[0], at[1]); });
  return result;
}

std::vector<int> SumOfThree(View<const int> image, const Border& border) {
  return Filter(image, Padding::Symmetric(1, 0), border, [](const auto& in, int64_t x, int64_t y) {
    return in(x - 1, y) + in(x, y) + in(x + 1, y);
  });
}

TEST(ForEachWithBorder, FiltersARowInEachMode) {
  const int values[] = {1, 2, 3, 4};
  const View<const int> row(values, {4});
  EXPECT_THAT(SumOfThree(row, Border::Wrap()), ElementsAre(7, 6, 9, 8));
  EXPECT_THAT(SumOfThree(row, Border::Constant(10)), ElementsAre(13, 6, 9, 17));
  EXPECT_THAT(SumOfThree(row, Border::Replicate()), ElementsAre(4, 6, 9, 11));
  EXPECT_THAT(SumOfThree(row, Border::Reflect101()), ElementsAre(5, 6, 9, 10));
  EXPECT_THAT(SumOfThree(row, Border::Undefined()), ElementsAre(-99, 6, 9, -99));
}

TEST(ForEachWithBorder, ReadsAParentOnlyWhenItIsVisible) {
  const std::vector<int> ones(12, 1);
  const auto right = [&](Surroundings surroundings) {
    return *CropRect(View<const int>(ones.data(), {4, 3}), {1, 1, 3, 1}, surroundings);
  };
  EXPECT_THAT(SumOfThree(right(Surroundings::kIsolated), Border::Constant()), ElementsAre(2, 3, 2));
  EXPECT_THAT(SumOfThree(right(Surroundings::kParent), Border::Constant()), ElementsAre(3, 3, 2));
  EXPECT_THAT(SumOfThree(right(Surroundings::kParent), Border::Undefined()),
              ElementsAre(3, 3, -99));

  std::vector<int> fives(25, 5);
  const View<int> image(fives.data(), {5, 5});
  ASSERT_OK(Fill(*CropRect(image, {1, 1, 3, 3}), 0));
  const auto sobel = [&](Surroundings surroundings) {
    return Filter(*CropRect(image, {1, 1, 3, 3}, surroundings), Padding::All(1),
                  Border::Replicate(), [](const auto& in, int64_t x, int64_t y) {
                    const auto across = [&](int64_t row) {
                      return in(x + 1, row) - in(x - 1, row);
                    };
                    return across(y - 1) + 2 * across(y) + across(y + 1);
                  });
  };
  EXPECT_THAT(sobel(Surroundings::kParent), ElementsAre(-15, 0, 15, -20, 0, 20, -15, 0, 15));
  EXPECT_THAT(sobel(Surroundings::kIsolated), ::testing::Each(0));
}

class Random {
 public:
  int64_t Below(int64_t limit) { return static_cast<int64_t>(engine_()) % limit; }
  Padding Frame(int64_t limit) { return {Below(limit), Below(limit), Below(limit), Below(limit)}; }
  Rect Within(int64_t width, int64_t height) {
    const int64_t x = Below(2) * Below(width);
    const int64_t y = Below(2) * Below(height);
    return {x, y, width - x - Below(2) * Below(width - x),
            height - y - Below(2) * Below(height - y)};
  }

 private:
  std::mt19937 engine_{1};
};

TEST(SplitAtEdges, PutsEachPointInThePartThatItBelongsTo) {
  Random random;
  int memory[2 * 9 * 8];
  for (int round = 0; round < 2000; ++round) {
    const auto layout = static_cast<Layout>(round % 2);
    const View<int> parent(memory, FeatureShape{9, 8, 2}.In(layout), layout);
    const auto input = *CropRect(parent, random.Within(9, 8), Surroundings(random.Below(2)));
    const Padding reach = random.Frame(5);
    Window window = Window::Of(input.shape());
    for (int axis = 0; axis < 3; ++axis) window[axis].step += random.Below(3);
    const auto fits = [&](const Coordinates& at) {
      return CanRead(input, at - FeatureCoordinates(layout, 0, 0, reach.top, reach.left)) &&
             CanRead(input, at + FeatureCoordinates(layout, 0, 0, reach.bottom, reach.right));
    };
    const InteriorAndEdges parts = SplitAtEdges(window, input, reach);
    std::vector<int> unvisited(input.shape().element_count());
    for (const Coordinates at : window) ++unvisited[input.shape().IndexOf(at)];
    for (const Window* part :
         {&parts.interior, &parts.edges[0], &parts.edges[1], &parts.edges[2], &parts.edges[3]}) {
      ASSERT_OK(part->Validate());
      for (const Coordinates at : *part) {
        ASSERT_EQ(fits(at), part == &parts.interior) << at << " of " << input.geometry() << reach;
        --unvisited[input.shape().IndexOf(at)];
      }
    }
    ASSERT_EQ(unvisited, std::vector<int>(unvisited.size()));
  }
}

TEST(ForEachWithBorder, ReadsWhatElementAtDoesAtEachPointOnce) {
  Random random;
  int memory[2 * 9 * 8];
  std::iota(memory, std::end(memory), 100);
  for (int round = 0; round < 3000; ++round) {
    const Border border = kBorders[1 + round % 5];
    const auto layout = static_cast<Layout>(round % 2);
    const View<int> parent(memory, FeatureShape{9, 8, 2}.In(layout), layout);
    const auto input = *CropRect(parent, random.Within(9, 8), Surroundings(random.Below(2)));
    const Padding reach = random.Frame(4);
    Window window = Window::Of(input.shape());
    for (int axis = 0; axis < 3; ++axis) window[axis].step += random.Below(2);
    std::vector<int> unvisited(input.shape().element_count());
    for (const Coordinates at : window) ++unvisited[input.shape().IndexOf(at)];
    int wrong = 0;
    ForEachWithBorder(window, input, reach, border, [&](const auto& in, const Coordinates& at) {
      --unvisited[input.shape().IndexOf(at)];
      for (const Coordinates tap : {FeatureCoordinates(layout, 0, 0, -reach.top, reach.right),
                                    FeatureCoordinates(layout, 0, 0, reach.bottom, -reach.left)}) {
        wrong += in[at + tap] != ElementAt(input, at + tap, border);
      }
    });
    ASSERT_EQ(wrong, 0) << input.geometry() << reach << border;
    ASSERT_EQ(unvisited, std::vector<int>(unvisited.size()));
  }
}

TEST(Bordered, WithAFrameCopiesToAPaddedImageEvenInPlace) {
  int values[] = {1, 2, 3, 0, 0, 0};
  const Bordered framed(View<int>(values, {3, 1}), Border::Reflect101(), {.right = 1, .left = 2});
  static_assert(ReadableAccessor<decltype(framed)> && !WritableAccessor<decltype(framed)>);
  ASSERT_OK(Copy(framed, View<int>(values, {6, 1})));
  EXPECT_THAT(values, ElementsAre(3, 2, 1, 2, 3, 2));
}

TEST(FillPadding, WritesWhatElementAtReads) {
  Random random;
  for (int round = 0; round < 600; ++round) {
    const Border border = kBorders[round % 6];
    const FeatureShape size{1 + random.Below(5), 1 + random.Below(5), 1 + random.Below(3), 2};
    const Padding padding = random.Frame(12);
    const auto layout = static_cast<Layout>(random.Below(2));
    const auto create = [&](const FeatureShape& s) {
      return round % 5 == 0 ? TensorInfo::Create({s.width, s.height, 2}, s.channels, DataType::kS16)
                            : TensorInfo::Create(s.In(layout), DataType::kS16, layout);
    };
    ASSERT_OK_AND_ASSIGN(TensorInfo info, create(size));
    ASSERT_OK(info.ExtendPadding(padding));
    ASSERT_OK_AND_ASSIGN(auto tensor, Tensor<int16_t>::FromInfo(info));
    const auto elements = ElementsOf(tensor);
    std::iota(elements.begin(), elements.end(), 10);
    const Bordered framed(tensor, border, padding);
    ASSERT_OK_AND_ASSIGN(auto expected, Tensor<int16_t>::Create(framed.shape(), framed.layout()));
    ASSERT_OK(Copy(framed, expected));

    ASSERT_OK(FillPadding(tensor, border));
    const View<int16_t> whole(reinterpret_cast<int16_t*>(tensor.bytes().data()), framed.shape(),
                              framed.layout());
    ASSERT_OK(Compare(whole, expected)) << info << " " << border;
  }
}

TEST(ValidRegion, ShrinksWithEachUndefinedPass) {
  ASSERT_OK_AND_ASSIGN(TensorInfo info, TensorInfo::Create({16, 16}, Format::kRgb888));
  EXPECT_EQ(ValidRegionAfterFilter(info, Padding::All(1), Border::Wrap()), info.valid_region());
  for (const Region& expected : {Region{{1, 1}, {14, 14}}, Region{{2, 2}, {12, 12}}}) {
    ASSERT_OK(
        info.SetValidRegion(ValidRegionAfterFilter(info, Padding::All(1), Border::Undefined())));
    EXPECT_EQ(info.valid_region(), expected);
  }
  EXPECT_EQ(Window::Of(info.valid_region()), Window({2, 14}, {2, 14}));
  EXPECT_TRUE(
      ValidRegionAfterFilter(info, Padding::All(INT64_MAX), Border::Undefined()).shape.empty());
  EXPECT_EQ(Intersection({{2, 2}, {12, 12}}, {{0, 5}, {4, 20}}), (Region{{2, 5}, {2, 9}}));
  EXPECT_TRUE(Intersection({{}, {2, 2}}, {{2, 0}, {2, 2}}).shape.empty());
}

TEST(ValidRegion, HoldsExactlyThePointsThatReadOnlyValidPixels) {
  Random random;
  for (int round = 0; round < 3000; ++round) {
    const Border border = kBorders[round % 6];
    const Padding reach = random.Frame(4);
    const Region valid = random.Within(7, 6).In({7, 6}, kNchw);
    int is_valid[7 * 6] = {};
    const View<int> mask(is_valid, {7, 6});
    ASSERT_OK(Fill(*Crop(mask, valid), 1));
    const Region after = ValidRegionAfterFilter(mask.geometry(), valid, reach, border);
    for (const Coordinates at : Window::Of(mask.shape())) {
      bool all_valid = true;
      for (const Coordinates tap :
           Window({-reach.left, reach.right + 1}, {-reach.top, reach.bottom + 1})) {
        all_valid &= ElementAt(mask, at + tap, border) != 0;
      }
      ASSERT_EQ(after.Contains(at), all_valid) << at << " in " << valid << reach << border;
    }
  }
}

}  // namespace
}  // namespace weft
