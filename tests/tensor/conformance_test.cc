#include <cstdint>

#include "tests/accessor_conformance.h"

namespace weft {
namespace {

struct Dense {
  View<float> Make(const Shape& shape, Layout layout) {
    TensorInfo info = TensorInfo::Create(shape, DataType::kF32, layout).value();
    EXPECT_OK(info.ExtendPadding(padding));
    tensor = Tensor<float>::FromInfo(info).value();
    return tensor;
  }

  Padding padding;
  Tensor<float> tensor;
};

struct Padded : Dense {
  Padded() { padding = {1, 2, 3, 4}; }
};

struct Flipped : Padded {
  StridedView<float> Make(const Shape& shape, Layout layout) {
    return *Flip(*Flip(Padded::Make(shape, layout), 0), 2);
  }
};

struct Reader : Dense {
  auto Make(const Shape& shape, Layout layout) {
    const View<float> view = Dense::Make(shape, layout);
    for (int64_t index = 0; index < shape.element_count(); ++index) {
      view.data()[index] = static_cast<float>(index % 89);
    }
    return FeatureReader(view.data(), FeatureShape::Of(shape, layout), layout);
  }
};

struct Erased : Flipped {
  AnyAccessor<float> Make(const Shape& shape, Layout layout) {
    return Flipped::Make(shape, layout);
  }
};

// An accessor with no memory behind it, which is also its own factory.
struct Computed {
  using value_type = uint8_t;

  static Computed Make(const Shape& shape, Layout) { return {shape}; }

  Shape shape() const { return extents; }
  uint8_t operator[](const Coordinates& at) const { return (at[0] + 13 * at[1] + 29 * at[2]) % 97; }

  Shape extents;
};

}  // namespace

using Factories = ::testing::Types<Dense, Padded, Flipped, Reader, Erased, Computed>;
INSTANTIATE_TYPED_TEST_SUITE_P(Host, AccessorConformance, Factories);

}  // namespace weft
