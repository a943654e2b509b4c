// Convolution layers as a user writes them down, for any back end. They only borrow their weights,
// which packing copies. See docs/convolution.md.
module;

#include <cstdint>
#include <optional>

export module weft.reference.spec.layers;

export import weft.reference.spec.activation;
export import weft.reference.spec.sliding;
export import weft.tensor.any_view;
export import weft.tensor.quantization;

export namespace weft {

// The order of a weight tensor's axes, here slowest first as NumPy lists them. A Shape is the
// reverse. Pointwise weights may also be a matrix (O, I) in either order.
enum class WeightOrder : uint8_t {
  kTfLite,   // (O, KH, KW, I); depthwise (1, KH, KW, O) or (KH, KW, O).
  kPyTorch,  // (O, I, KH, KW); depthwise (O, 1, KH, KW) or (O, KH, KW).
};

// A layer's weights, borrowed from the caller, and how to read them.
struct Weights {
  AnyView values = {};  // f32, s8 or u8, at any strides.
  WeightOrder order = WeightOrder::kTfLite;
  Quantization quantization = {};  // Of 8-bit values: per tensor, or per output channel.
};

// What the 8-bit values round a layer stand for. A layer with 8-bit weights needs it.
struct Quantized {
  DataType type = DataType::kS8;  // Of the input, the output and any residual: kS8 or kU8.
  UniformQuantization input = {};
  UniformQuantization output = {};
  UniformQuantization residual = {};  // For Residual::kArgument.
  // Hard-swish is a table from 8 bits to 8 bits, and this describes its index. By default that
  // spans the values from -3 to the largest that the output can hold.
  std::optional<UniformQuantization> before_hard_swish = {};
};

// What is added to a pointwise layer's result, before its activation.
enum class Residual : uint8_t {
  kNone,
  kInput,     // The input of the layer, or of the block that it ends.
  kArgument,  // A further tensor, given to each run.
};

// In every layer `bias` is optional, with one value for each output channel: f32, or s32 in units
// of the input's scale times the weights'.

// Filters each channel apart. Output channel `c * multiplier + m` comes from input channel c.
struct Depthwise {
  Weights weights = {};
  AnyView bias = {};
  int64_t multiplier = 1;
  Sliding sliding = {};
  Activation activation = {};
  std::optional<Quantized> quantized = {};
};

// Mixes the channels of each pixel: a 1x1 convolution.
struct Pointwise {
  Weights weights = {};
  AnyView bias = {};
  Residual residual = Residual::kNone;
  Activation activation = {};
  std::optional<Quantized> quantized = {};
};

// The general convolution, in which every output channel sees every input channel.
struct Conv2d {
  Weights weights = {};
  AnyView bias = {};
  Sliding sliding = {};
  Activation activation = {};
  std::optional<Quantized> quantized = {};
};

// The blocks give what their layers would give one after another. Only the last may have a
// residual.

// MobileNetV1's block.
struct Separable {
  Depthwise depthwise = {};
  Pointwise pointwise = {};
};

// MobileNetV2's block. Set `project.residual` to Residual::kInput for its skip connection.
struct InvertedResidual {
  Pointwise expand = {};
  Depthwise depthwise = {};
  Pointwise project = {};
};

}  // namespace weft
