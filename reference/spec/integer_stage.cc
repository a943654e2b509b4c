module;

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/status_macros.h"

module weft.reference.spec.convolution;

namespace weft {
namespace {

// The values of an 8-bit type.
struct ByteValues {
  explicit ByteValues(DataType type) : min(IsSigned(type) ? -128 : 0), max(min + 255) {}

  int32_t Nearest(float real, UniformQuantization quantization) const {
    return min < 0 ? Quantize<int8_t>(real, quantization) : Quantize<uint8_t>(real, quantization);
  }

  int32_t Farthest(int32_t zero_point) const {
    return std::max(zero_point - min, max - zero_point);
  }

  absl::Status Validate(std::string_view layer, std::string_view field,
                        UniformQuantization quantization) const {
    const auto [scale, zero_point] = quantization;
    if (std::isfinite(scale) && scale > 0 && zero_point >= min && zero_point <= max) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(absl::StrCat(
        layer, field, " has ", quantization,
        "; expected a positive, finite scale and a zero point from ", min, " to ", max));
  }

  int32_t min;
  int32_t max;
};

// Sets the output's zero point, bounds and table, and returns the scale to which sums are taken.
absl::StatusOr<float> SetActivation(const LayerFields& layer, IntegerStage& stage) {
  const ByteValues values(layer.quantized->type);
  const UniformQuantization output = layer.quantized->output;
  UniformQuantization target = output;
  if (layer.activation.hard_swish) {
    const float step = (std::max(Dequantize(values.max, output), 3.0f) + 3) / 254;
    target = layer.quantized->before_hard_swish.value_or(
        UniformQuantization{step, values.min + static_cast<int32_t>(std::ceil(3 / step))});
    WEFT_RETURN_IF_ERROR(values.Validate(layer.name, ".quantized.before_hard_swish", target));
    stage.table.resize(256);
    for (int32_t value = values.min; value <= values.max; ++value) {
      stage.table[value & 255] =
          values.Nearest(layer.activation(Dequantize(value, target)), output);
    }
  }
  stage.output_zero = target.zero_point;
  stage.min = values.Nearest(layer.activation.min, target);
  stage.max = values.Nearest(layer.activation.max, target);
  return target.scale;
}

absl::Status ValidateQuantization(const LayerFields& layer, const UniformQuantization* residual,
                                  int64_t channels) {
  const Quantized& quantized = *layer.quantized;
  if (SizeOf(quantized.type) != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(layer.name, ".quantized.type is ", quantized.type, "; expected s8 or u8"));
  }
  const ByteValues values(quantized.type);
  WEFT_RETURN_IF_ERROR(values.Validate(layer.name, ".quantized.input", quantized.input));
  WEFT_RETURN_IF_ERROR(values.Validate(layer.name, ".quantized.output", quantized.output));
  if (residual != nullptr) {
    WEFT_RETURN_IF_ERROR(values.Validate(layer.name, ".quantized.residual", *residual));
  }
  const Quantization& weights = layer.weights.quantization;
  const std::string name = absl::StrCat(layer.name, ".weights.quantization");
  if (weights.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(name, " is empty; 8-bit weights need a scale"));
  }
  WEFT_RETURN_IF_ERROR(weights.Validate(name, channels));
  const ByteValues weight_values(layer.weights.values.type());
  for (int64_t channel = 0; channel < channels; ++channel) {
    WEFT_RETURN_IF_ERROR(weight_values.Validate(name, "", weights.channel(channel)));
  }
  return absl::OkStatus();
}

absl::Status AppendScale(const LayerFields& layer, std::string_view formula, double scale,
                         std::vector<float>& scales) {
  if (scale >= kMaxRescale) {
    return absl::InvalidArgumentError(absl::StrCat(layer.name, " has ", formula, " = ", scale,
                                                   "; expected less than ", kMaxRescale));
  }
  scales.push_back(static_cast<float>(scale));
  return absl::OkStatus();
}

}  // namespace

absl::Status CompleteIntegerStage(const LayerFields& layer, const UniformQuantization* residual,
                                  ConvolutionStage& stage) {
  const int64_t channels = stage.output_channels;
  IntegerStage& integer = stage.integer;
  WEFT_RETURN_IF_ERROR(ValidateQuantization(layer, residual, channels));
  WEFT_ASSIGN_OR_RETURN(const float output_scale, SetActivation(layer, integer));
  const ByteValues values(layer.quantized->type);
  integer.input_zero = layer.quantized->input.zero_point;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const UniformQuantization weight = layer.weights.quantization.channel(channel);
    int64_t bound = std::abs(int64_t{integer.bias[channel]});
    for (int64_t index = channel; index < std::ssize(integer.weights); index += channels) {
      integer.weights[index] = static_cast<int16_t>(integer.weights[index] - weight.zero_point);
      bound += std::abs(integer.weights[index]) * values.Farthest(integer.input_zero);
    }
    const double unit = double{layer.quantized->input.scale} * weight.scale;
    WEFT_RETURN_IF_ERROR(AppendScale(layer, "input scale * weight scale / output scale",
                                     unit / output_scale, integer.scales));
    if (residual != nullptr) {
      WEFT_RETURN_IF_ERROR(AppendScale(layer, "residual scale / (input scale * weight scale)",
                                       residual->scale / unit, integer.residual_scales));
      integer.residual_zero = residual->zero_point;
      bound += Rescaler::Of(integer.residual_scales.back())(values.Farthest(residual->zero_point));
    }
    if (bound > INT32_MAX) {
      return absl::InvalidArgumentError(
          absl::StrCat(layer.name, ".weights and bias can take the sum of channel ", channel,
                       " to ", bound, "; expected at most ", INT32_MAX));
    }
    integer.bounds.push_back(static_cast<int32_t>(bound));
  }
  return absl::OkStatus();
}

}  // namespace weft
