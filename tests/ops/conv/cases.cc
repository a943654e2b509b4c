module;

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

module weft.tests.ops.conv.cases;

import weft.reference.compare;
import weft.reference.convolution;
import weft.reference.pooling;

namespace weft::cases {
namespace {

// SplitMix64: unlike the standard distributions, it gives the same cases with every library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  int64_t Between(int64_t least, int64_t most) {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return least + static_cast<int64_t>((bits ^ bits >> 31) % (most - least + 1));
  }
  bool OneIn(int64_t chances) { return Between(1, chances) == 1; }
  float Signed() { return static_cast<float>(Between(-4096, 4096)) / 4099; }
  template <class T = int64_t>
  T Of(std::initializer_list<std::type_identity_t<T>> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }
  // Usually the same along both axes.
  XY Pair(std::initializer_list<int64_t> choices) {
    const int64_t x = Of(choices);
    return {x, OneIn(4) ? Of(choices) : x};
  }

 private:
  uint64_t state_;
};

// Calls `visit(T{})` with the element type.
absl::Status WithType(DataType type, auto visit) {
  if (type == DataType::kF32) return visit(float{});
  return type == DataType::kS8 ? visit(int8_t{}) : visit(uint8_t{});
}

template <class T>
StridedView<T> Typed(const Argument& argument, const std::vector<std::byte>& block) {
  return {reinterpret_cast<T*>(const_cast<std::byte*>(block.data()) + argument.offset),
          argument.geometry};
}

void Randomize(Dice& dice, Argument& argument, float magnitude = 1) {
  const int64_t size = SizeOf(argument.type);
  const ByteRange span = argument.geometry.Span(size);
  argument.offset = -span.begin;
  argument.bytes.resize(span.size());
  for (int64_t at = 0; at < span.size(); at += size) {
    const float real = dice.Signed() * magnitude;
    const auto whole = static_cast<int32_t>(size == 1 ? dice.Between(0, 255) : std::lround(real));
    std::memcpy(&argument.bytes[at],
                argument.type == DataType::kF32 ? static_cast<const void*>(&real) : &whole, size);
  }
}

// Makes a few elements of some float inputs NaN.
void Spoil(Dice& dice, Argument& argument) {
  if (argument.type != DataType::kF32 || argument.bytes.empty() || !dice.OneIn(3)) return;
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  for (int64_t left = dice.Of({1, 5}); left > 0; --left) {
    const int64_t index = dice.Between(0, std::ssize(argument.bytes) / 4 - 1);
    std::memcpy(&argument.bytes[4 * index], &kNan, sizeof(kNan));
  }
}

// Dense, or with gaps along any axis, or backwards along one.
Argument RandomMap(Dice& dice, DataType type, const FeatureShape& size, Layout layout,
                   Padding margin = {}) {
  Argument map{.bytes = {}, .type = type, .geometry = {size.In(layout), {}, layout, margin}};
  const Shape whole =
      FeatureShape{size.width + margin.left + margin.right,
                   size.height + margin.top + margin.bottom, size.channels, size.batches}
          .In(layout);
  const bool dense = dice.OneIn(2);
  int64_t stride = SizeOf(type) * (!dense && dice.OneIn(8) ? 2 : 1);
  for (int axis = 0; axis < 4; ++axis) {
    map.geometry.strides[axis] = !dense && dice.OneIn(12) ? -stride : stride;
    stride = stride * whole[axis] + (dense ? 0 : dice.Of({0, 0, 1, 5}) * SizeOf(type));
  }
  Randomize(dice, map);
  return map;
}

Padding RandomMargin(Dice& dice) {
  if (!dice.OneIn(6)) return {};
  return {dice.Between(0, 2), dice.Between(0, 2), dice.Between(0, 2), dice.Between(0, 2)};
}

Pads RandomPads(Dice& dice, XY most) {
  if (dice.OneIn(2)) return dice.OneIn(4) ? Pads::Valid() : Pads::Same();
  return {dice.Between(0, most.y), dice.Between(0, most.x), dice.Between(0, most.y),
          dice.Between(0, most.x)};
}

std::string Text(const Sliding& sliding) {
  const Pads& pads = sliding.pads;
  return absl::StrCat(
      "stride ", sliding.stride, ", dilation ", sliding.dilation, ", pads ",
      pads.same ? "same" : ToString(Padding{pads.top, pads.right, pads.bottom, pads.left}),
      sliding.rounding == SizeRounding::kCeil ? ", ceil" : "");
}

// Makes the layers of one case, each taking what the one before it gives, and owns their weights.
class LayerMaker {
 public:
  LayerMaker(Dice& dice, DataType type) : dice_(dice), type_(type), next_input_(Activations()) {}

  template <class Layer>
  Layer Make(XY kernel, int64_t depth, int64_t channels) {
    constexpr bool kDepthwise = std::is_same_v<Layer, Depthwise>;
    const bool quantized = type_ != DataType::kF32;
    const auto spread = std::sqrt(static_cast<float>(kernel.x * kernel.y * depth));
    Layer layer;
    layer.weights.order = dice_.OneIn(2) ? WeightOrder::kTfLite : WeightOrder::kPyTorch;
    const Shape shape = layer.weights.order == WeightOrder::kPyTorch
                            ? Shape{kernel.x, kernel.y, depth, channels}
                        : kDepthwise ? Shape{channels, kernel.x, kernel.y}
                                     : Shape{depth, kernel.x, kernel.y, channels};
    const DataType type = !quantized ? type_ : dice_.OneIn(4) ? DataType::kU8 : DataType::kS8;
    layer.weights.values = Own(type, shape, 2 / spread);
    Argument& owned_weights = owned_.back();
    layer.activation = dice_.Of<Activation>({{},
                                             {},
                                             Activation::Relu(),
                                             Activation::Relu6(),
                                             Activation::Clamp(-0.5, 0.75),
                                             Activation::HardSwish()});
    // Sums too long for a float's mantissa, with scales to suit, need the integer rounding.
    const float swell = quantized && dice_.OneIn(8) ? 1e5f : 1;
    if (!dice_.OneIn(5))
      layer.bias =
          Own(quantized ? DataType::kS32 : type_, {channels}, quantized ? 5000 * swell : 1);
    if (!quantized) return layer;

    std::vector<float> scales(dice_.OneIn(2) ? channels : 1);
    std::vector<int32_t> zero_points(scales.size(), type == DataType::kU8 ? 128 : 0);
    const bool asymmetric = dice_.OneIn(4);
    // x86 has faster kernels for weights within 64 of their zero point.
    if (!asymmetric && dice_.OneIn(3)) {
      for (std::byte& weight : owned_weights.bytes) {
        weight = static_cast<std::byte>(zero_points[0] + dice_.Between(-64, 64));
      }
    }
    // Powers of two make ties common.
    const bool ties = dice_.OneIn(4);
    for (size_t index = 0; index < scales.size(); ++index) {
      scales[index] = ties ? std::exp2f(-static_cast<float>(dice_.Between(3, 9)))
                           : (1.5f + dice_.Signed()) / (150 * spread * swell);
      if (asymmetric) zero_points[index] += static_cast<int32_t>(dice_.Between(-128, 127));
    }
    layer.weights.quantization = Quantization::PerChannel(scales, zero_points);
    const UniformQuantization input = std::exchange(next_input_, Activations());
    layer.quantized = {type_, input, next_input_, Activations()};
    if (dice_.OneIn(2)) layer.quantized->before_hard_swish = Activations();
    swollen_ = swell > 1;
    return layer;
  }

  // Whether the last layer's sums are in units too fine for a residual.
  bool swollen() const { return swollen_; }

 private:
  UniformQuantization Activations() {
    const auto zero_point =
        static_cast<int32_t>(dice_.Between(0, 255)) - (IsSigned(type_) ? 128 : 0);
    return {dice_.Of<float>({0.03125f, 0.0625f, 0.047f}), zero_point};
  }

  AnyView Own(DataType type, const Shape& shape, float magnitude) {
    Argument& values = owned_.emplace_back(
        Argument{.bytes = {}, .type = type, .geometry = Geometry::Dense(shape, SizeOf(type))});
    Randomize(dice_, values, magnitude);
    return values.view();
  }

  Dice& dice_;
  DataType type_;
  UniformQuantization next_input_;
  std::deque<Argument> owned_;
  bool swollen_ = false;
};

DataType RandomType(Dice& dice) {
  return dice.Of<DataType>({DataType::kF32, DataType::kF32, DataType::kS8, DataType::kU8});
}

Layout RandomLayout(Dice& dice) { return dice.OneIn(3) ? Layout::kNchw : Layout::kNhwc; }

// Round every vector width, and its multiples.
int64_t RandomChannels(Dice& dice) {
  return dice.OneIn(2) ? dice.Of({1, 1, 2, 3, 3, 4, 8, 16, 32, 48, 64})
                       : dice.Between(1, dice.Of({20, 20, 80}));
}

// Draws an input size that suits the layer, and has the oracle run it.
template <ConvolutionLayer L>
absl::StatusOr<ConvolutionCase> CaseOf(Dice& dice, const char* kind, const L& layer, bool large,
                                       Values values) {
  ConvolutionCase made;
  WEFT_ASSIGN_OR_RETURN(made.spec, Describe(layer));
  const ConvolutionSignature& signature = made.spec.signature;
  int64_t weights = 0;
  for (const ConvolutionStage& stage : made.spec.stages) {
    weights +=
        std::ssize(stage.weights) + std::ssize(stage.integer.weights) + 8 * stage.output_channels;
  }
  const int64_t pixels = std::max<int64_t>((large ? 15'000'000 : 300'000) / weights, 4);
  FeatureShape size{0, 0, signature.input_channels, dice.OneIn(40) ? 0 : dice.Of({1, 1, 1, 2, 3})};
  size.width = dice.Between(dice.OneIn(10) ? 0 : 1,
                            std::min(pixels, large ? dice.Of({30, 3000}) : dice.Of({3, 20, 70})));
  const int64_t rows = pixels / std::max<int64_t>(size.width * size.batches, 1);
  size.height = dice.Between(1, std::clamp<int64_t>(rows, 1, large ? 200 : 14));
  while (!signature.OutputShape(size).ok())
    size = {size.width + 1, size.height + 1, size.channels, size.batches};
  WEFT_ASSIGN_OR_RETURN(const FeatureShape output_size, signature.OutputShape(size));

  const Layout layout = RandomLayout(dice);
  made.input = RandomMap(dice, signature.type, size, layout, RandomMargin(dice));
  if (values == Values::kSomeNan) Spoil(dice, made.input);
  made.output = RandomMap(dice, signature.type, output_size, layout);
  const bool adds = signature.residual == Residual::kArgument;
  made.adds_in_place = adds && dice.OneIn(2);
  if (adds)
    made.residual =
        made.adds_in_place ? made.output : RandomMap(dice, signature.type, output_size, layout);
  made.expected = made.output.bytes;
  made.tolerance = 2e-5;
  made.description = absl::StrCat(kind, " ", signature.type, ", kernel ", signature.kernel, ", ",
                                  Text(signature.sliding), ", from ", made.input.geometry, " to ",
                                  made.output.geometry);
  WEFT_RETURN_IF_ERROR(WithType(signature.type, [&]<class T>(T) {
    const StridedView<T> input = Typed<T>(made.input, made.input.bytes);
    const StridedView<T> output = Typed<T>(made.output, made.expected);
    return adds ? reference::Convolve(layer, input, Typed<T>(made.residual, made.residual.bytes),
                                      output)
                : reference::Convolve(layer, input, output);
  }));
  return made;
}

}  // namespace

absl::Status Case::Check(const std::vector<std::byte>& result) const {
  if (result.size() != expected.size()) return absl::InternalError("the result has another size");
  return WithType(output.type, [&]<class T>(T) {
    const double allowed = std::is_same_v<T, float> ? tolerance : 0;
    const StridedView<T> oracle = Typed<T>(output, expected);
    WEFT_RETURN_IF_ERROR(Compare(Typed<T>(output, result), oracle, {allowed, allowed}).status());
    std::vector<std::byte> outside = result;
    const StridedView<T> view(reinterpret_cast<T*>(outside.data() + output.offset),
                              output.geometry);
    for (int64_t index = 0; index < view.shape().element_count(); ++index) {
      const Coordinates at = view.shape().CoordinatesOf(index);
      view[at] = oracle[at];
    }
    return outside == expected ? absl::OkStatus()
                               : absl::InternalError("a byte outside the view has changed");
  });
}

absl::StatusOr<ConvolutionCase> RandomConvolution(uint32_t seed, bool large, Values values) {
  Dice dice(seed);
  LayerMaker maker(dice, RandomType(dice));
  const auto draw_channels = [&] {
    return large && dice.OneIn(2) ? dice.Of({130, 256, 256, 320, 515}) : RandomChannels(dice);
  };
  const int64_t channels = draw_channels();
  const XY kernel = dice.Pair({1, 2, 3, 3, 3, 3, 4, 5, 5, 7, 9});
  Sliding sliding{dice.Pair({1, 1, 1, 1, 2, 2, 3}), dice.Pair({1, 1, 1, 1, 2, 3, 4}),
                  RandomPads(dice, {kernel.x + 1, kernel.y + 1}),
                  dice.OneIn(3) ? SizeRounding::kCeil : SizeRounding::kFloor};
  Residual residual =
      dice.Of<Residual>({Residual::kNone, Residual::kNone, Residual::kInput, Residual::kArgument});
  if (residual == Residual::kInput) sliding = {.dilation = sliding.dilation, .pads = Pads::Same()};
  const int64_t multiplier = dice.Of({1, 1, 1, 1, 2, 3, 5});

  const auto depthwise = [&](int64_t inputs) {
    auto layer = maker.Make<Depthwise>(kernel, 1, inputs * multiplier);
    layer.multiplier = multiplier;
    layer.sliding = sliding;
    return layer;
  };
  const auto project = [&](int64_t inputs) {
    auto layer =
        maker.Make<Pointwise>(1, inputs, residual == Residual::kInput ? channels : draw_channels());
    layer.residual = maker.swollen() ? Residual::kNone : residual;
    return layer;
  };
  switch (dice.Between(0, 5)) {
    case 0:
      return CaseOf(dice, "pointwise", project(channels), large, values);
    case 1: {
      auto layer = maker.Make<Conv2d>(kernel, std::min<int64_t>(channels, 19), draw_channels());
      layer.sliding = sliding;
      return CaseOf(dice, "conv2d", layer, large, values);
    }
    case 2:
      return CaseOf(dice, "separable",
                    Separable{depthwise(channels), project(channels * multiplier)}, large, values);
    case 3: {
      const int64_t expanded = draw_channels();
      return CaseOf(dice, "inverted residual",
                    InvertedResidual{maker.Make<Pointwise>(1, channels, expanded),
                                     depthwise(expanded), project(expanded * multiplier)},
                    large, values);
    }
    default:
      return CaseOf(dice, "depthwise", depthwise(channels), large, values);
  }
}

absl::StatusOr<PoolingCase> RandomPooling(uint32_t seed, bool large, Values values) {
  Dice dice(seed);
  PoolingCase made;
  Pooling& pooling = made.pooling;
  pooling.kind = dice.OneIn(2) ? PoolingKind::kAverage : PoolingKind::kMax;
  FeatureShape size{dice.Between(1, dice.Of({9, 40, 300})), dice.Between(1, large ? 90 : 9),
                    RandomChannels(dice), dice.Between(1, 2)};
  if (!dice.OneIn(5)) {
    const XY window = large && dice.OneIn(4) ? XY(dice.Of({2, 9}), dice.Of({17, 40}))
                                             : dice.Pair({1, 2, 2, 3, 3, 5});
    pooling = {pooling.kind, window,
               window.y > 5 ? XY(dice.Of({3, 9}), 11) : dice.Pair({1, 2, 2, 3}),
               RandomPads(dice, {window.x - 1, window.y - 1}),
               dice.OneIn(2) ? SizeRounding::kCeil : SizeRounding::kFloor};
    size = {std::max(size.width, window.x), std::max(size.height, window.y), size.channels,
            size.batches};
  }
  const DataType type = RandomType(dice);
  const Layout layout = RandomLayout(dice);
  WEFT_ASSIGN_OR_RETURN(const FeatureShape output_size, OutputShape(pooling, size));
  made.input = RandomMap(dice, type, size, layout, RandomMargin(dice));
  if (values == Values::kSomeNan) Spoil(dice, made.input);
  made.output = RandomMap(dice, type, output_size, layout);
  made.expected = made.output.bytes;
  made.tolerance = pooling.kind == PoolingKind::kMax ? 0 : 1e-6;
  made.description = absl::StrCat(pooling.kind == PoolingKind::kMax ? "max " : "average ", type,
                                  ", window ", pooling.window.value_or(XY(0)), ", ",
                                  Text({pooling.stride, 1, pooling.pads, pooling.rounding}),
                                  ", from ", made.input.geometry, " to ", made.output.geometry);
  WEFT_RETURN_IF_ERROR(WithType(type, [&]<class T>(T) {
    return reference::Pool(pooling, Typed<T>(made.input, made.input.bytes),
                           Typed<T>(made.output, made.expected));
  }));
  return made;
}

absl::StatusOr<SoftmaxCase> RandomSoftmax(uint32_t seed, bool large, Values values) {
  Dice dice(seed);
  SoftmaxCase made;
  const DataType type = RandomType(dice);
  const Layout layout = RandomLayout(dice);
  const FeatureShape size{dice.Between(1, dice.Of({1, 9, 90})), dice.Between(1, large ? 20 : 3),
                          dice.OneIn(8) ? 1001 : RandomChannels(dice), dice.Between(1, 2)};
  // The larger scales overflow exp unless the largest value is taken off first.
  made.scale = dice.Of<float>({1, 5, 200}) / (type == DataType::kF32 ? 1.0f : 128.0f);
  made.input = RandomMap(dice, type, size, layout);
  if (values == Values::kSomeNan) Spoil(dice, made.input);
  made.output = RandomMap(dice, DataType::kF32, size, layout);
  made.expected = made.output.bytes;
  made.tolerance = 2e-6;
  made.description = absl::StrCat("softmax ", type, ", scale ", made.scale, ", from ",
                                  made.input.geometry, " to ", made.output.geometry);
  WEFT_RETURN_IF_ERROR(WithType(type, [&]<class T>(T) {
    return reference::Softmax(Typed<T>(made.input, made.input.bytes),
                              Typed<float>(made.output, made.expected), made.scale);
  }));
  return made;
}

}  // namespace weft::cases
