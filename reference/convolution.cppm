// Convolution as plain loops over any accessors: what the tuned operators are tested against.
module;

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tensor/status_macros.h"

export module weft.reference.convolution;

export import weft.reference.spec.convolution;
export import weft.tensor.concepts;
import weft.reference.feature_loops;

namespace weft::reference {

// Floats are summed in double and rounded once.
template <class T>
using Sum = std::conditional_t<std::same_as<T, float>, double, int32_t>;

// The bias and the taps of one output element. `read(channel, row, column)` is called for the taps
// that are not padding.
template <class T>
Sum<T> Accumulate(const ConvolutionStage& stage, const Sliding& sliding, const SlidingPlan& plan,
                  int64_t channel, int64_t row, int64_t column, auto read) {
  constexpr bool kFloat = std::same_as<T, float>;
  const int64_t first = stage.depthwise ? channel / stage.multiplier() : 0;
  Sum<T> sum = 0;
  for (int64_t ky = 0; ky < stage.kernel.y; ++ky) {
    for (int64_t kx = 0; kx < stage.kernel.x; ++kx) {
      const int64_t y = row * sliding.stride.y - plan.pads.top + ky * sliding.dilation.y;
      const int64_t x = column * sliding.stride.x - plan.pads.left + kx * sliding.dilation.x;
      if (!IsPixel(plan, y, x)) continue;
      for (int64_t input = 0; input < stage.depth(); ++input) {
        const Sum<T> value = read(first + input, y, x);
        const int64_t index = stage.WeightIndex(ky, kx, input, channel);
        if constexpr (kFloat) {
          sum += value * stage.weights[index];
        } else {
          sum += (value - stage.integer.input_zero) * stage.integer.weights[index];
        }
      }
    }
  }
  if constexpr (kFloat) {
    return sum + stage.bias[channel];
  } else {
    return sum + stage.integer.bias[channel];
  }
}

template <class T>
T Finish(const ConvolutionStage& stage, int64_t channel, Sum<T> sum, const T* residual) {
  if constexpr (std::same_as<T, float>) {
    return stage.activation(static_cast<float>(residual != nullptr ? sum + *residual : sum));
  } else {
    const IntegerStage& integer = stage.integer;
    if (residual != nullptr) {
      sum += Rescaler::Of(integer.residual_scales[channel])(*residual - integer.residual_zero);
    }
    const int32_t value = std::clamp(
        Rescaler::Of(integer.scales[channel])(sum) + integer.output_zero, integer.min, integer.max);
    return static_cast<T>(integer.table.empty() ? value : integer.table[value & 255]);
  }
}

// Reads the element at (batch, channel, row, column).
template <class T>
using Source = absl::FunctionRef<T(int64_t, int64_t, int64_t, int64_t)>;

// Runs the stages one after another. Those before the sliding one also cover the input's margin.
template <class T>
absl::StatusOr<Tensor<T>> RunStages(const ConvolutionSpec& spec, const SlidingPlan& plan,
                                    Source<T> input, const Source<T>* residual) {
  SlidingPlan whole = plan;
  whole.input.width += plan.margin.left + plan.margin.right;
  whole.input.height += plan.margin.top + plan.margin.bottom;
  whole.pads.left -= plan.margin.left;
  whole.pads.top -= plan.margin.top;
  whole.margin = {};
  WEFT_ASSIGN_OR_RETURN(Tensor<T> map, Tensor<T>::Create(whole.input.In(kNhwc), kNhwc));
  ForEachFeature(whole.input, [&](int64_t n, int64_t c, int64_t y, int64_t x) {
    map(c, x, y, n) = input(n, c, y - plan.margin.top, x - plan.margin.left);
  });

  for (const ConvolutionStage& stage : spec.stages) {
    const FeatureShape size = FeatureShape::Of(map.shape(), kNhwc);
    SlidingPlan course = stage.slides ? whole : SlidingPlan{size, size, {}, {}};
    course.output.channels = stage.output_channels;
    const Sliding sliding = stage.slides ? spec.signature.sliding : Sliding{};
    const bool adds = residual != nullptr && &stage == &spec.stages.back();
    WEFT_ASSIGN_OR_RETURN(Tensor<T> next, Tensor<T>::Create(course.output.In(kNhwc), kNhwc));
    ForEachFeature(course.output, [&](int64_t n, int64_t c, int64_t y, int64_t x) {
      const auto read = [&](int64_t channel, int64_t row, int64_t column) {
        return map(channel, column, row, n);
      };
      const T addend = adds ? (*residual)(n, c, y, x) : T{};
      next(c, x, y, n) = Finish<T>(stage, c, Accumulate<T>(stage, sliding, course, c, y, x, read),
                                   adds ? &addend : nullptr);
    });
    map = std::move(next);
  }
  return map;
}

template <class In, class Addend, class Out>
absl::Status ConvolveSpec(const absl::StatusOr<ConvolutionSpec>& spec, const In& input,
                          const Addend* addend, Out& output) {
  using T = ValueOf<In>;
  WEFT_RETURN_IF_ERROR(spec.status());
  WEFT_ASSIGN_OR_RETURN(const Geometry in, CheckedInput("input", input));
  WEFT_ASSIGN_OR_RETURN(const Geometry out, CheckedOutput(output));
  Geometry added;
  if (addend != nullptr) {
    WEFT_ASSIGN_OR_RETURN(added, CheckedInput("residual", *addend));
  }
  const Operand operand{kDataTypeOf<T>, added};
  WEFT_ASSIGN_OR_RETURN(const SlidingPlan plan,
                        spec->signature.Plan({kDataTypeOf<T>, in}, addend ? &operand : nullptr,
                                             {kDataTypeOf<T>, out}));
  const auto read_input = [&](int64_t n, int64_t c, int64_t y, int64_t x) -> T {
    return input[FeatureCoordinates(in.layout, n, c, y, x)];
  };
  const auto read_residual = [&](int64_t n, int64_t c, int64_t y, int64_t x) -> T {
    if (addend == nullptr) return read_input(n, c, y, x);
    return (*addend)[FeatureCoordinates(in.layout, n, c, y, x)];
  };
  const Source<T> residual = read_residual;
  const bool adds = spec->signature.residual != Residual::kNone;
  WEFT_ASSIGN_OR_RETURN(const Tensor<T> result,
                        RunStages<T>(*spec, plan, read_input, adds ? &residual : nullptr));
  StoreFeatures(result, output);
  return absl::OkStatus();
}

}  // namespace weft::reference

export namespace weft::reference {

// Applies a layer or a block to feature maps of float, int8_t or uint8_t. The output is written
// last, so it may overlap the input.
template <ConvolutionLayer L, ReadableAccessor In, WritableAccessor Out>
  requires FeatureValue<ValueOf<In>> && std::same_as<ValueOf<In>, ValueOf<Out>>
absl::Status Convolve(const L& layer, const In& input, Out&& output) {
  return ConvolveSpec(Describe(layer), input, static_cast<const In*>(nullptr), output);
}

// The same for a layer with Residual::kArgument.
template <ConvolutionLayer L, ReadableAccessor In, ReadableAccessor Addend, WritableAccessor Out>
  requires FeatureValue<ValueOf<In>> && std::same_as<ValueOf<In>, ValueOf<Out>> &&
           std::same_as<ValueOf<In>, ValueOf<Addend>>
absl::Status Convolve(const L& layer, const In& input, const Addend& residual, Out&& output) {
  return ConvolveSpec(Describe(layer), input, &residual, output);
}

}  // namespace weft::reference
