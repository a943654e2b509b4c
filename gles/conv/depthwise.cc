module;

#include <algorithm>
#include <cstdint>
#include <string_view>

module weft.gles.conv.depthwise;

import weft.gles.conv.choice;

namespace weft::gles::internal {
namespace {

// An invocation makes WIDTH x HEIGHT outputs of one quad. With a kernel of a fixed SIDE and STRIDE
// the loops unroll, and the outputs of a row share their taps.
constexpr std::string_view kDepthwise = R"(
void main() {
  if (Item() >= uint(ITEMS)) return;
  ivec4 item = Locate(Item(), u[7].yz, bool(PLANAR));
  int quad = item.x;
  ivec3 first = ivec3(item.yz * ivec2(WIDTH, HEIGHT), item.w);
  ivec2 corner = first.xy * kStride - PAD;
  int pixel = InputPixel(ivec3(corner, first.z));
  InputLANES lanes = InputLanes(quad);

  QUAD sums[HEIGHT * WIDTH];
  for (int i = 0; i < HEIGHT * WIDTH; ++i) sums[i] = Bias(LAST, quad);
  for (int ky = 0; ky < kKernel.y; ++ky) {
    for (int column = 0; column < (WIDTH - 1) * kStride.x + kKernel.x; ++column) {
      QUAD taps[HEIGHT];
      for (int y = 0; y < HEIGHT; ++y) {
        ivec2 step = ivec2(column, ky) * kDilation + ivec2(0, y * kStride.y);
        taps[y] = Tap(LAST, pixel, corner, step, lanes);
      }
      for (int x = 0; x < WIDTH; ++x) {
        int kx = column - x * kStride.x;
        if (kx >= 0 && kx < kKernel.x) {
          QUAD weight = Weight(WEIGHTS_AT(LAST) + (ky * kKernel.x + kx) * OUTPUT_QUADS + quad);
          for (int y = 0; y < HEIGHT; ++y) sums[y * WIDTH + x] += taps[y] * weight;
        }
      }
    }
  }
  for (int i = 0; i < HEIGHT * WIDTH; ++i) {
    ivec3 at = first + ivec3(i % WIDTH, i / WIDTH, 0);
    QUAD values = Finish(LAST, quad, sums[i]);
    // Nothing reads the lanes past a narrow map's channels, so they need not be computed.
    values = mix(QUAD(0), values, lessThan(kLanes, ivec4(REAL_LANES)));
    if (all(lessThan(at.xy, OUTPUT_SIZE))) Store(OutputPixel(at), quad, values);
  }
}
)";

}  // namespace

absl::Status RunDepthwise(Pass& pass, const ConvolutionTiles& tiles) {
  const Context& context = pass.output.context();
  FeatureWords& words = pass.words.features;
  const WindowWords& window = words.window;

  const int64_t planes = QuadsOf(pass.stage.output_channels) * pass.batches;
  const DepthwiseWork work{planes * window.output_width * window.output_height, window.stride_x,
                           words.input.planar()};
  DepthwiseTile tile = tiles.depthwise.value_or(ChooseDepthwiseTile(context.info(), work));
  if (tile.width < 1 || tile.height < 1 || tile.width > 8 || tile.height > 8) {
    return absl::InvalidArgumentError(absl::StrCat("the depthwise tile is ", tile.width, "x",
                                                   tile.height, "; expected sides from 1 to 8"));
  }
  if (window.fixed_side() == 0) tile.width = 1;

  words.extra[0] = Int(CeilDivide(window.output_width, tile.width));
  words.extra[1] = Int(CeilDivide(window.output_height, tile.height));
  words.items = Int(planes * words.extra[0] * words.extra[1]);
  return Launch(pass, {kFlatLayout, kDepthwise},
                {{"PLANAR", words.input.planar()},
                 {"REAL_LANES", std::min<int64_t>(pass.stage.output_channels, 4)},
                 {"WIDTH", tile.width},
                 {"HEIGHT", tile.height}},
                FlatGroups(words.items));
}

}  // namespace weft::gles::internal
