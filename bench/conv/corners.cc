// The `conv_corners` suite: network operators on few channels and on awkward views. Each row's peer
// is its tuned neighbour: the same operator on a dense NHWC map of 32 channels, sized so that it
// reads and writes as many elements.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

import weft.bench.harness;
import weft.iterate.copy;
import weft.ops.conv;
import weft.reference.compare;
import weft.tensor.host_tensor;
import weft.tensor.memory;

namespace weft::bench {
namespace {

constexpr int64_t kTunedChannels = 32;

// How a map lies in memory. A sliced one is some of the channels of a wider map.
enum class Way : uint8_t { kDense, kPlanar, kCropped, kSliced, kMirrored, kUpsideDown };

// A map and its memory, filled with small values.
struct HeldMap {
  HeldMap(DataType type, const FeatureShape& size, Way way) {
    const Layout layout = way == Way::kPlanar ? Layout::kNchw : Layout::kNhwc;
    const FeatureShape parent{size.width + (way == Way::kCropped ? 7 : 0), size.height,
                              size.channels + (way == Way::kSliced ? 3 : 0)};
    Geometry geometry = Geometry::Dense(parent.In(layout), SizeOf(type), layout);
    memory = AlignedBytes::Allocate(geometry.Span(SizeOf(type)).size()).value();
    for (int64_t index = 0; index < geometry.shape.element_count(); ++index) {
      const auto value = static_cast<uint8_t>(index * 37 % 251);
      if (type == DataType::kF32) {
        reinterpret_cast<float*>(memory.data())[index] = static_cast<float>(value) / 64;
      } else {
        memory.data()[index] = std::byte{value};
      }
    }
    geometry.shape = size.In(layout);
    if (way == Way::kMirrored) geometry.strides[AxesOf(layout).x] *= -1;
    if (way == Way::kUpsideDown) geometry.strides[AxesOf(layout).y] *= -1;
    view = {static_cast<void*>(memory.data() - geometry.Span(SizeOf(type)).begin), type, geometry};
  }

  AlignedBytes memory;
  AnyView view;
};

// An operator, ready for one type and number of channels.
struct Operator {
  std::function<absl::StatusOr<FeatureShape>(const FeatureShape&)> output_shape;
  std::function<absl::Status(const AnyView&, const AnyView&)> run;
  DataType output_type;
};

using Maker = std::function<absl::StatusOr<Operator>(DataType, int64_t channels)>;

// Makes layers, and holds their weights. 8-bit weights span their whole range.
class Layers {
 public:
  explicit Layers(DataType type) : type_(type) {}

  template <class Layer>
  Layer Make(int64_t kernel, int64_t depth, int64_t outputs, int64_t stride = 1) {
    const bool quantized = type_ != DataType::kF32;
    const AnyView& values =
        weights_
            .emplace_back(quantized ? DataType::kS8 : type_,
                          FeatureShape{kernel, kernel, depth * outputs}, Way::kPlanar)
            .view;
    Layer layer;
    layer.weights = {
        values.Rebased(0, Geometry::Dense({kernel, kernel, depth, outputs}, SizeOf(type_))),
        WeightOrder::kPyTorch};
    if constexpr (requires { layer.sliding; }) layer.sliding = {stride, 1, Pads::Same()};
    if (quantized) {
      layer.weights.quantization = Quantization(0.001f);
      layer.quantized = {.type = type_, .input = {1, 100}, .output = {1, 100}};
    } else {
      layer.activation = Activation::Relu();
    }
    return layer;
  }

 private:
  DataType type_;
  std::vector<HeldMap> weights_;
};

// `describe(layers, channels)` gives the layer or the block.
Maker Convolution(auto describe) {
  return [describe](DataType type, int64_t channels) -> absl::StatusOr<Operator> {
    Layers layers(type);
    WEFT_ASSIGN_OR_RETURN(PackedConvolution layer, Pack(describe(layers, channels)));
    const auto packed = std::make_shared<PackedConvolution>(std::move(layer));
    return Operator{
        [packed](const FeatureShape& in) { return packed->signature().OutputShape(in); },
        [packed](const AnyView& in, const AnyView& out) { return packed->Run(in, out); }, type};
  };
}

Maker Filter(int64_t kernel, int64_t stride) {
  return Convolution([=](Layers& layers, int64_t channels) {
    return layers.Make<Depthwise>(kernel, 1, channels, stride);
  });
}

Maker Pooler(const Pooling& pooling) {
  return [pooling](DataType type, int64_t) {
    return Operator{[=](const FeatureShape& in) { return OutputShape(pooling, in); },
                    [=](const AnyView& in, const AnyView& out) { return Pool(pooling, in, out); },
                    type};
  };
}

std::vector<std::pair<const char*, Maker>> Operators() {
  using enum PoolingKind;
  return {
      {"depthwise3s1", Filter(3, 1)},
      {"depthwise3s2", Filter(3, 2)},
      {"depthwise5s2", Filter(5, 2)},
      {"pointwise", Convolution([](Layers& layers, int64_t channels) {
         return layers.Make<Pointwise>(1, channels, channels);
       })},
      {"conv3s2", Convolution([](Layers& layers, int64_t channels) {
         return layers.Make<Conv2d>(3, channels, 16, 2);
       })},
      {"separable", Convolution([](Layers& layers, int64_t channels) {
         return Separable{layers.Make<Depthwise>(3, 1, channels),
                          layers.Make<Pointwise>(1, channels, channels)};
       })},
      {"max2s2", Pooler({kMax, 2, 2, Pads::Same()})},
      {"max3s1", Pooler({kMax, 3, 1, Pads::Same()})},
      {"average3s2", Pooler({kAverage, 3, 2, Pads::Same()})},
      {"average_all", Pooler({})},
      {"softmax",
       [](DataType, int64_t) {
         return Operator{
             [](const FeatureShape& in) { return in; },
             [](const AnyView& in, const AnyView& out) { return Softmax(in, out, 0.05f); },
             DataType::kF32};
       }},
  };
}

// An operator with its arguments. A flipped input goes to a dense output, so that the two flips
// cannot cancel.
struct Call {
  static absl::StatusOr<Call> Create(const Maker& make, DataType type, const FeatureShape& size,
                                     Way way) {
    WEFT_ASSIGN_OR_RETURN(Operator made, make(type, size.channels));
    WEFT_ASSIGN_OR_RETURN(const FeatureShape result, made.output_shape(size));
    const bool flipped = way == Way::kMirrored || way == Way::kUpsideDown;
    HeldMap output(made.output_type, result, flipped ? Way::kDense : way);
    return Call{std::move(made), HeldMap(type, size, way), std::move(output)};
  }

  absl::Status Run() const { return operation.run(input.view, output.view); }
  int64_t elements() const {
    return input.view.shape().element_count() + output.view.shape().element_count();
  }

  Operator operation;
  HeldMap input;
  HeldMap output;
};

// Whether the same values in another layout give the output that `call` has made.
absl::Status Check(const Call& call, const Maker& make, Way way) {
  const AnyView& input = call.input.view;
  WEFT_ASSIGN_OR_RETURN(const Call other,
                        Call::Create(make, input.type(), input.geometry().feature_shape(),
                                     way == Way::kDense ? Way::kPlanar : Way::kDense));
  WEFT_RETURN_IF_ERROR(Copy(input, other.input.view));
  WEFT_RETURN_IF_ERROR(other.Run());
  Tensor<float> results[2];
  for (const int side : {0, 1}) {
    const AnyView& output = (side == 0 ? call : other).output.view;
    WEFT_ASSIGN_OR_RETURN(results[side], Tensor<float>::Create(output.shape(), output.layout()));
    WEFT_RETURN_IF_ERROR(Copy(output, AnyView(results[side])));
  }
  return Compare(results[0], results[1], {1e-4, 1e-4}).status();
}

absl::Status Row(Session& session, const std::string& name, const Maker& make, DataType type,
                 const FeatureShape& size, Way way) {
  if (!session.Wants(name)) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(const Call call, Call::Create(make, type, size, way));
  WEFT_ASSIGN_OR_RETURN(
      Call tuned, Call::Create(make, type, {size.width, size.height, kTunedChannels}, Way::kDense));
  const double share = static_cast<double>(call.elements()) / static_cast<double>(tuned.elements());
  const double pixels = share * static_cast<double>(size.width * size.height);
  const int64_t height =
      std::llround(std::max(static_cast<double>(size.height) * std::sqrt(share), 1.0));
  const int64_t width = std::llround(std::max(pixels / static_cast<double>(height), 1.0));
  WEFT_ASSIGN_OR_RETURN(tuned,
                        Call::Create(make, type, {width, height, kTunedChannels}, Way::kDense));
  absl::Status tuned_status;
  session.Measure(
      {.name = name,
       .work = {.bytes = call.elements() * SizeOf(type)},
       .weft = [&] { return call.Run(); },
       .peers = {
           {.name = "tuned",
            .run = [&] { tuned_status = tuned.Run(); },
            .check = [&] { return tuned_status.ok() ? Check(call, make, way) : tuned_status; }}}});
  return absl::OkStatus();
}

absl::Status Corners(Session& session) {
  using enum Way;
  constexpr std::pair<const char*, Way> kWays[] = {
      {"dense", kDense},   {"planar", kPlanar},     {"cropped", kCropped},
      {"sliced", kSliced}, {"mirrored", kMirrored}, {"upside_down", kUpsideDown}};
  for (const Size size : session.Sizes({{13, 11}, {151, 103}})) {
    for (const auto& [operation, make] : Operators()) {
      for (const DataType type : {DataType::kF32, DataType::kS8, DataType::kU8}) {
        for (const auto& [way_name, way] : kWays) {
          for (const int64_t channels : {1, 2, 3, 4, 5, 11, 19, 32}) {
            const std::string name =
                absl::StrCat(operation, "/", way_name, "/", type, "c", channels, "/", size);
            WEFT_RETURN_IF_ERROR(
                Row(session, name, make, type, {size.width, size.height, channels}, way));
          }
        }
      }
    }
  }
  return absl::OkStatus();
}

const Suite kSuite("conv_corners", Corners);

}  // namespace
}  // namespace weft::bench
