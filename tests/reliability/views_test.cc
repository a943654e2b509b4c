// Properties of views, windows, borders and the generic algorithms, on random shapes and strides.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "tests/status_matchers.h"

import weft.border;
import weft.iterate;
import weft.reference.compare;
import weft.tensor;
import weft.tests.reliability.fenced;
import weft.tests.reliability.property;

namespace weft {
namespace {

int DrawAxis(const Shape& shape) { return static_cast<int>(Draw(0, shape.rank() - 1)); }

Layout DrawLayout() { return DrawFrom({Layout::kNchw, Layout::kNhwc}); }

Shape DrawShape(int64_t least_extent, int64_t most_extent) {
  Shape shape;
  for (int64_t rank = Draw(1, kMaxRank); shape.rank() < rank;) {
    shape.Set(shape.rank(), Draw(least_extent, most_extent));
  }
  return shape;
}

// Distinct elements, with the axes in any order and direction, and gaps between any of them.
Geometry DrawGeometry(const Shape& shape, Layout layout, int64_t element_size) {
  std::vector<int> order(shape.rank());
  std::iota(order.begin(), order.end(), 0);
  if (Draw(0, 2) == 2) std::swap(order[DrawAxis(shape)], order[DrawAxis(shape)]);
  Geometry geometry{shape, {}, layout};
  int64_t stride = element_size * DrawFrom({1, 1, 1, 1, 2, 3});
  for (const int axis : order) {
    geometry.strides[axis] = stride * DrawFrom({1, 1, 1, -1});
    stride *= shape[axis] + DrawFrom({0, 0, 1});
  }
  return geometry;
}

// A view, and exactly the memory that it spans, which holds 0, 1, 2, ...
template <class T>
struct Drawn {
  Drawn(const Shape& shape, Layout layout) {
    const Geometry geometry = DrawGeometry(shape, layout, sizeof(T));
    const ByteRange span = geometry.Span(sizeof(T));
    memory.resize(span.size() / sizeof(T));
    for (int index = 0; T& value : memory) value = static_cast<T>(index++);
    view = StridedView<T>::Wrap(memory, geometry, -span.begin / int64_t{sizeof(T)}).value();
  }

  std::vector<T> memory;
  StridedView<T> view;
};

// The values of a view as they should be, with axis 0 fastest.
struct Model {
  // The model in which the element at `at` is this one's at `source(at)`.
  Model Select(const Shape& selected, auto source) const {
    Model result{selected, {}};
    for (const Coordinates at : Window::Of(selected)) {
      result.values.push_back(values.at(shape.IndexOf(source(at))));
    }
    return result;
  }

  Shape shape;
  std::vector<int> values;
};

// Derives a random sub-view, and does the same to its model.
absl::Status TakeSubview(StridedView<int>& view, Model& model) {
  const Shape shape = model.shape;
  const int axis = DrawAxis(shape);
  const int64_t first = Draw(0, shape[axis] - 1);
  Shape result = shape;
  const auto select = [&](const absl::StatusOr<StridedView<int>>& derived, auto move) {
    model = model.Select(result, [&](Coordinates at) { return move(at), at; });
    if (derived.ok()) view = *derived;
    return derived.status();
  };
  switch (Draw(0, 6)) {
    case 0: {
      Coordinates anchor;
      anchor[axis] = first;
      result.Set(axis, Draw(1, shape[axis] - first));
      const auto around = DrawFrom({Surroundings::kIsolated, Surroundings::kParent});
      return select(Crop(view, {anchor, result}, around), [&](auto& at) { at[axis] += first; });
    }
    case 1:
      return select(Flip(view, axis), [&](auto& at) { at[axis] = shape[axis] - 1 - at[axis]; });
    case 2:
      result = shape.Without(axis);
      return select(Slice(view, axis, first), [&](auto& at) {
        for (int later = kMaxRank - 1; later > axis; --later) at[later] = at[later - 1];
        at[axis] = first;
      });
    case 3: {
      int axes[] = {0, 1, 2, 3, 4, 5};
      std::swap(axes[0], axes[axis]);
      result.Set(0, shape[axis]);
      result.Set(axis, shape[0]);
      return select(Permute(view, {axes[0], axes[1], axes[2], axes[3], axes[4], axes[5]}),
                    [&](auto& at) { std::swap(at[0], at[axis]); });
    }
    case 4: {
      Window window = Window::Of(shape);
      window[axis] = {first, shape[axis], Draw(1, 3)};
      result.Set(axis, window[axis].count());
      return select(Sample(view, window), [&](auto& at) { at = window.PositionOf(at); });
    }
    case 5:
      if (shape[axis] == 1) result.Set(axis, 2);
      return select(Broadcast(view, result), [&](auto& at) { at[axis] %= shape[axis]; });
    default: {
      result = shape.Collapsed(2, axis);
      const auto merged = Reshape(view, result);
      if (!merged.ok()) return Expect(!view.geometry().IsDense(sizeof(int)), merged.status());
      return select(merged, [&](auto& at) { at = shape.CoordinatesOf(result.IndexOf(at)); });
    }
  }
}

TEST(Views, ComposeAndStayInsideTheirMemory) {
  EXPECT_TRUE(ForAll([] {
    Drawn<int> drawn(DrawShape(1, 4), DrawLayout());
    StridedView<int> view = drawn.view;
    Model model{view.shape(), {}};
    for (const Coordinates at : Window::Of(view.shape())) model.values.push_back(view[at]);
    for (int64_t steps = Draw(1, 6); steps > 0; --steps) {
      WEFT_RETURN_IF_ERROR(TakeSubview(view, model));
      const int64_t first = view.data() - drawn.memory.data();
      WEFT_RETURN_IF_ERROR(StridedView<int>::Wrap(drawn.memory, view.geometry(), first).status());
      const View<int> expected(model.values.data(), model.shape, view.layout());
      WEFT_RETURN_IF_ERROR(Compare(view, expected).status());
    }
    return absl::OkStatus();
  }));
}

TEST(Views, ASingleElementFlipsWhateverItsStride) {
  int value = 7;
  EXPECT_EQ(Flip(StridedView<int>(&value, Geometry{{1}, {INT64_MIN}}), 0).value()(0), 7);
}

TEST(Views, WithNoElementsAreCopiedAndReshapedOrRefused) {
  ASSERT_OK_AND_ASSIGN(auto source, Tensor<float>::Create({0, 3, 4, 5}));
  ASSERT_OK_AND_ASSIGN(auto destination, Tensor<float>::Create(source.shape()));
  EXPECT_OK(Copy(source, destination));
  EXPECT_OK(Reshape(source, {7, 0}));
  EXPECT_ERROR(Reshape(source, {int64_t{1} << 62, 0}), "overflows");
}

TEST(Windows, EveryWayOfSplittingCoversEachPointOnce) {
  const ScopedExecutor threads(MakeThreadPool(3));
  EXPECT_TRUE(ForAll([] {
    const Shape shape = DrawShape(1, 5);
    Window window;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const int64_t start = Draw(0, shape[axis] / 2);
      window[axis] = {start, std::max(start, shape[axis] - Draw(0, 9) / 8), Draw(1, 3)};
    }
    std::vector<int> expected(shape.element_count());
    for (const Coordinates at : window) expected[shape.IndexOf(at)] = 4;

    std::vector<int> visits(expected.size());
    const auto visit = [&](const Window& piece) {
      ForEach(piece, [&](const Coordinates& at) { ++visits.at(shape.IndexOf(at)); });
    };
    const int axis = DrawAxis(shape);
    for (int64_t pieces = Draw(1, 7), piece = 0; piece < pieces; ++piece) {
      visit(window.Split(axis, piece, pieces));
    }
    for (const Window slice : window.Slices(axis)) visit(slice);
    ParallelFor(window, visit);
    const View<int> image(visits.data(), shape, DrawLayout());
    const auto [interior, edges] =
        SplitAtEdges(window, image, {Draw(0, 3), Draw(0, 3), Draw(0, 3), Draw(0, 3)});
    visit(interior);
    std::ranges::for_each(edges, visit);
    return Expect(visits == expected, window, " in ", shape);
  }));
}

// Walks outward one pixel at a time, turning round or starting again at each end.
int64_t WalkedIndex(BorderMode mode, int64_t index, int64_t extent) {
  int64_t at = index < 0 ? 0 : std::min(index, extent - 1);
  int64_t direction = index < 0 ? -1 : 1;
  for (int64_t steps = (index - at) * direction; steps > 0; --steps) {
    if (at + direction >= 0 && at + direction < extent) {
      at += direction;
    } else if (mode == BorderMode::kWrap) {
      at = extent - 1 - at;
    } else if (mode != BorderMode::kReplicate) {
      direction = -direction;
      if (mode == BorderMode::kReflect101 && extent > 1) at += direction;
    }
  }
  return at;
}

TEST(Borders, PaddingHoldsWhatAWalkOutwardFinds) {
  EXPECT_TRUE(ForAll([]() -> absl::Status {
    using enum BorderMode;
    const Border border{DrawFrom({kReplicate, kReflect, kReflect101, kWrap})};
    const FeatureShape size{Draw(1, 40), Draw(1, 4), Draw(1, 4)};
    const Layout layout = DrawLayout();
    const Padding frame{Draw(0, 9), Draw(0, 45), Draw(0, 9), Draw(0, 45)};
    WEFT_ASSIGN_OR_RETURN(auto info, TensorInfo::Create(size.In(layout), DataType::kU8, layout));
    WEFT_RETURN_IF_ERROR(info.ExtendPadding(frame).status());
    WEFT_ASSIGN_OR_RETURN(auto image, Tensor<uint8_t>::FromInfo(info));
    for (uint8_t next = 0; uint8_t& value : ElementsOf(image)) value = ++next;
    WEFT_RETURN_IF_ERROR(FillPadding(image, border));
    const int64_t channel = Draw(0, size.channels - 1);
    for (const Coordinates pixel : Window({-frame.left, size.width + frame.right},
                                          {-frame.top, size.height + frame.bottom})) {
      const Coordinates at = FeatureCoordinates(layout, 0, channel, pixel[1], pixel[0]);
      const uint8_t expected = image[FeatureCoordinates(
          layout, 0, channel, WalkedIndex(border.mode, pixel[1], size.height),
          WalkedIndex(border.mode, pixel[0], size.width))];
      if (*image.view().Pointer(at) != expected || ElementAt(image, at, border) != expected) {
        return Expect(false, border, " at ", at, " of ", info);
      }
    }
    return absl::OkStatus();
  }));
}

template <class T>
absl::Status AlgorithmsAgreeWithPlainLoops() {
  const FeatureShape size{DrawFrom<int64_t>({1, 7, 15, 16, 31, 32, 33, 70}),
                          DrawFrom<int64_t>({1, 2, 5, 17}),
                          DrawFrom<int64_t>({1, 1, 2, 3, 3, 4, 19})};
  const Layout layouts[] = {DrawLayout(), DrawLayout()};
  const Drawn<T> source(size.In(layouts[0]), layouts[0]);
  const Drawn<T> destination(size.In(layouts[1]), layouts[1]);
  const FenceSide side = DrawFrom({FenceSide::kEnd, FenceSide::kStart});
  const ScopedIsa isa(SupportedIsas()[Draw(0, std::ssize(SupportedIsas()) - 1)]);
  const Fenced fenced_source(source.view, side);
  const Fenced fenced_destination(destination.view, side);
  const StridedView<T> from = *fenced_source.view().As<T>();
  const StridedView<T> to = *fenced_destination.view().As<T>();

  WEFT_RETURN_IF_ERROR(Copy(from, to));
  WEFT_RETURN_IF_ERROR(Compare(to, source.view).status());
  WEFT_RETURN_IF_ERROR(Expect(Equal(from, to), "a copy is not equal"));
  WEFT_RETURN_IF_ERROR(
      Transform(to, [](T a, T b) { return static_cast<T>(a + b / 2 - b); }, to, from));
  double sum = 0;
  for (const T value : ElementsOf(source.view)) sum += static_cast<T>(value + value / 2 - value);
  WEFT_RETURN_IF_ERROR(
      Expect(static_cast<double>(Reduce(to, Sum{})) == sum, "the sum is not ", sum));
  WEFT_RETURN_IF_ERROR(Fill(to, 9));
  return Expect(std::ranges::count(ElementsOf(to), 9) == to.shape().element_count(), "unfilled");
}

TEST(Algorithms, AgreeWithPlainLoopsBetweenGuardPages) {
  EXPECT_TRUE(ForAll(AlgorithmsAgreeWithPlainLoops<uint8_t>));
  EXPECT_TRUE(ForAll(AlgorithmsAgreeWithPlainLoops<float>));
}

// Each size of pixel has shuffles of its own, and some store more than they keep.
template <class T>
void ExpectPixelsToBeRearranged(const FeatureShape& size, FenceSide side) {
  auto values = *Tensor<T>::Create({size.channels, size.width, size.height}, kNhwc);
  std::iota(values.data(), values.data() + values.shape().element_count(), T{1});
  auto planes = *Tensor<T>::Create(size.In(kNchw));
  const auto expect_copied = [&](const StridedView<T>& source, const StridedView<T>& destination) {
    const Fenced from(source, side);
    const Fenced to(destination, side);
    ASSERT_OK(Copy(from.view(), to.view()));
    EXPECT_OK(Compare(*to.view().As<T>(), source)) << source.geometry() << " on " << ActiveIsa();
  };
  expect_copied(values, planes);
  const auto first_column = *CropRect(values, {0, 0, 1, size.height});
  for (const StridedView<T>& source :
       {StridedView<T>(planes), *Flip(values, 1), *Permute(values, {0, 2, 1}),
        *Broadcast(first_column, values.shape())}) {
    auto pixels = *Tensor<T>::Create(source.geometry().feature_shape().In(kNhwc), kNhwc);
    expect_copied(source, pixels);
  }
}

TEST(Copy, RearrangesPixelsOfEverySizeBetweenGuardPages) {
  for (const Isa isa : SupportedIsas()) {
    const ScopedIsa scope(isa);
    for (int64_t channels = 1; channels <= 17; ++channels) {
      for (const FenceSide side : {FenceSide::kStart, FenceSide::kEnd}) {
        for (const auto [width, height] : {std::pair{2, 9}, {16, 2}, {135, 19}}) {
          ExpectPixelsToBeRearranged<uint8_t>({width, height, channels}, side);
          ExpectPixelsToBeRearranged<uint16_t>({width, height, channels}, side);
        }
      }
    }
  }
}

TEST(GuardPages, FaultOnAReadOfOneByteTooMany) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  uint8_t bytes[9] = {};
  const auto read = [&](FenceSide side, int64_t offset) {
    const Fenced fenced(View<uint8_t>(bytes, {9}), side);
    return *static_cast<volatile std::byte*>(fenced.view().bytes() + offset);
  };
  EXPECT_DEATH(read(FenceSide::kEnd, 9), "");
  EXPECT_DEATH(read(FenceSide::kStart, -1), "");
}

}  // namespace
}  // namespace weft
