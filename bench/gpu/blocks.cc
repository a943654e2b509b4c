// MobileNetV1's separable blocks in f32, and their depthwise layers alone. blocks_torch.py is the
// peer.

#include <cstdint>
#include <string>

#include "tensor/status_macros.h"

import weft.bench.gpu.session;
import weft.gles.conv;
import weft.gles.tensor;

namespace weft::bench::gpu {
namespace {

struct Block {
  int64_t side;
  int64_t inputs;
  int64_t outputs;
  int64_t stride;
};

// The network's 13 blocks have these 9 shapes.
constexpr Block kBlocks[] = {{112, 32, 64, 1},  {112, 64, 128, 2},  {56, 128, 128, 1},
                             {56, 128, 256, 2}, {28, 256, 256, 1},  {28, 256, 512, 2},
                             {14, 512, 512, 1}, {14, 512, 1024, 2}, {7, 1024, 1024, 1}};

absl::StatusOr<Tensor<float>> Values(const Shape& shape, uint32_t seed, float magnitude) {
  WEFT_ASSIGN_OR_RETURN(auto values, Tensor<float>::Create(shape, kNhwc));
  for (int64_t i = 0; i < shape.element_count(); ++i) {
    values.data()[i] = (static_cast<float>(Noise(i + seed)) / 128 - 1) * magnitude;
  }
  return values;
}

absl::Status TimeLayer(Session& session, const std::string& name,
                       const ConvolutionLayer auto& layer, const FeatureShape& size,
                       int64_t products_per_pixel) {
  if (!session.Wants(name)) return absl::OkStatus();
  const gles::Context& context = session.context();
  WEFT_ASSIGN_OR_RETURN(const gles::PackedConvolution packed, Pack(layer, context));
  WEFT_ASSIGN_OR_RETURN(const FeatureShape made, packed.signature().OutputShape(size));
  WEFT_ASSIGN_OR_RETURN(const auto host, Values(size.In(kNhwc), 0, 2));
  WEFT_ASSIGN_OR_RETURN(const auto input, gles::ToDevice(context, host));
  WEFT_ASSIGN_OR_RETURN(auto output, gles::Tensor<float>::CreateImage(context, made));
  const auto run = [&] { return packed.Run(input, output); };
  WEFT_RETURN_IF_ERROR(run());
  Work work{.bytes = 4 * (input.shape().element_count() + output.shape().element_count()),
            .operations = 2 * products_per_pixel * output.shape().element_count(1),
            .tolerance = 1e-3};
  WEFT_ASSIGN_OR_RETURN(work.sample, Sample(output));
  return session.Time(name, work, run);
}

absl::Status Blocks(Session& session) {
  for (const int64_t batch : {1, 32}) {
    for (const auto& [side, inputs, outputs, stride] : kBlocks) {
      WEFT_ASSIGN_OR_RETURN(const auto taps, Values({inputs, 3, 3}, 1000, 0.5f));
      WEFT_ASSIGN_OR_RETURN(const auto tap_bias, Values({inputs}, 2000, 0.5f));
      WEFT_ASSIGN_OR_RETURN(const auto matrix, Values({inputs, outputs}, 3000, 0.0625f));
      WEFT_ASSIGN_OR_RETURN(const auto bias, Values({outputs}, 4000, 0.5f));
      const Sliding sliding{.stride = stride, .pads = Pads::All(1)};
      const Separable block{
          .depthwise = {.weights = {taps},
                        .bias = tap_bias,
                        .sliding = sliding,
                        .activation = Activation::Relu6()},
          .pointwise = {.weights = {matrix}, .bias = bias, .activation = Activation::Relu6()}};
      const FeatureShape size{side, side, inputs, batch};
      const std::string shape =
          absl::StrCat("/n", batch, "/", side, "x", side, "x", inputs, "/s", stride);
      WEFT_RETURN_IF_ERROR(TimeLayer(session, absl::StrCat("block", shape, "/", outputs), block,
                                     size, inputs * (9 + outputs)));
      WEFT_RETURN_IF_ERROR(TimeLayer(session, "depthwise" + shape,
                                     Depthwise{.weights = {taps}, .sliding = sliding}, size,
                                     inputs * 9));
    }
  }
  return absl::OkStatus();
}

const Suite kSuite("blocks", Blocks);

}  // namespace
}  // namespace weft::bench::gpu
