// The `conv` suite: depthwise layers, fused blocks and whole networks against oneDNN.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "bench/conv/onednn.h"
#include "bench/conv/workload.h"
#include "tensor/status_macros.h"

import weft.bench.harness;
import weft.iterate.isa;
import weft.ops.conv.convolution;
import weft.reference.compare;
import weft.tensor.host_tensor;

namespace weft::bench {
namespace {

ConvLayer Filter(int64_t channels, int64_t kernel = 3, int64_t stride = 1, int64_t dilation = 1,
                 Gate gate = Gate::kRelu6) {
  return {true, channels, kernel, stride, dilation, gate};
}

ConvBlock SeparableBlock(int64_t inputs, int64_t outputs, int64_t stride = 1,
                         int64_t dilation = 1) {
  return {Filter(inputs, 3, stride, dilation), {.outputs = outputs}};
}

ConvBlock InvertedBlock(int64_t inputs, int64_t expanded, int64_t outputs, int64_t kernel = 3,
                        int64_t stride = 1, Gate gate = Gate::kRelu6) {
  return {
      {.outputs = expanded, .gate = gate},
      Filter(expanded, kernel, stride, 1, gate),
      {.outputs = outputs, .gate = Gate::kNone, .adds_input = stride == 1 && inputs == outputs}};
}

// Works out the sizes, and draws data under which the activations neither die out nor all clip.
Work Populate(Workload& workload) {
  std::minstd_rand random(1);
  const auto draw = [&](int64_t count, float least, float most) {
    std::vector<float> values(count);
    for (float& value : values) {
      value = std::uniform_real_distribution(least, most)(random);
      if (workload.quantized) value = std::round(value);
    }
    return values;
  };
  FeatureShape size{workload.width, workload.height, workload.channels};
  workload.input = draw(size.width * size.height * size.channels, 0, workload.quantized ? 255 : 2);
  int64_t values = std::ssize(workload.input);
  int64_t operations = 0;
  for (ConvBlock& block : workload.blocks) {
    for (ConvLayer& layer : block) {
      layer.inputs = size.channels;
      size = {(size.width - 1) / layer.stride + 1, (size.height - 1) / layer.stride + 1,
              layer.outputs};
      layer.output_width = size.width;
      layer.output_height = size.height;
      const int64_t taps = layer.kernel * layer.kernel * layer.depth();
      const float gain = 2 / std::sqrt(static_cast<float>(taps));
      const float largest = workload.quantized ? static_cast<float>(workload.largest_weight) : gain;
      const float scale = std::exp2(std::round(std::log2(gain / largest)));
      layer.weights = draw(taps * layer.outputs, -largest, largest);
      layer.bias = draw(layer.outputs, 0, workload.quantized ? 64 / scale : 0.5f);
      for (int64_t channel = 0; channel < layer.outputs; ++channel)
        layer.scales.push_back(channel % 2 ? scale : scale / 2);
      values += std::ssize(layer.weights);
      operations += 2 * size.width * size.height * std::ssize(layer.weights);
    }
  }
  values += size.width * size.height * size.channels;
  return workload.quantized ? Work{.bytes = values, .int8_operations = operations}
                            : Work{.bytes = 4 * values, .f32_operations = operations};
}

template <class T>
std::vector<T> Scaled(const std::vector<float>& values, float factor) {
  std::vector<T> scaled(values.size());
  std::ranges::transform(values, scaled.begin(),
                         [=](float value) { return static_cast<T>(value * factor); });
  return scaled;
}

// A workload as weft runs it. 8-bit values are signed, with a zero point of -128.
template <class T>
class Runner {
 public:
  static constexpr bool kQuantized = std::is_integral_v<T>;
  static constexpr float kZero = kQuantized ? -128 : 0;

  // It multiplies the weights by `gain` and divides their scales by it, which changes no output.
  explicit Runner(float gain) : gain_(gain) {}

  absl::Status Prepare(const Workload& workload) {
    const Layout layout = workload.planar ? Layout::kNchw : Layout::kNhwc;
    std::vector<Shape> shapes = {
        FeatureShape{workload.width, workload.height, workload.channels}.In(layout)};
    int64_t lengths[3] = {std::ssize(workload.input)};
    const auto buffer_of = [](size_t map) { return map == 0 ? 0 : 1 + map % 2; };
    for (const ConvBlock& block : workload.blocks) {
      WEFT_ASSIGN_OR_RETURN(PackedConvolution packed, PackBlock(block));
      blocks_.push_back(std::move(packed));
      const ConvLayer& last = block.back();
      shapes.push_back(
          FeatureShape{last.output_width, last.output_height, last.outputs}.In(layout));
      int64_t& length = lengths[buffer_of(blocks_.size())];
      length = std::max(length, shapes.back().element_count());
    }
    for (int index = 0; index < 3; ++index) {
      WEFT_ASSIGN_OR_RETURN(buffers_[index], Tensor<T>::Create({lengths[index]}));
    }
    for (const Shape& shape : shapes)
      maps_.emplace_back(buffers_[buffer_of(maps_.size())].data(), shape, layout);
    std::ranges::transform(workload.input, maps_[0].data(),
                           [](float value) { return static_cast<T>(value + kZero); });
    return absl::OkStatus();
  }

  absl::Status Run() const {
    for (size_t index = 0; index < blocks_.size(); ++index) {
      WEFT_RETURN_IF_ERROR(blocks_[index].Run(maps_[index], maps_[index + 1]));
    }
    return absl::OkStatus();
  }

  absl::Status Check(const std::vector<float>& peer) const {
    const View<T>& output = maps_.back();
    std::vector<T> expected(peer.size());
    std::ranges::transform(peer, expected.begin(),
                           [](float value) { return static_cast<T>(value + kZero); });
    if (std::ranges::min(expected) == std::ranges::max(expected))
      return absl::InternalError("the output is constant");
    return Compare(output, View<T>(expected.data(), output.shape(), output.layout()),
                   {.absolute = kQuantized ? 0 : 1e-3})
        .status();
  }

 private:
  template <class Layer>
  Layer Translate(const ConvLayer& given) {
    Layer layer;
    const auto& weights = weights_.emplace_back(Scaled<T>(given.weights, gain_));
    const auto& bias = biases_.emplace_back(Scaled<Bias>(given.bias, gain_));
    layer.weights = {
        View<const T>(weights.data(), {given.kernel, given.kernel, given.depth(), given.outputs}),
        WeightOrder::kPyTorch};
    layer.bias = View<const Bias>(bias.data(), {given.outputs});
    if constexpr (kQuantized) {
      layer.weights.quantization = Quantization::PerChannel(Scaled<float>(given.scales, 1 / gain_));
      layer.quantized = {.input = {1, -128}, .output = {1, -128}};
    } else if (given.gate != Gate::kNone) {
      layer.activation = given.gate == Gate::kRelu6 ? Activation::Relu6() : Activation::HardSwish();
    }
    if constexpr (std::is_same_v<Layer, Pointwise>) {
      if (given.adds_input) layer.residual = Residual::kInput;
    } else {
      layer.sliding = {given.stride, given.dilation, Pads::All(given.pad())};
    }
    return layer;
  }

  absl::StatusOr<PackedConvolution> PackBlock(const ConvBlock& block) {
    if (block.size() == 3) {
      return Pack(InvertedResidual{Translate<Pointwise>(block[0]), Translate<Depthwise>(block[1]),
                                   Translate<Pointwise>(block[2])});
    }
    if (block.size() == 2)
      return Pack(Separable{Translate<Depthwise>(block[0]), Translate<Pointwise>(block[1])});
    if (block[0].depthwise) return Pack(Translate<Depthwise>(block[0]));
    return block[0].kernel == 1 ? Pack(Translate<Pointwise>(block[0]))
                                : Pack(Translate<Conv2d>(block[0]));
  }

  using Bias = std::conditional_t<kQuantized, int32_t, float>;

  float gain_;
  std::vector<std::vector<T>> weights_;
  std::vector<std::vector<Bias>> biases_;
  std::vector<PackedConvolution> blocks_;
  Tensor<T> buffers_[3];  // The input's, and two that the blocks write in turn.
  std::vector<View<T>> maps_;
};

// Without VNNI oneDNN adds pairs of products in 16 bits, which weights beyond 64 saturate, so it is
// never given any. For a `wide` row weft takes the same layers with weights twice as large, which
// there cost it more.
template <class T>
absl::Status MeasureAs(Session& session, const std::string& name, Workload workload,
                       bool wide = false) {
  const bool has_vnni = ActiveIsa() == Isa::kAvx512Vnni;
  if (!session.Wants(name) || (wide && has_vnni)) return absl::OkStatus();
  workload.quantized = Runner<T>::kQuantized;
  if (!has_vnni) workload.largest_weight = wide ? 63 : 64;
  Runner<T> runner(wide ? 2 : 1);
  Case row{
      .name = name, .work = Populate(workload), .weft = [&] { return runner.Run(); }, .peers = {}};
  WEFT_RETURN_IF_ERROR(runner.Prepare(workload));
  for (const OneDnnPlan& plan : PlanOneDnn(workload)) {
    row.peers.push_back(
        {plan.name, plan.run, [&runner, plan] { return runner.Check(plan.output()); }});
  }
  session.Measure(row);
  return absl::OkStatus();
}

// "/56x56x24-144-24/k3s2", with a dilation, hard-swish or a planar layout if there is one.
std::string ShapeName(const Workload& workload) {
  if (workload.blocks.size() > 1) return "";
  std::string name =
      absl::StrCat("/", workload.width, "x", workload.height, "x", workload.channels);
  std::string kernel;
  for (const ConvLayer& layer : workload.blocks[0]) {
    if (!layer.depthwise) absl::StrAppend(&name, "-", layer.outputs);
    if (layer.kernel == 1) continue;
    kernel = absl::StrCat("/k", layer.kernel, "s", layer.stride);
    if (layer.dilation > 1) absl::StrAppend(&kernel, "d", layer.dilation);
    if (layer.gate == Gate::kHardSwish) kernel += "/hswish";
  }
  return absl::StrCat(name, kernel, workload.planar ? "/nchw" : "");
}

absl::Status MeasureGroup(Session& session, const char* group,
                          const std::vector<Workload>& workloads) {
  for (const Workload& workload : workloads) {
    WEFT_RETURN_IF_ERROR(
        MeasureAs<float>(session, absl::StrCat(group, "/f32", ShapeName(workload)), workload));
  }
  for (const bool wide : {false, true}) {
    for (Workload workload : workloads) {
      // oneDNN's 8-bit hard-swish is not a table, so it is another function; ReLU6 stands in.
      for (ConvLayer& layer : workload.blocks[0]) layer.gate = std::min(layer.gate, Gate::kRelu6);
      const std::string name = absl::StrCat(group, wide ? "/wide8" : "/s8", ShapeName(workload));
      WEFT_RETURN_IF_ERROR(MeasureAs<int8_t>(session, name, workload, wide));
    }
  }
  return absl::OkStatus();
}

absl::Status MeasureMobileNet(Session& session) {
  struct Step {
    int64_t outputs;
    int64_t stride;
  };
  constexpr Step kSteps[] = {{64, 1},  {128, 2}, {128, 1}, {256, 2}, {256, 1},  {512, 2}, {512, 1},
                             {512, 1}, {512, 1}, {512, 1}, {512, 1}, {1024, 2}, {1024, 1}};
  Workload network{112, 112, 32, {}};
  std::vector<Workload> filters;
  std::vector<Workload> blocks;
  int64_t side = network.width;
  int64_t channels = network.channels;
  for (const auto [outputs, stride] : kSteps) {
    network.blocks.push_back(SeparableBlock(channels, outputs, stride));
    const Workload block{side, side, channels, {network.blocks.back()}};
    if (blocks.empty() || ShapeName(block) != ShapeName(blocks.back())) {
      blocks.push_back(block);
      filters.push_back({side, side, channels, {{Filter(channels, 3, stride)}}});
    }
    side /= stride;
    channels = outputs;
  }
  WEFT_RETURN_IF_ERROR(MeasureGroup(session, "depthwise", filters));
  WEFT_RETURN_IF_ERROR(MeasureGroup(session, "block", blocks));
  return MeasureGroup(session, "mobilenet", {network});
}

// Few channels on large images, as in segmentation and camera networks.
std::vector<Workload> CameraBlocks(const Session& session) {
  std::vector<Workload> workloads;
  for (const auto [width, height] : session.Sizes({{256, 256}, {640, 480}, {1920, 1080}})) {
    for (const int64_t channels : {8, 16, 32}) {
      workloads.push_back({width, height, channels, {SeparableBlock(channels, channels)}});
    }
    workloads.push_back({width, height, 16, {SeparableBlock(16, 32, 2)}});
    workloads.push_back({width, height, 8, {InvertedBlock(8, 32, 8)}});
    workloads.push_back({width, height, 16, {InvertedBlock(16, 64, 24, 3, 2)}});
  }
  return workloads;
}

std::vector<Workload> OtherShapes() {
  const auto square = [](int64_t side, int64_t channels, const ConvBlock& block,
                         bool planar = false) {
    return Workload{side, side, channels, {block}, planar};
  };
  constexpr Gate kSwish = Gate::kHardSwish;
  return {
      // MobileNetV2.
      square(224, 3, {{.outputs = 32, .kernel = 3, .stride = 2}}),
      square(112, 16, InvertedBlock(16, 96, 24, 3, 2)),
      square(56, 24, InvertedBlock(24, 144, 24)),
      square(28, 32, InvertedBlock(32, 192, 32)),
      square(14, 96, InvertedBlock(96, 576, 96)),
      square(7, 160, InvertedBlock(160, 960, 160)),
      square(7, 320, {{.outputs = 1280}}),
      // MobileNetV3.
      square(56, 24, InvertedBlock(24, 72, 40, 5, 2)),
      square(28, 40, InvertedBlock(40, 120, 40, 5)),
      square(14, 80, InvertedBlock(80, 184, 80, 3, 1, kSwish)),
      square(14, 112, InvertedBlock(112, 672, 160, 5, 2, kSwish)),
      square(7, 160, InvertedBlock(160, 960, 160, 5, 1, kSwish)),
      // Larger and dilated kernels.
      square(28, 120, {Filter(120, 5)}),
      square(56, 72, {Filter(72, 5, 2)}),
      square(56, 96, {Filter(96, 7)}),
      square(65, 192, {Filter(192, 3, 1, 2)}),
      square(33, 320, SeparableBlock(320, 256, 1, 6)),
      // Odd channel counts.
      square(512, 1, {Filter(1)}),
      square(512, 3, SeparableBlock(3, 3)),
      square(57, 37, {Filter(37)}),
      square(28, 58, SeparableBlock(58, 58)),
      square(45, 19, InvertedBlock(19, 75, 19)),
      // Planar.
      square(512, 3, {Filter(3)}, true),
      square(112, 32, {Filter(32)}, true),
      square(14, 512, {Filter(512)}, true),
      square(28, 256, {{.outputs = 256}}, true),
      square(56, 128, SeparableBlock(128, 128), true),
      square(56, 24, InvertedBlock(24, 144, 24), true),
  };
}

absl::Status RunConvolutions(Session& session) {
  ConfigureOneDnn(session.threads(), ActiveIsa() == Isa::kAvx2);
  WEFT_RETURN_IF_ERROR(MeasureMobileNet(session));
  WEFT_RETURN_IF_ERROR(MeasureGroup(session, "camera", CameraBlocks(session)));
  return MeasureGroup(session, "shapes", OtherShapes());
}

const Suite kSuite("conv", RunConvolutions);

}  // namespace
}  // namespace weft::bench
