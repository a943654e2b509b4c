module;

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <random>
#include <string>
#include <utility>

#include "tensor/status_macros.h"

module weft.examples.mobilenet_model;

import weft.tensor.npy;

namespace weft::examples {
namespace {

struct Step {
  int64_t channels;
  int64_t stride;
};

constexpr Step kSteps[] = {{64, 1},  {128, 2}, {128, 1}, {256, 2}, {256, 1},  {512, 2}, {512, 1},
                           {512, 1}, {512, 1}, {512, 1}, {512, 1}, {1024, 2}, {1024, 1}};

absl::StatusOr<Tensor<float>> ReadFloats(const std::string& path, Layout layout = Layout::kNchw) {
  WEFT_ASSIGN_OR_RETURN(AnyTensor tensor, ReadNpy(path, layout));
  WEFT_RETURN_IF_ERROR(tensor.view().ExpectType(path, DataType::kF32));
  return Tensor<float>::Adopt(std::move(tensor));
}

}  // namespace

absl::Status MobileNetModel::Assemble(Source source, Pads pads) {
  const auto load = [&](auto& layer, const std::string& name, const Shape& shape) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(tensors_.emplace_back(), source(name + ".weights", shape));
    layer.weights = {tensors_.back(), WeightOrder::kPyTorch};
    WEFT_ASSIGN_OR_RETURN(tensors_.emplace_back(), source(name + ".bias", {shape[3]}));
    layer.bias = tensors_.back();
    layer.activation = Activation::Relu6();
    return absl::OkStatus();
  };
  int64_t channels = 32;
  WEFT_RETURN_IF_ERROR(load(stem, "stem", {3, 3, kInput.channels, channels}));
  stem.sliding = {.stride = 2, .pads = pads};
  for (const Step& step : kSteps) {
    Separable& block = blocks.emplace_back();
    const std::string name = absl::StrCat("block", blocks.size());
    WEFT_RETURN_IF_ERROR(load(block.depthwise, name + ".depthwise", {3, 3, 1, channels}));
    WEFT_RETURN_IF_ERROR(
        load(block.pointwise, name + ".pointwise", {1, 1, channels, step.channels}));
    block.depthwise.sliding = {.stride = step.stride, .pads = pads};
    channels = step.channels;
  }
  WEFT_RETURN_IF_ERROR(load(classifier, "classifier", {1, 1, channels, 1000}));
  classifier.activation = {};
  return absl::OkStatus();
}

absl::StatusOr<MobileNetModel> MobileNetModel::Seeded() {
  std::minstd_rand random(1);
  const auto draw = [&](const std::string&, const Shape& shape) -> absl::StatusOr<AnyTensor> {
    WEFT_ASSIGN_OR_RETURN(const TensorInfo info, TensorInfo::Create(shape, DataType::kF32));
    WEFT_ASSIGN_OR_RETURN(AnyTensor tensor, AnyTensor::Create(info));
    WEFT_ASSIGN_OR_RETURN(const View<float> view, tensor.As<float>());
    // He's initialisation, under which activations keep their size from layer to layer.
    const float limit =
        shape.rank() == 1 ? 0.05f : std::sqrt(6.0f / static_cast<float>(shape.element_count(0, 3)));
    std::generate_n(view.data(), shape.element_count(),
                    [&] { return limit * (static_cast<float>(random()) * 0x1p-30f - 1); });
    return tensor;
  };
  MobileNetModel model;
  WEFT_RETURN_IF_ERROR(model.Assemble(draw, Pads::Same()));
  return model;
}

absl::StatusOr<MobileNetModel> MobileNetModel::Read(const std::string& folder) {
  const auto path = [&](const std::string& name) {
    return absl::StrCat(folder, "/", name, ".npy");
  };
  WEFT_ASSIGN_OR_RETURN(const Tensor<float> same, ReadFloats(path("same_padding")));
  WEFT_RETURN_IF_ERROR(ExpectShape(path("same_padding"), same.shape(), {1}));
  MobileNetModel model;
  WEFT_RETURN_IF_ERROR(
      model.Assemble([&](const std::string& name, const Shape&) { return ReadNpy(path(name)); },
                     same(0) != 0 ? Pads::Same() : Pads::All(1)));

  std::ifstream labels(folder + "/labels.txt");
  for (std::string label; std::getline(labels, label);) model.labels.push_back(label);
  if (access(path("check.logits").c_str(), F_OK) == 0) {
    model.check.emplace();
    WEFT_ASSIGN_OR_RETURN(model.check->input, ReadFloats(path("check.input"), kNhwc));
    WEFT_ASSIGN_OR_RETURN(model.check->logits, ReadFloats(path("check.logits"), kNhwc));
  }
  return model;
}

absl::StatusOr<Tensor<float>> MobileNetInput(const Tensor<uint8_t>& photo) {
  constexpr FeatureShape kSize = MobileNetModel::kInput;
  constexpr double kCropFraction = 0.875;
  const FeatureShape size = FeatureShape::Of(photo.shape(), kNhwc);
  const double step =
      kCropFraction * static_cast<double>(std::min(size.width, size.height)) / kSize.width;
  // Each output is the mean of the pixels that its square touches.
  const auto span = [step](int64_t index, int64_t extent) {
    const double start =
        (static_cast<double>(extent) + static_cast<double>(2 * index - kSize.width) * step) / 2;
    const auto first = static_cast<int64_t>(start);
    return std::pair(first, std::clamp<int64_t>(std::llround(start + step), first + 1, extent));
  };
  WEFT_ASSIGN_OR_RETURN(Tensor<float> input, Tensor<float>::CreateImage(kSize));
  for (int64_t index = 0; index < input.shape().element_count(); ++index) {
    const Coordinates at = input.shape().CoordinatesOf(index);
    const auto [left, right] = span(at[1], size.width);
    const auto [top, bottom] = span(at[2], size.height);
    int64_t sum = 0;
    for (int64_t y = top; y < bottom; ++y) {
      for (int64_t x = left; x < right; ++x) sum += photo(at[0], x, y);
    }
    input[at] =
        static_cast<float>(sum) / static_cast<float>((right - left) * (bottom - top)) / 127.5f - 1;
  }
  return input;
}

}  // namespace weft::examples
