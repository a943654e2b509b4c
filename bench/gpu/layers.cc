// The other network operators, through each type and layout, on shapes that nothing was tuned on.
// They have no peer; the tests check their results.

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>

#include "tensor/status_macros.h"

import weft.bench.gpu.session;
import weft.gles.conv;
import weft.gles.fill;

namespace weft::bench::gpu {
namespace {

template <class T>
struct Layers {
  // Broadcast weights: their values do not affect the time.
  static Weights WeightsOf(const Shape& shape) {
    static constexpr T kWeight = 1;
    return {.values = StridedView<const T>(&kWeight, Geometry{shape, {}}),
            .quantization = kQuantized ? Quantization(0.01f) : Quantization()};
  }
  static Depthwise Filter(int64_t channels, int64_t side, Sliding sliding = {}) {
    sliding.pads = Pads::Same();
    return {
        .weights = WeightsOf({channels, side, side}), .sliding = sliding, .quantized = kQuantized};
  }
  static Pointwise Mix(int64_t inputs, int64_t outputs, Residual residual = Residual::kNone) {
    return {.weights = WeightsOf({inputs, outputs}), .residual = residual, .quantized = kQuantized};
  }

  absl::Status Time(const char* what, const FeatureShape& size, const FeatureShape& made,
                    int64_t products_per_pixel, auto run) {
    const std::string name = absl::StrCat("layer/", what, "/", kDataTypeOf<T>, "/", layout, "/",
                                          size.width, "x", size.height, "x", size.channels);
    if (!session.Wants(name)) return absl::OkStatus();
    WEFT_ASSIGN_OR_RETURN(auto input,
                          gles::Tensor<T>::Create(session.context(), size.In(layout), layout));
    WEFT_ASSIGN_OR_RETURN(auto output,
                          gles::Tensor<T>::Create(session.context(), made.In(layout), layout));
    WEFT_RETURN_IF_ERROR(gles::Fill(input, 3));
    const Work work{.bytes = input.info().total_size() + output.info().total_size(),
                    .operations = 2 * products_per_pixel * made.width * made.height};
    return session.Time(name, work, [&] { return run(input, output); });
  }

  absl::Status Convolve(const char* what, const ConvolutionLayer auto& layer, FeatureShape size,
                        const gles::ConvolutionTiles& tiles = {}) {
    WEFT_ASSIGN_OR_RETURN(const ConvolutionSpec spec, Describe(layer));
    WEFT_ASSIGN_OR_RETURN(auto packed, gles::PackedConvolution::Create(spec, session.context()));
    packed.set_tiles(tiles);
    WEFT_ASSIGN_OR_RETURN(const FeatureShape made, spec.signature.OutputShape(size));
    int64_t products = 0;
    for (const ConvolutionStage& stage : spec.stages) {
      products += stage.kernel.x * stage.kernel.y * stage.depth() * stage.output_channels;
    }
    return Time(what, size, made, products,
                [&](auto& in, auto& out) { return packed.Run(in, out); });
  }

  absl::Status Reduce(const char* what, const Pooling& pooling, FeatureShape size) {
    WEFT_ASSIGN_OR_RETURN(const FeatureShape made, OutputShape(pooling, size));
    return Time(what, size, made, 0, [&](auto& in, auto& out) { return Pool(pooling, in, out); });
  }

  absl::Status Run() {
    const FeatureShape map{481, 271, 48};
    const FeatureShape odd{481, 271, 47};
    const FeatureShape photo{1920, 1080, 3};
    const Conv2d stem{
        .weights = WeightsOf({3, 3, 3, 32}), .sliding = {.stride = 2}, .quantized = kQuantized};
    const InvertedResidual block{Mix(48, 192), Filter(192, 3), Mix(192, 48, Residual::kInput)};
    WEFT_RETURN_IF_ERROR(Convolve("depthwise3", Filter(48, 3), map));
    WEFT_RETURN_IF_ERROR(Convolve("depthwise3", Filter(47, 3), odd));
    WEFT_RETURN_IF_ERROR(Convolve("depthwise3", Filter(3, 3), photo));
    WEFT_RETURN_IF_ERROR(Convolve("depthwise3", Filter(1, 3), {3840, 2160, 1}));
    WEFT_RETURN_IF_ERROR(Convolve("depthwise5", Filter(48, 5), map));
    WEFT_RETURN_IF_ERROR(Convolve("depthwise7", Filter(48, 7), map));
    WEFT_RETURN_IF_ERROR(Convolve("dilated3", Filter(48, 3, {.dilation = 2}), map));
    WEFT_RETURN_IF_ERROR(Convolve("pointwise", Mix(48, 96), map));
    WEFT_RETURN_IF_ERROR(Convolve("pointwise", Mix(47, 95), odd));
    WEFT_RETURN_IF_ERROR(Convolve("classifier", Mix(1280, 1001), {1, 1, 1280}));
    WEFT_RETURN_IF_ERROR(
        Convolve("separable", Separable{Filter(16, 3), Mix(16, 16)}, {960, 540, 16}));
    WEFT_RETURN_IF_ERROR(Convolve("inverted_residual", block, map));
    WEFT_RETURN_IF_ERROR(Convolve("inverted_apart", block, map, {.fuse = false}));
    // MobileNetV2's blocks, and a camera network's.
    for (const auto& [size, middle, outputs, stride] :
         {std::tuple{FeatureShape{112, 112, 16}, 96, 24, 2},
          {{56, 56, 24}, 144, 24, 1},
          {{14, 14, 64}, 384, 64, 1},
          {{7, 7, 160}, 960, 160, 1},
          {{256, 256, 8}, 32, 8, 1},
          {{1920, 1080, 8}, 32, 8, 1},
          {{1920, 1080, 16}, 64, 24, 2}}) {
      const InvertedResidual each{Mix(size.channels, middle), Filter(middle, 3, {.stride = stride}),
                                  Mix(middle, outputs)};
      WEFT_RETURN_IF_ERROR(Convolve("inverted_residual", each, size));
      WEFT_RETURN_IF_ERROR(Convolve("inverted_apart", each, size, {.fuse = false}));
    }
    WEFT_RETURN_IF_ERROR(Convolve("stem", stem, photo));
    WEFT_RETURN_IF_ERROR(
        Reduce("max_pool", {.kind = PoolingKind::kMax, .window = 3, .stride = 2}, map));
    WEFT_RETURN_IF_ERROR(Reduce("global_pool", {}, map));
    if (kQuantized) return absl::OkStatus();
    return Time("softmax", map, map, 0, [](auto& in, auto& out) { return Softmax(in, out); });
  }

  static constexpr std::optional<Quantized> kQuantized =
      std::is_integral_v<T> ? std::optional(Quantized{}) : std::nullopt;

  Session& session;
  Layout layout;
};

absl::Status AllLayers(Session& session) {
  for (const Layout layout : {Layout::kNhwc, Layout::kNchw}) {
    WEFT_RETURN_IF_ERROR(Layers<float>{session, layout}.Run());
    WEFT_RETURN_IF_ERROR(Layers<int8_t>{session, layout}.Run());
  }
  return absl::OkStatus();
}

const Suite kSuite("layers", AllLayers);

}  // namespace
}  // namespace weft::bench::gpu
