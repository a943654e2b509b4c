module;

#include <algorithm>
#include <cstdint>
#include <random>
#include <string_view>

#include "tensor/status_macros.h"

module weft.examples.demo_convolution;

import weft.gles.conv;
import weft.iterate.copy;
import weft.iterate.window;
import weft.ops.conv;
import weft.reference.convolution;

namespace weft::examples {
namespace {

absl::StatusOr<Tensor<float>> Convolve(Demo& demo, std::string_view title, const Separable& block,
                                       const Tensor<float>& input, double tolerance) {
  WEFT_ASSIGN_OR_RETURN(const PackedConvolution cpu, Pack(block));
  gles::PackedConvolution gpu;
  if (demo.context()) {
    WEFT_ASSIGN_OR_RETURN(gpu, Pack(block, demo.context()));
  }
  const FeatureShape size = FeatureShape::Of(input.shape(), input.layout());
  WEFT_ASSIGN_OR_RETURN(const FeatureShape output, cpu.signature().OutputShape(size));
  return demo.Run<float, float>(
      input, {.title = absl::StrCat(title, ": ", size.width, "x", size.height, ", ", size.channels,
                                    " to ", output.channels, " channels"),
              .output = output,
              .tolerance = {.absolute = tolerance},
              .reference = [&](auto& in, auto& out) { return reference::Convolve(block, in, out); },
              .cpu = [&](auto& in, auto& out) { return cpu.Run(in, out); },
              .gles = [&](auto& in, auto& out) { return gpu.Run(in, out); }});
}

absl::StatusOr<Tensor<float>> Seeded(const Shape& shape, float magnitude) {
  WEFT_ASSIGN_OR_RETURN(Tensor<float> values, Tensor<float>::Create(shape));
  std::minstd_rand random(shape.element_count());
  std::uniform_real_distribution<float> uniform(-magnitude, magnitude);
  std::generate_n(values.data(), shape.element_count(), [&] { return uniform(random); });
  return values;
}

// What a network's stem makes of the photograph, sampled at 224x224 and scaled to [-1, 1].
absl::StatusOr<Tensor<float>> Features(const Tensor<uint8_t>& photo) {
  WEFT_ASSIGN_OR_RETURN(auto input, Tensor<float>::CreateImage({224, 224, 3}));
  for (const Coordinates at : Window::Of(input.shape())) {
    const float value =
        photo(at[0], at[1] * photo.shape()[1] / 224, at[2] * photo.shape()[2] / 224);
    input[at] = value / 127.5f - 1;
  }
  WEFT_ASSIGN_OR_RETURN(const Tensor<float> weights, Seeded({3, 3, 3, 32}, 0.5f));
  WEFT_ASSIGN_OR_RETURN(const PackedConvolution stem,
                        Pack(Conv2d{.weights = {weights},
                                    .sliding = {.stride = 2, .pads = Pads::Same()},
                                    .activation = Activation::Relu6()}));
  WEFT_ASSIGN_OR_RETURN(auto features, Tensor<float>::CreateImage({112, 112, 32}));
  WEFT_RETURN_IF_ERROR(stem.Run(input, features));
  return features;
}

}  // namespace

absl::Status Emboss(Demo& demo) {
  constexpr float kRelief[3][3] = {{-2, -1, 0}, {-1, 1, 1}, {0, 1, 2}};
  constexpr float kSepia[3][3] = {{.39f, .68f, .13f}, {.31f, .56f, .11f}, {.23f, .41f, .08f}};
  // A stride of 0 gives the three channels one kernel.
  const StridedView<const float> taps(kRelief[0], Geometry{{3, 3, 3}, {0, 4, 12}});
  const Separable block{.depthwise = {.weights = {taps}, .sliding = {.pads = Pads::Same()}},
                        .pointwise = {.weights = {View<const float>(kSepia[0], {3, 3})},
                                      .activation = Activation::Clamp(0, 255)}};

  WEFT_ASSIGN_OR_RETURN(auto input, Tensor<float>::Create(demo.photo().shape(), kNhwc));
  WEFT_RETURN_IF_ERROR(Copy(demo.photo(), input));
  WEFT_ASSIGN_OR_RETURN(
      const Tensor<float> picture,
      Convolve(demo, "Separable convolution (emboss, sepia)", block, input, 1e-3));
  return demo.Save("emboss", picture);
}

absl::Status MobileNetBlock(Demo& demo) {
  WEFT_ASSIGN_OR_RETURN(const Tensor<float> features, Features(demo.photo()));
  WEFT_ASSIGN_OR_RETURN(const Tensor<float> taps, Seeded({32, 3, 3}, 0.5f));
  WEFT_ASSIGN_OR_RETURN(const Tensor<float> tap_bias, Seeded({32}, 0.2f));
  WEFT_ASSIGN_OR_RETURN(const Tensor<float> matrix, Seeded({32, 64}, 0.4f));
  WEFT_ASSIGN_OR_RETURN(const Tensor<float> bias, Seeded({64}, 0.2f));
  const Separable block{
      .depthwise = {.weights = {taps},
                    .bias = tap_bias,
                    .sliding = {.pads = Pads::Same()},
                    .activation = Activation::Relu6()},
      .pointwise = {.weights = {matrix}, .bias = bias, .activation = Activation::Relu6()}};
  return Convolve(demo, "MobileNet block", block, features, 1e-4).status();
}

}  // namespace weft::examples
