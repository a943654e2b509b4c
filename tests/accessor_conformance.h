#ifndef WEFT_TESTS_ACCESSOR_CONFORMANCE_H_
#define WEFT_TESTS_ACCESSOR_CONFORMANCE_H_

// A GoogleTest suite that runs weft's algorithms and reference kernels on an accessor of yours.
// Depend on //tests:accessor_conformance and include this after every other header, as it imports
// modules. Then describe how to make one:
//
//   struct MyFactory {
//     MyImage Make(const weft::Shape& shape, weft::Layout layout);
//   };
//
//   namespace weft {
//   INSTANTIATE_TYPED_TEST_SUITE_P(Mine, AccessorConformance, MyFactory);
//   }
//
// Each test makes one factory and calls Make once, with three axes. An accessor that states no
// layout is asked for NCHW only. Its values are numbers: a writable one may start with any, and a
// read-only one must hold whole numbers from 0 to 100 that are not all equal.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

#include "tests/status_matchers.h"

import weft.border;
import weft.iterate;
import weft.reference.compare;
import weft.reference.convolution;
import weft.tensor;

namespace weft {

template <class Factory>
class AccessorConformance : public ::testing::Test {
 protected:
  using Accessor = decltype(std::declval<Factory&>().Make(Shape(), Layout()));
  using Value = ValueOf<Accessor>;
  static_assert(ReadableAccessor<Accessor>);

  static constexpr Layout kLayout =
      requires(const Accessor& a) { a.layout(); } ? Layout::kNhwc : Layout::kNchw;
  static constexpr Shape kShape = FeatureShape{.width = 37, .height = 5, .channels = 3}.In(kLayout);

  void SetUp() override {
    ASSERT_EQ(Shape(accessor.shape()), kShape);
    ASSERT_EQ(LayoutOf(accessor), kLayout);
    for (const Coordinates at : Window::Of(kShape)) {
      if constexpr (WritableAccessor<Accessor&>) {
        accessor[at] = expected[at] = static_cast<Value>(kShape.IndexOf(at) * 7 % 101);
      } else {
        expected[at] = accessor[at];
      }
    }
    ASSERT_LT(std::ranges::min(values), std::ranges::max(values));
  }

  template <class T>
  static Tensor<T> NewTensor(Layout layout = kLayout) {
    return Tensor<T>::Create(Relaid(kShape, kLayout, layout), layout).value();
  }

  Factory factory;
  Accessor accessor = factory.Make(kShape, kLayout);
  std::vector<Value> values = std::vector<Value>(kShape.element_count());
  View<Value> expected{values.data(), kShape, kLayout};
};

TYPED_TEST_SUITE_P(AccessorConformance);

TYPED_TEST_P(AccessorConformance, KeepsThePromisesOfItsConcepts) {
  using A = typename TestFixture::Accessor;
  const auto& subject = this->accessor;
  EXPECT_OK(Compare(subject, this->expected));
  EXPECT_OK(Compare(AnyAccessor(subject), this->expected));
  EXPECT_EQ(FeatureReader(subject).at(2, 1, 30), FeatureReader(this->expected).at(2, 1, 30));
  if constexpr (StridedAccessor<A>) {
    using Value = typename TestFixture::Value;
    EXPECT_OK(Compare(StridedView<const Value>(subject), this->expected));
    if constexpr (RowContiguousAccessor<A>) EXPECT_EQ(subject.strides()[0], int64_t{sizeof(Value)});
  }
}

TYPED_TEST_P(AccessorConformance, IsAnInputOfTheAlgorithms) {
  using Value = typename TestFixture::Value;
  const auto& subject = this->accessor;
  for (const Layout layout : {this->kLayout, Layout::kNchw}) {
    auto copy = this->template NewTensor<Value>(layout);
    ASSERT_OK(Copy(subject, copy));
    EXPECT_OK(Compare(copy, this->expected));
    EXPECT_TRUE(Equal(subject, copy));
    copy(2, 4, 2) = static_cast<Value>(101);
    EXPECT_FALSE(Equal(subject, copy));
  }
  auto result = this->template NewTensor<float>();
  ASSERT_OK(Transform(result, [](float a, float b) { return 2 * a - b; }, subject, this->expected));
  EXPECT_OK(Compare(result, this->expected));
  EXPECT_EQ(Reduce(subject, Sum{}), std::accumulate(this->values.begin(), this->values.end(), 0.0));
  EXPECT_EQ(Reduce(subject, Maximum{}), std::ranges::max(this->values));
}

TYPED_TEST_P(AccessorConformance, IsAnOutputIfItIsWritable) {
  using Value = typename TestFixture::Value;
  auto& subject = this->accessor;
  if constexpr (WritableAccessor<decltype(subject)>) {
    const auto invert = [](Value value) { return static_cast<Value>(100 - value); };
    ASSERT_OK(Transform(subject, invert, subject));
    std::ranges::transform(this->values, this->values.begin(), invert);
    EXPECT_OK(Compare(subject, this->expected));

    ASSERT_OK(Fill(subject, static_cast<Value>(101)));
    EXPECT_EQ(Reduce(subject, Minimum{}), 101);
    ASSERT_OK(Copy(this->expected, subject));
    EXPECT_OK(Compare(subject, this->expected));
  } else {
    EXPECT_FALSE(WritableAccessor<decltype(AnyAccessor(subject))>);
  }
}

TYPED_TEST_P(AccessorConformance, TakesEveryBorder) {
  for (const Border& border : {Border::Constant(7), Border::Replicate(), Border::Reflect(),
                               Border::Reflect101(), Border::Wrap()}) {
    EXPECT_OK(Compare(Bordered(this->accessor, border, Padding::All(11)),
                      Bordered(this->expected, border, Padding::All(11))))
        << border;
  }
}

TYPED_TEST_P(AccessorConformance, GoesThroughTheReferenceConvolution) {
  using Value = typename TestFixture::Value;
  std::vector<float> weights(3 * 3 * 3);
  std::iota(weights.begin(), weights.end(), -13.0f);
  const Depthwise layer{.weights = {View<float>(weights.data(), {3, 3, 3}, kNhwc)},
                        .sliding = {.pads = Pads::Same()}};
  auto input = this->template NewTensor<float>();
  auto wanted = this->template NewTensor<float>();
  auto result = this->template NewTensor<float>();
  ASSERT_OK(Copy(this->expected, input));
  ASSERT_OK(reference::Convolve(layer, input, wanted));
  if constexpr (std::is_same_v<Value, float>) {
    ASSERT_OK(reference::Convolve(layer, this->accessor, result));
  } else {
    ASSERT_OK(Copy(this->accessor, result));
    ASSERT_OK(reference::Convolve(layer, result, result));
  }
  EXPECT_OK(Compare(result, wanted));
}

REGISTER_TYPED_TEST_SUITE_P(AccessorConformance, KeepsThePromisesOfItsConcepts,
                            IsAnInputOfTheAlgorithms, IsAnOutputIfItIsWritable, TakesEveryBorder,
                            GoesThroughTheReferenceConvolution);

}  // namespace weft

#endif  // WEFT_TESTS_ACCESSOR_CONFORMANCE_H_
