module;

#include <cstdint>
#include <string_view>

module weft.gles.conv.dense;

import weft.gles.conv.choice;

namespace weft::gles::internal {
namespace {

// What the left factor of the product is made of, as the macro SOURCE.
enum Source { kPixels, kWindows, kDepthwise };

// A matrix product of pixels by output channels, tiled as DenseTile describes. An invocation makes
// the left factor a quad at a time, for MADE pixels, so a depthwise stage's results never reach
// memory.
constexpr std::string_view kFactors = R"(
layout(local_size_x = INVOCATIONS) in;
#if ONE_CHUNK
#define DEPTH_QUADS CHUNK
#else
#define DEPTH_QUADS u[7].y
#endif
#define INPUT_QUADS u[7].z
const int kGroupPixels = ROWS * PIXELS;
const int kGroupQuads = COLUMNS * QUADS;

ivec4 place[MADE];  // The window's corner, and the input's and the output's pixel.
QUAD made[MADE];
QUAD weights[QUADS * 4];
QUAD sums[PIXELS * QUADS];

// The remainder and the quotient.
ivec2 Split(int index, int count) {
  return ivec2(uint(index) % uint(count), uint(index) / uint(count));
}

// The group's first pixel and quad. Groups that share pixels run together, for the cache's sake.
ivec2 GroupStart() {
  ivec2 group = Split(GroupIndex(), (OUTPUT_QUADS + kGroupQuads - 1) / kGroupQuads);
  return group.yx * ivec2(kGroupPixels, kGroupQuads);
}

// Deals indices out as (pixel, quad), so that neighbours are neighbours in memory.
ivec2 Deal(int index, int pixels, int quads, int planar) {
  return planar == 1 ? Split(index, pixels) : Split(index, quads).yx;
}

ivec4 PlaceOf(int pixel, out int residual_pixel) {
  ivec2 x_row = Split(min(pixel, ITEMS - 1), OUTPUT_SIZE.x);
  ivec3 at = ivec3(x_row.x, Split(x_row.y, OUTPUT_SIZE.y));
  ivec2 corner = at.xy * kStride - PAD;
  residual_pixel = ResidualPixel(at);
  return ivec4(corner, InputPixel(ivec3(corner, at.z)), OutputPixel(at));
}

// Makes quad `k` of the left factor. Past the last one it is 0.
void Make(int k) {
  int quad = k;
  bool real = k < INPUT_QUADS;
#if SOURCE == 1
  ivec2 quad_tap = Split(k, INPUT_QUADS);
  ivec2 tap = Split(quad_tap.y, kKernel.x);
  quad = quad_tap.x;
  real = tap.y < kKernel.y;
#endif
  if (!real) {
    for (int i = 0; i < MADE; ++i) made[i] = QUAD(0);
    return;
  }
  InputLANES lanes = InputLanes(quad);
#if SOURCE == 0
  for (int i = 0; i < MADE; ++i) made[i] = Input(place[i].z, lanes) - INPUT_ZERO(LAST);
#elif SOURCE == 1
  for (int i = 0; i < MADE; ++i) {
    made[i] = Tap(LAST, place[i].z, place[i].xy, tap * kDilation, lanes);
  }
#else
  for (int i = 0; i < MADE; ++i) made[i] = Bias(FIRST, quad);
  for (int ky = 0; ky < kKernel.y; ++ky) {
    for (int kx = 0; kx < kKernel.x; ++kx) {
      QUAD weight = Weight(WEIGHTS_AT(FIRST) + (ky * kKernel.x + kx) * INPUT_QUADS + quad);
      for (int i = 0; i < MADE; ++i) {
        made[i] += Tap(FIRST, place[i].z, place[i].xy, ivec2(kx, ky) * kDilation, lanes) * weight;
      }
    }
  }
  for (int i = 0; i < MADE; ++i) made[i] = Finish(FIRST, quad, made[i]) - INPUT_ZERO(LAST);
#endif
}

// Where the weights of an output quad start. Those of each input channel are PANEL further on.
int WeightsOf(int quad) {
  ivec2 at = Split(min(quad, OUTPUT_QUADS - 1), PANEL);
  return WEIGHTS_AT(LAST) + at.y * DEPTH_QUADS * 4 * PANEL + at.x;
}

// One slice starts from the bias.
void StartSums(int first_quad, bool biased) {
  for (int j = 0; j < QUADS; ++j) {
    QUAD bias = Bias(LAST, min(first_quad + j * COLUMNS, OUTPUT_QUADS - 1));
    for (int i = 0; i < PIXELS; ++i) sums[i * QUADS + j] = mix(QUAD(0), bias, bvec4(biased));
  }
}

// A macro, so that the indices are plainly constant and `sums` stays in registers.
#define MULTIPLY(i, left)                                    \
  for (int j = 0; j < QUADS; ++j) {                          \
    QUAD sum = sums[i * QUADS + j];                          \
    sum += left.x * weights[j * 4];                          \
    sum += left.y * weights[j * 4 + 1];                      \
    sum += left.z * weights[j * 4 + 2];                      \
    sums[i * QUADS + j] = sum + left.w * weights[j * 4 + 3]; \
  }

void Emit(ivec2 pixel_quad, int output_pixel, int residual_pixel, QUAD sum) {
  if (pixel_quad.x < ITEMS && pixel_quad.y < OUTPUT_QUADS) {
    Store(output_pixel, pixel_quad.y, FinishLast(pixel_quad.y, sum, residual_pixel));
  }
}
)";

// Each invocation makes its own left factor.
constexpr std::string_view kAlone = R"(
void main() {
  ivec2 mine = GroupStart() + Deal(int(gl_LocalInvocationID.x), ROWS, COLUMNS, INPUT_PLANAR);
  int residual_pixels[PIXELS];
  int weights_at[QUADS];
  for (int i = 0; i < PIXELS; ++i) place[i] = PlaceOf(mine.x + i * ROWS, residual_pixels[i]);
  for (int j = 0; j < QUADS; ++j) weights_at[j] = WeightsOf(mine.y + j * COLUMNS);
  StartSums(mine.y, true);
  for (int k = 0; k < DEPTH_QUADS; ++k) {
    Make(k);
    for (int j = 0; j < QUADS * 4; ++j) {
      weights[j] = Weight(weights_at[j / 4] + (k * 4 + j % 4) * PANEL);
    }
    for (int i = 0; i < PIXELS; ++i) MULTIPLY(i, made[i])
  }
  for (int i = 0; i < PIXELS; ++i) {
    for (int j = 0; j < QUADS; ++j) {
      ivec2 at = mine + ivec2(i * ROWS, j * COLUMNS);
      Emit(at, place[i].w, residual_pixels[i], sums[i * QUADS + j]);
    }
  }
}
)";

// The group makes the left factor a chunk at a time, into one half of `tile` while it multiplies
// from the other.
constexpr std::string_view kTogether = R"(
const int kPitch = kGroupPixels | 1;  // Odd, which spreads a pixel's quads over the banks.
const int kStaged = STAGE_WEIGHTS * CHUNK * 4 * kGroupQuads;
const int kHalf = ONE_CHUNK == 1 ? 0 : CHUNK * kPitch + kStaged;
const int kMakers = INVOCATIONS / CHUNK;  // The invocations that make each quad of a chunk.
// Where the pixels do not divide among them, some make the last one again.
#define MADE_PIXEL(i)                                         \
  ((i + 1) * kMakers <= kGroupPixels ? making.x + i * kMakers \
                                     : min(making.x + i * kMakers, kGroupPixels - 1))
const int kFetched = max(1, kStaged / INVOCATIONS);

shared QUAD tile[SHARED_QUADS];
shared ivec4 places[kGroupPixels];
shared int residual_pixels[kGroupPixels];

void main() {
  int self = int(gl_LocalInvocationID.x);
  ivec2 start = GroupStart();
  for (int first = 0; first < kGroupPixels; first += INVOCATIONS) {
    int i = first + self;
    if (i < kGroupPixels) {
      int residual_pixel;
      places[i] = PlaceOf(start.x + i, residual_pixel);
      residual_pixels[i] = residual_pixel;
    }
  }
  memoryBarrierShared();
  barrier();

  ivec2 in_slice = Split(self, ROWS * COLUMNS);
  int slice = SLICES == 1 ? 0 : in_slice.y;
#if ROWS > 1 && COLUMNS > 1 && !OUTPUT_PLANAR
  // Four neighbours take two pixels by two quads. Each read of shared memory is then the same for
  // two of them, which NVIDIA serves in half the time.
  ivec2 mine = Deal(in_slice.x >> 1, ROWS, COLUMNS, 0) * ivec2(2, 1) + ivec2(self & 1, 0);
#else
  ivec2 mine = Deal(in_slice.x, ROWS, COLUMNS, OUTPUT_PLANAR);
#endif
  ivec2 making = Deal(self, kMakers, CHUNK, INPUT_PLANAR);
  bool makes = kMakers <= kGroupPixels || making.x < kGroupPixels;
#if STAGE_WEIGHTS
  ivec2 fetching = Split(self & (kStaged - 1), kGroupQuads);
  int fetch_at = WeightsOf(start.y + fetching.x) + fetching.y * PANEL;
  QUAD fetched[kFetched];
#else
  int weights_at[QUADS];
  for (int j = 0; j < QUADS; ++j) weights_at[j] = WeightsOf(start.y + mine.y + j * COLUMNS);
#endif
  StartSums(start.y + mine.y, slice == 0);

  // The first round only makes, and the last only multiplies.
  int half_at = 0;
  for (int k = -CHUNK; k < DEPTH_QUADS; k += CHUNK) {
    int next = k + CHUNK;
    if (next < DEPTH_QUADS) {
#if STAGE_WEIGHTS
      for (int i = 0; i < kFetched; ++i) {
        fetched[i] = Weight(fetch_at + (next * 4 + i * (INVOCATIONS / kGroupQuads)) * PANEL);
      }
#endif
      if (makes) {
        for (int i = 0; i < MADE; ++i) place[i] = places[MADE_PIXEL(i)];
        Make(next + making.y);
      }
    }
    if (k >= 0) {
      for (int turn = 0; turn < CHUNK / SLICES; ++turn) {
        int quad = slice * (CHUNK / SLICES) + turn;
        for (int j = 0; j < QUADS * 4; ++j) {
#if STAGE_WEIGHTS
          weights[j] = tile[half_at + CHUNK * kPitch + (quad * 4 + j % 4) * kGroupQuads + mine.y +
                            j / 4 * COLUMNS];
#else
          weights[j] = Weight(weights_at[j / 4] + ((k + quad) * 4 + j % 4) * PANEL);
#endif
        }
        for (int i = 0; i < PIXELS; ++i) {
          QUAD left = tile[half_at + quad * kPitch + mine.x + i * ROWS];
          MULTIPLY(i, left)
        }
      }
    }
    half_at = kHalf - half_at;
    if (next < DEPTH_QUADS) {
      if (makes) {
        int at = half_at + making.y * kPitch;
        for (int i = 0; i < MADE; ++i) tile[at + MADE_PIXEL(i)] = made[i];
      }
#if STAGE_WEIGHTS
      if (kStaged >= INVOCATIONS || self < kStaged) {
        int at = half_at + CHUNK * kPitch + self;
        for (int i = 0; i < kFetched; ++i) tile[at + i * INVOCATIONS] = fetched[i];
      }
#endif
    }
    memoryBarrierShared();
    barrier();
  }

  const int kOutputs = kGroupPixels * kGroupQuads;
  for (int i = 0; i < PIXELS * QUADS; ++i) {
    ivec2 at = mine + ivec2(i / QUADS * ROWS, i % QUADS * COLUMNS);
#if SLICES == 1
    Emit(start + at, places[at.x].w, residual_pixels[at.x], sums[i]);
#else
    tile[slice * kOutputs + at.x * kGroupQuads + at.y] = sums[i];
#endif
  }
#if SLICES > 1
  memoryBarrierShared();
  barrier();
  for (int first = 0; first < kOutputs; first += INVOCATIONS) {
    int i = first + self;
    if (i >= kOutputs) return;
    QUAD sum = tile[i];
    for (int other = 1; other < SLICES; ++other) sum += tile[other * kOutputs + i];
    ivec2 at = Split(i, kGroupQuads).yx;
    Emit(start + at, places[at.x].w, residual_pixels[at.x], sum);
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
  if (!tile.Fits(context.limits(), work.depth_quads)) {
    return absl::InvalidArgumentError(absl::StrCat("the dense tile ", ToString(tile),
                                                   " does not fit this device and a depth of ",
                                                   work.depth_quads, " quads"));
  }

  words.items = Int(work.pixels);
  words.extra[0] = Int(work.depth_quads);
  words.extra[1] = Int(QuadsOf(pass.stage.input_channels));
  return Launch(
      pass, {kFactors, tile.chunk > 0 ? kTogether : kAlone},
      {{"ONE_CHUNK", tile.chunk == work.depth_quads},
       {"INPUT_PLANAR", words.input.planar()},
       {"OUTPUT_PLANAR", words.output.planar()},
       {"SOURCE", source},
       {"PIXELS", tile.pixels},
       {"QUADS", tile.quads},
       {"ROWS", tile.rows},
       {"COLUMNS", tile.columns},
       {"SLICES", tile.slices},
       {"INVOCATIONS", tile.invocations()},
       {"CHUNK", tile.chunk},
       {"MADE", tile.chunk > 0 ? CeilDivide(tile.group_pixels(), tile.invocations() / tile.chunk)
                               : tile.pixels},
       {"STAGE_WEIGHTS", tile.stage_weights},
       {"SHARED_QUADS", tile.SharedQuads(work.depth_quads)}},
      Groups::Folded(CeilDivide(work.pixels, tile.group_pixels()) *
                     CeilDivide(work.output_quads, tile.group_quads())));
}

}  // namespace weft::gles::internal
