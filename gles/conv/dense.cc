module;

#include <cstdint>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

module weft.gles.conv.dense;

namespace weft::gles::internal {
namespace {

// What the left factor of the product is made of.
enum Source { kPixels, kWindows, kDepthwise };

// A matrix product of pixels by output channels, tiled as DenseTile describes. The group makes the
// left factor a chunk at a time, into one half of `tile` while it multiplies from the other, so a
// depthwise stage's results never leave shared memory.
constexpr std::string_view kDense = R"(
layout(local_size_x = INVOCATIONS) in;
#define DEPTH_QUADS u[7].y
#define INPUT_QUADS u[7].z
#if SIDE
const ivec2 kKernel = ivec2(SIDE), kDilation = ivec2(1);
#else
#define kKernel u[5].xy
#define kDilation u[6].zw
#endif

const int kGroupPixels = ROWS * PIXELS;
const int kGroupQuads = COLUMNS * QUADS;
const int kPitch = kGroupPixels + 1;  // Odd, which spreads a pixel's quads over the banks.
const int kStaged = STAGE_WEIGHTS * CHUNK * 4 * kGroupQuads;
const int kHalf = CHUNK * kPitch + kStaged;
const int kMakers = INVOCATIONS / CHUNK;  // The invocations that make each quad of a chunk.
const int kMade = (kGroupPixels + kMakers - 1) / kMakers;

shared QUAD tile[SHARED_QUADS];
shared ivec4 places[kGroupPixels];  // The window's corner, and the input's and the output's pixel.
shared int residual_pixels[kGroupPixels];

QUAD made[kMade];

// Makes quad `k` of the left factor, for every kMakers-th pixel from `first`.
void Make(int first, int k) {
  int quad = k;
  bool real = k < INPUT_QUADS;
#if SOURCE == 1
  int tap = k / INPUT_QUADS;
  quad -= tap * INPUT_QUADS;
  ivec2 step = ivec2(tap % kKernel.x, tap / kKernel.x) * kDilation;
  real = tap < kKernel.x * kKernel.y;
#endif
  for (int i = 0; i < kMade; ++i) made[i] = QUAD(0);
  if (!real || first >= kGroupPixels) return;
  InputLANES lanes = InputLanes(quad);
  ivec4 place[kMade];
  for (int i = 0; i < kMade; ++i) place[i] = places[first + i * kMakers];
#if SOURCE == 0
  for (int i = 0; i < kMade; ++i) made[i] = Input(place[i].z, lanes) - INPUT_ZERO(LAST);
#elif SOURCE == 1
  for (int i = 0; i < kMade; ++i) made[i] = Tap(LAST, place[i].z, place[i].xy, step, lanes);
#else
  for (int ky = 0; ky < kKernel.y; ++ky) {
    for (int kx = 0; kx < kKernel.x; ++kx) {
      QUAD weight = Weight(WEIGHTS_AT(FIRST) + (ky * kKernel.x + kx) * INPUT_QUADS + quad);
      for (int i = 0; i < kMade; ++i) {
        made[i] += Tap(FIRST, place[i].z, place[i].xy, ivec2(kx, ky) * kDilation, lanes) * weight;
      }
    }
  }
  for (int i = 0; i < kMade; ++i) made[i] = Finish(FIRST, quad, made[i]) - INPUT_ZERO(LAST);
#endif
}

// Where the weights of an output quad start. Those of each input channel are PANEL further on.
int WeightsOf(int quad) {
  uint real = uint(min(quad, OUTPUT_QUADS - 1));
  return WEIGHTS_AT(LAST) + int(real / uint(PANEL)) * DEPTH_QUADS * 4 * PANEL +
         int(real % uint(PANEL));
}

#if STAGE_WEIGHTS
const int kFetched = (kStaged + INVOCATIONS - 1) / INVOCATIONS;
QUAD fetched[kFetched];
void Fetch(int self, int first_quad, int k) {
  for (int i = 0; i < kFetched; ++i) {
    int item = (self + i * INVOCATIONS) & (kStaged - 1);
    fetched[i] = Weight(WeightsOf(first_quad + (item & (kGroupQuads - 1))) + (k * 4 + int(uint(item) / uint(kGroupQuads))) * PANEL);
  }
}
#endif

void Emit(int pixel, int first_pixel, int quad, QUAD sum) {
  if (pixel < ITEMS - first_pixel && quad < OUTPUT_QUADS) {
    Store(places[pixel].w, quad, FinishLast(quad, sum, residual_pixels[pixel]));
  }
}

// Splits an index into (fast, slow).
ivec2 Split(int index, int count) { return ivec2(uint(index) % uint(count), uint(index) / uint(count)); }

void main() {
  int self = int(gl_LocalInvocationID.x);
  // Groups that share their pixels run side by side, and so find them in the cache.
  ivec2 group = Split(GroupIndex(), (OUTPUT_QUADS + kGroupQuads - 1) / kGroupQuads);
  int first_quad = group.x * kGroupQuads;
  int first_pixel = group.y * kGroupPixels;
  for (int i = self; i < kGroupPixels; i += INVOCATIONS) {
    ivec2 x_row = Split(min(first_pixel + i, ITEMS - 1), OUTPUT_SIZE.x);
    ivec3 at = ivec3(x_row.x, Split(x_row.y, OUTPUT_SIZE.y));
    ivec2 corner = at.xy * u[5].zw - PAD;
    places[i] = ivec4(corner, InputPixel(ivec3(corner, at.z)), OutputPixel(at));
    residual_pixels[i] = ResidualPixel(at);
  }
  memoryBarrierShared();
  barrier();

  // These are (pixel, quad) pairs, in which neighbouring invocations are neighbours in memory.
  ivec2 in_slice = Split(self, ROWS * COLUMNS);
  ivec2 mine = bool(PLANAR) ? Split(in_slice.x, ROWS) : Split(in_slice.x, COLUMNS).yx;
  ivec2 making = bool(PLANAR) ? Split(self, kMakers) : Split(self, CHUNK).yx;
  int slice = SLICES == 1 ? 0 : in_slice.y;

  int weights_at[QUADS];
  for (int j = 0; j < QUADS; ++j) weights_at[j] = WeightsOf(first_quad + mine.y + j * COLUMNS);
  QUAD sums[PIXELS * QUADS];
  for (int i = 0; i < PIXELS * QUADS; ++i) sums[i] = QUAD(0);

  // The first round only makes, and the last only multiplies.
  int half_at = 0;
  for (int k = -CHUNK; k < DEPTH_QUADS; k += CHUNK) {
    Make(making.x, k + CHUNK < DEPTH_QUADS ? k + CHUNK + making.y : DEPTH_QUADS);
#if STAGE_WEIGHTS
    Fetch(self, first_quad, min(k + CHUNK, DEPTH_QUADS - CHUNK));
#endif
    if (k >= 0) {
      for (int step = 0; step < CHUNK / SLICES; ++step) {
        int in_chunk = slice * (CHUNK / SLICES) + step;
        QUAD weights[QUADS * 4];
        for (int j = 0; j < QUADS * 4; ++j) {
#if STAGE_WEIGHTS
          weights[j] = tile[half_at + CHUNK * kPitch + (in_chunk * 4 + j % 4) * kGroupQuads + mine.y + j / 4 * COLUMNS];
#else
          weights[j] = Weight(weights_at[j / 4] + ((k + in_chunk) * 4 + j % 4) * PANEL);
#endif
        }
        for (int i = 0; i < PIXELS; ++i) {
          QUAD left = tile[half_at + in_chunk * kPitch + mine.x + i * ROWS];
          for (int j = 0; j < QUADS; ++j) {
            QUAD sum = sums[i * QUADS + j];
            sum += left.x * weights[j * 4];
            sum += left.y * weights[j * 4 + 1];
            sum += left.z * weights[j * 4 + 2];
            sums[i * QUADS + j] = sum + left.w * weights[j * 4 + 3];
          }
        }
      }
    }
    half_at = kHalf - half_at;
    if (making.x < kGroupPixels) {
      for (int i = 0; i < kMade; ++i) {
        tile[half_at + making.y * kPitch + making.x + i * kMakers] = made[i];
      }
    }
#if STAGE_WEIGHTS
    for (int i = 0; i < kFetched; ++i) tile[half_at + CHUNK * kPitch + ((self + i * INVOCATIONS) & (kStaged - 1))] = fetched[i];
#endif
    memoryBarrierShared();
    barrier();
  }

#if SLICES == 1
  for (int i = 0; i < PIXELS * QUADS; ++i) {
    Emit(mine.x + i / QUADS * ROWS, first_pixel, first_quad + mine.y + i % QUADS * COLUMNS, sums[i]);
  }
#else
  const int kOutputs = kGroupPixels * kGroupQuads;
  for (int i = 0; i < PIXELS * QUADS; ++i) {
    int pixel = mine.x + i / QUADS * ROWS;
    tile[slice * kOutputs + pixel * kGroupQuads + mine.y + i % QUADS * COLUMNS] = sums[i];
  }
  memoryBarrierShared();
  barrier();
  for (int i = self; i < kOutputs; i += INVOCATIONS) {
    QUAD sum = tile[i];
    for (int other = 1; other < SLICES; ++other) sum += tile[other * kOutputs + i];
    ivec2 at = Split(i, kGroupQuads);
    Emit(at.y, first_pixel, first_quad + at.x, sum);
  }
#endif
}
)";

}  // namespace

absl::Status RunDense(Pass& pass, const ConvolutionTiles& tiles) {
  const Context& context = pass.output.context();
  FeatureWords& words = pass.words.features;
  const WindowWords& window = words.window;
  const DenseWork work{int64_t{window.output_width} * window.output_height * pass.batches,
                       pass.stage.depth_quads, QuadsOf(pass.stage.output_channels)};
  const Source source = pass.feeder ? kDepthwise : (pass.stage.slides ? kWindows : kPixels);
  const DenseTile tile =
      tiles.dense ? *tiles.dense : ChooseDenseTile(context.info(), work, source == kDepthwise);
  if (!tile.FitsIn(context.limits()) || work.depth_quads % tile.chunk != 0) {
    return absl::InvalidArgumentError(absl::StrCat("the dense tile ", ToString(tile),
                                                   " does not fit this device and a depth of ",
                                                   work.depth_quads, " quads"));
  }

  words.items = Int(work.pixels);
  words.extra[0] = Int(work.depth_quads);
  words.extra[1] = Int(QuadsOf(pass.stage.input_channels));
  WEFT_ASSIGN_OR_RETURN(const Program* program,
                        Specialize(context, &kDense,
                                   {{"INTEGER", !IsFloat(pass.input.type())},
                                    {"INPUT_PACKED", words.input.packed()},
                                    {"OUTPUT_PACKED", words.output.packed()},
                                    {"RESIDUAL", pass.residual_kind()},
                                    {"PLANAR", words.planar()},
                                    {"SOURCE", source},
                                    {"SIDE", source == kDepthwise ? window.fixed_side() : 0},
                                    {"PANEL", kPanelQuads},
                                    {"PIXELS", tile.pixels},
                                    {"QUADS", tile.quads},
                                    {"ROWS", tile.rows},
                                    {"COLUMNS", tile.columns},
                                    {"SLICES", tile.slices},
                                    {"INVOCATIONS", tile.invocations()},
                                    {"CHUNK", tile.chunk},
                                    {"STAGE_WEIGHTS", tile.stage_weights},
                                    {"SHARED_QUADS", tile.shared_quads()}},
                                   [] { return absl::StrCat(DeclareStages(), kDense); }));
  return Launch(pass, *program,
                Groups::Folded(CeilDiv(work.pixels, tile.group_pixels()) *
                               CeilDiv(work.output_quads, tile.group_quads())));
}

}  // namespace weft::gles::internal
