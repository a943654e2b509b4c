module;

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

module weft.reference.spec.convolution;

import weft.tensor.out_of_memory;

namespace weft {
namespace {

template <class Layer>
LayerFields FieldsOf(const char* name, const Layer& layer) {
  LayerFields fields{name, layer.weights, layer.bias, layer.activation,
                     layer.quantized ? &*layer.quantized : nullptr};
  if constexpr (requires { layer.sliding; }) fields.sliding = &layer.sliding;
  if constexpr (requires { layer.multiplier; }) fields.multiplier = &layer.multiplier;
  if constexpr (requires { layer.residual; }) fields.residual = layer.residual;
  return fields;
}

// The weights with their axes as {output, input, column, row}, which is a stage's order.
absl::StatusOr<Geometry> ArrangeWeights(const LayerFields& layer, const std::string& name) {
  const Geometry& given = layer.weights.values.geometry();
  const Shape& shape = given.shape;
  const bool tflite = layer.weights.order == WeightOrder::kTfLite;
  const bool depthwise = layer.multiplier != nullptr;
  const auto take = [&](int output, int input, int column, int row) {
    return Geometry{
        {shape[output], shape[input], shape[column], shape[row]},
        {given.strides[output], given.strides[input], given.strides[column], given.strides[row]}};
  };
  Geometry arranged = tflite ? take(3, 0, 1, 2) : take(3, 2, 0, 1);
  const char* expected = tflite ? "I x KW x KH x O" : "KW x KH x I x O";
  bool fits = shape.significant_rank() <= 4 && !shape.empty();
  if (depthwise) {
    if (tflite || shape.rank() < 4) arranged = tflite ? take(0, 3, 1, 2) : take(2, 3, 0, 1);
    expected = tflite ? "O x KW x KH" : "KW x KH x 1 x O";
    fits = fits && arranged.shape[1] == 1;
  } else if (layer.sliding == nullptr) {
    if (shape.rank() <= 2) arranged = take(1, 0, 2, 3);
    expected = tflite ? "I x 1 x 1 x O, or I x O" : "1 x 1 x I x O, or I x O";
    fits = fits && arranged.shape.element_count(2) == 1;
  }
  if (!fits || shape.element_count() > kMaxWeights) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " has shape ", shape, "; in ", tflite ? "TFLite" : "PyTorch",
                     "'s order expected ", expected, ", with 1 to ", kMaxWeights, " elements"));
  }
  return arranged;
}

// The elements of up to four axes, axis 0 fastest.
template <class Stored, class T>
void Gather(const AnyView& view, const Geometry& geometry, std::vector<T>& values) {
  const Shape& shape = geometry.shape;
  values.reserve(shape.element_count());
  for (int64_t line = 0; line < shape.element_count(1); ++line) {
    const int64_t start = ByteOffset(shape.CoordinatesOf(line * shape[0]), geometry.strides);
    for (int64_t index = 0; index < shape[0]; ++index) {
      values.push_back(
          *reinterpret_cast<const Stored*>(view.bytes() + start + index * geometry.strides[0]));
    }
  }
}

template <class T>
absl::Status ReadBias(const LayerFields& layer, int64_t channels, std::vector<T>& values) {
  if (layer.bias.type() == DataType::kUnknown && layer.bias.bytes() == nullptr) {
    values.assign(channels, 0);
    return absl::OkStatus();
  }
  const std::string name = absl::StrCat(layer.name, ".bias");
  WEFT_RETURN_IF_ERROR(layer.bias.ValidateInput(name));
  WEFT_RETURN_IF_ERROR(layer.bias.ExpectType(name, kDataTypeOf<T>));
  WEFT_RETURN_IF_ERROR(ExpectShape(name, layer.bias.shape(), {channels}));
  Gather<T>(layer.bias, layer.bias.geometry(), values);
  return absl::OkStatus();
}

absl::Status ValidateActivation(const LayerFields& layer) {
  const auto [min, max, hard_swish] = layer.activation;
  const bool bounded = min != Activation{}.min || max != Activation{}.max;
  if (min <= max && !(hard_swish && bounded)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(layer.name, ".activation clamps to [", min, ", ", max, "]; expected ",
                   hard_swish ? "no bounds with hard-swish" : "min <= max"));
}

absl::StatusOr<ConvolutionStage> DescribeStage(const LayerFields& layer,
                                               const UniformQuantization* residual) {
  const std::string name = absl::StrCat(layer.name, ".weights");
  const AnyView& values = layer.weights.values;
  WEFT_RETURN_IF_ERROR(values.ValidateInput(name));
  WEFT_RETURN_IF_ERROR(ValidateActivation(layer));
  WEFT_ASSIGN_OR_RETURN(const Geometry arranged, ArrangeWeights(layer, name));
  ConvolutionStage stage{.depthwise = layer.multiplier != nullptr,
                         .slides = layer.sliding != nullptr,
                         .kernel = {arranged.shape[2], arranged.shape[3]},
                         .input_channels = arranged.shape[1],
                         .output_channels = arranged.shape[0],
                         .activation = layer.activation};
  if (stage.slides) WEFT_RETURN_IF_ERROR(ValidateSliding(layer.name, stage.kernel, *layer.sliding));
  if (stage.depthwise) {
    if (*layer.multiplier < 1 || stage.output_channels % *layer.multiplier != 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          layer.name, ".multiplier is ", *layer.multiplier, "; expected a divisor of the weights' ",
          stage.output_channels, " channels"));
    }
    stage.input_channels = stage.output_channels / *layer.multiplier;
  }

  const DataType type = StorageType(values.type());
  const bool quantized = layer.quantized != nullptr;
  if (type == DataType::kF32 && !quantized) {
    Gather<float>(values, arranged, stage.weights);
    WEFT_RETURN_IF_ERROR(ReadBias(layer, stage.output_channels, stage.bias));
    return stage;
  }
  if (SizeOf(type) != 1 || !quantized) {
    return absl::InvalidArgumentError(absl::StrCat(
        name, " has type ", values.type(), "; expected ",
        quantized ? "s8 or u8, as `quantized` is set" : "f32, as `quantized` is unset"));
  }
  if (type == DataType::kS8) {
    Gather<int8_t>(values, arranged, stage.integer.weights);
  } else {
    Gather<uint8_t>(values, arranged, stage.integer.weights);
  }
  WEFT_RETURN_IF_ERROR(ReadBias(layer, stage.output_channels, stage.integer.bias));
  WEFT_RETURN_IF_ERROR(CompleteIntegerStage(layer, residual, stage));
  return stage;
}

DataType TypeOf(const LayerFields& layer) {
  return layer.quantized != nullptr ? StorageType(layer.quantized->type) : DataType::kF32;
}

// Refuses a layer that cannot take what the one before it gives.
absl::Status ValidateJoint(const LayerFields& first, int64_t given, const LayerFields& second,
                           int64_t taken) {
  const auto mismatch = [&](const auto& gives, const auto& takes, const char* unit) {
    return absl::InvalidArgumentError(absl::StrCat(second.name, " takes ", takes, unit, ", but ",
                                                   first.name, " gives ", gives, unit));
  };
  if (first.residual != Residual::kNone) {
    return absl::InvalidArgumentError(
        absl::StrCat(first.name, " has a residual; only a block's last layer may"));
  }
  if (given != taken) return mismatch(given, taken, " channels");
  if (TypeOf(first) != TypeOf(second)) return mismatch(TypeOf(first), TypeOf(second), "");
  if (first.quantized != nullptr && first.quantized->output != second.quantized->input) {
    return mismatch(first.quantized->output, second.quantized->input, "");
  }
  return absl::OkStatus();
}

absl::StatusOr<ConvolutionSpec> DescribeChain(std::initializer_list<LayerFields> layers) {
  const LayerFields& first = *layers.begin();
  ConvolutionSpec spec;
  ConvolutionSignature& signature = spec.signature;
  for (const LayerFields& layer : layers) {
    const UniformQuantization* residual = nullptr;
    if (layer.residual != Residual::kNone && layer.quantized && first.quantized) {
      residual =
          layer.residual == Residual::kInput ? &first.quantized->input : &layer.quantized->residual;
    }
    WEFT_ASSIGN_OR_RETURN(ConvolutionStage stage, UnlessOutOfMemory("the weights", [&] {
                            return DescribeStage(layer, residual);
                          }));
    if (&layer != &first) {
      WEFT_RETURN_IF_ERROR(
          ValidateJoint(*(&layer - 1), signature.output_channels, layer, stage.input_channels));
    }
    if (stage.slides) {
      signature.kernel = stage.kernel;
      signature.sliding = *layer.sliding;
    }
    signature.output_channels = stage.output_channels;
    signature.residual = layer.residual;
    spec.stages.push_back(std::move(stage));
  }
  signature.type = TypeOf(first);
  signature.input_channels = spec.stages.front().input_channels;
  return spec;
}

}  // namespace

absl::StatusOr<ConvolutionSpec> Describe(const Depthwise& layer) {
  return DescribeChain({FieldsOf("depthwise", layer)});
}

absl::StatusOr<ConvolutionSpec> Describe(const Pointwise& layer) {
  return DescribeChain({FieldsOf("pointwise", layer)});
}

absl::StatusOr<ConvolutionSpec> Describe(const Conv2d& layer) {
  return DescribeChain({FieldsOf("conv2d", layer)});
}

absl::StatusOr<ConvolutionSpec> Describe(const Separable& block) {
  return DescribeChain(
      {FieldsOf("depthwise", block.depthwise), FieldsOf("pointwise", block.pointwise)});
}

absl::StatusOr<ConvolutionSpec> Describe(const InvertedResidual& block) {
  return DescribeChain({FieldsOf("expand", block.expand), FieldsOf("depthwise", block.depthwise),
                        FieldsOf("project", block.project)});
}

}  // namespace weft
