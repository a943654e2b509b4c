// What the oracles for feature maps have in common.
module;

#include <concepts>
#include <cstdint>
#include <string_view>

#include "tensor/status_macros.h"

export module weft.reference.feature_loops;

export import weft.reference.spec.sliding;
export import weft.tensor.host_tensor;

export namespace weft::reference {

// The element types of a feature map.
template <class T>
concept FeatureValue =
    std::same_as<T, float> || std::same_as<T, int8_t> || std::same_as<T, uint8_t>;

// Calls `visit(batch, channel, row, column)` for every element.
void ForEachFeature(const FeatureShape& size, auto visit) {
  if (size.In(kNhwc).empty()) return;
  for (int64_t batch = 0; batch < size.batches; ++batch) {
    for (int64_t row = 0; row < size.height; ++row) {
      for (int64_t column = 0; column < size.width; ++column) {
        for (int64_t channel = 0; channel < size.channels; ++channel) {
          visit(batch, channel, row, column);
        }
      }
    }
  }
}

// Whether a position is in the input or its margin, and so is not padding.
constexpr bool IsPixel(const SlidingPlan& plan, int64_t row, int64_t column) {
  return row >= -plan.margin.top && row < plan.input.height + plan.margin.bottom &&
         column >= -plan.margin.left && column < plan.input.width + plan.margin.right;
}

// The shape, layout and margin of a sound accessor. One with no memory has no strides.
template <ReadableAccessor A>
absl::StatusOr<Geometry> CheckedInput(std::string_view name, const A& accessor) {
  if constexpr (StridedAccessor<const A>) {
    WEFT_RETURN_IF_ERROR(AnyView(accessor).ValidateInput(name));
  }
  const Shape shape = accessor.shape();
  WEFT_RETURN_IF_ERROR(shape.Validate(name));
  return Geometry{shape, {}, LayoutOf(accessor), MarginOf(accessor)};
}

// The same for an accessor that is to be written, whose elements must not overlap one another.
template <WritableAccessor A>
absl::StatusOr<Geometry> CheckedOutput(A& accessor) {
  if constexpr (StridedAccessor<A>) {
    WEFT_RETURN_IF_ERROR(AnyView(accessor).ValidateOutput("output"));
  }
  return CheckedInput("output", accessor);
}

// Copies an NHWC tensor to an accessor of the same size, in whichever layout that has.
template <class T, WritableAccessor Out>
void StoreFeatures(const Tensor<T>& result, Out& output) {
  ForEachFeature(FeatureShape::Of(result.shape(), kNhwc),
                 [&](int64_t n, int64_t c, int64_t y, int64_t x) {
                   output[FeatureCoordinates(LayoutOf(output), n, c, y, x)] = result(c, x, y, n);
                 });
}

}  // namespace weft::reference
