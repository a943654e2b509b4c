// Pooling and softmax as plain loops over any accessors. The output is written last, so it may
// overlap the input.
module;

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>

#include "tensor/status_macros.h"

export module weft.reference.pooling;

export import weft.reference.spec.pooling;
export import weft.tensor.concepts;
import weft.reference.feature_loops;
import weft.tensor.convert;

export namespace weft::reference {

// Reduces each window of each channel, as Pooling describes. An average is summed in double.
template <ReadableAccessor In, WritableAccessor Out>
  requires FeatureValue<ValueOf<In>> && std::same_as<ValueOf<In>, ValueOf<Out>>
absl::Status Pool(const Pooling& pooling, const In& input, Out&& output) {
  using T = ValueOf<In>;
  WEFT_ASSIGN_OR_RETURN(const Geometry in, CheckedInput("input", input));
  WEFT_ASSIGN_OR_RETURN(const Geometry out, CheckedOutput(output));
  WEFT_ASSIGN_OR_RETURN(const PoolingPlan plan,
                        PlanPooling(pooling, {kDataTypeOf<T>, in}, {kDataTypeOf<T>, out}));
  WEFT_ASSIGN_OR_RETURN(Tensor<T> result, Tensor<T>::Create(plan.output.In(kNhwc), kNhwc));
  ForEachFeature(plan.output, [&](int64_t n, int64_t c, int64_t row, int64_t column) {
    double sum = 0;
    double count = 0;
    double largest = -std::numeric_limits<double>::infinity();
    for (int64_t ky = 0; ky < plan.window.y; ++ky) {
      for (int64_t kx = 0; kx < plan.window.x; ++kx) {
        const int64_t y = row * pooling.stride.y - plan.pads.top + ky;
        const int64_t x = column * pooling.stride.x - plan.pads.left + kx;
        if (!IsPixel(plan, y, x)) continue;
        const double value = static_cast<T>(input[FeatureCoordinates(in.layout, n, c, y, x)]);
        sum += value;
        count += 1;
        largest = std::max(largest, value);
      }
    }
    result(c, column, row, n) =
        ConvertElement<T>(pooling.kind == PoolingKind::kMax ? largest : sum / count);
  });
  StoreFeatures(result, output);
  return absl::OkStatus();
}

// Turns the channels x of each pixel into exp(scale * x) over their sum, worked out in double.
template <ReadableAccessor In, WritableAccessor Out>
  requires FeatureValue<ValueOf<In>> && std::same_as<ValueOf<Out>, float>
absl::Status Softmax(const In& input, Out&& output, float scale = 1) {
  using T = ValueOf<In>;
  WEFT_ASSIGN_OR_RETURN(const Geometry in, CheckedInput("input", input));
  WEFT_ASSIGN_OR_RETURN(const Geometry out, CheckedOutput(output));
  WEFT_ASSIGN_OR_RETURN(const FeatureShape size,
                        PlanSoftmax({kDataTypeOf<T>, in}, {DataType::kF32, out}, scale));
  WEFT_ASSIGN_OR_RETURN(Tensor<float> result, Tensor<float>::Create(size.In(kNhwc), kNhwc));
  const FeatureShape pixels{size.width, size.height, std::min<int64_t>(size.channels, 1),
                            size.batches};
  ForEachFeature(pixels, [&](int64_t n, int64_t, int64_t y, int64_t x) {
    const auto logit = [&](int64_t c) {
      return double{scale} * static_cast<T>(input[FeatureCoordinates(in.layout, n, c, y, x)]);
    };
    double largest = logit(0);
    for (int64_t c = 1; c < size.channels; ++c) largest = std::max(largest, logit(c));
    double sum = 0;
    for (int64_t c = 0; c < size.channels; ++c) sum += std::exp(logit(c) - largest);
    for (int64_t c = 0; c < size.channels; ++c) {
      result(c, x, y, n) = static_cast<float>(std::exp(logit(c) - largest) / sum);
    }
  });
  StoreFeatures(result, output);
  return absl::OkStatus();
}

}  // namespace weft::reference
