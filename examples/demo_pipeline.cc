module;

#include <array>
#include <cstdint>

#include "tensor/status_macros.h"

module weft.examples.demo_pipeline;

import weft.gles.kernel;
import weft.kernel;
import weft.ops.image.colour;
import weft.ops.image.median;

namespace weft::examples {
namespace {

// Few colours, darkened where the brightness changes fast.
constexpr auto kInk = Kernel<Point{.channels = 3}, Taps{1, 1}>([](auto rgb, auto grey, auto level) {
  const auto change = Max(AbsDiff(grey(-1, 0), grey(1, 0)), AbsDiff(grey(0, -1), grey(0, 1)));
  const auto paint = [&](auto v) { return Select(change > level, v >> 2, (v & 0xe0) + 16); };
  return std::array{paint(rgb[0]), paint(rgb[1]), paint(rgb[2])};
});

Image<uint8_t> Draw(const Image<uint8_t>& photo) {
  const Image<uint8_t> flat = Median{5}(photo);
  return kInk(flat, RgbToGrey{}(flat), uint8_t{24});
}

}  // namespace

absl::Status Cartoon(Demo& demo) {
  const Job<uint8_t, uint8_t> job{
      .title = "Write-once pipeline (median, grey, ink)",
      .output = demo.photo().view().geometry().feature_shape(),
      .tolerance = {},
      .reference = [](const auto& in, auto& out) { return RunReference(Draw, in, out); },
      .cpu = [](const auto& in, auto& out) { return Run(Draw, in, out); },
      .gles = [](const auto& in, auto& out) { return Run(Draw, in, out); }};
  WEFT_ASSIGN_OR_RETURN(const Tensor<uint8_t> picture, demo.Run(demo.photo(), job));
  return demo.Save("cartoon", picture);
}

}  // namespace weft::examples
