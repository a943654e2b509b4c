module;

#include <cstdint>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

module weft.gles.conv.inverted;

namespace weft::gles::internal {
namespace {

// A group makes a tile of WIDTH x HEIGHT pixels. The expanded channels pass through shared memory
// a CHUNK at a time: over the tile with its halo, then filtered, and then into the projection's
// sums. An invocation has one quad of each chunk, and PIXELS of a column.
constexpr std::string_view kInverted = R"(
layout(local_size_x = INVOCATIONS) in;
#define MIDDLE_CHANNELS u[7].z
const ivec2 kTile = ivec2(WIDTH, HEIGHT);
const ivec2 kHalo = (kTile - 1) * STRIDE + SIDE;
const int kHaloPixels = kHalo.x * kHalo.y;
const int kMade = (kHaloPixels + SLOTS - 1) / SLOTS;
const int kPitch = CHUNK + 1;  // Odd, which spreads the pixels over the banks.

shared QUAD expanded[kHaloPixels * CHUNK];
shared QUAD filtered[WIDTH * HEIGHT * kPitch];

int slot, lane;
int sources[kMade];  // The input's pixel, or -1 in the padding.
QUAD sums[PIXELS * QUADS];

// Adds to `sum` the product of `left` and a quad of a dense stage's input channels.
#define MULTIPLY(sum, left, weights) \
  sum += left.x * weights[0], sum += left.y * weights[1], sum += left.z * weights[2], \
  sum += left.w * weights[3]
void FetchWeights(int stage, int depth_quads, int input_quad, int quad, out QUAD weights[4]) {
  int at = WEIGHTS_AT(stage) + (quad / PANEL * depth_quads + input_quad) * 4 * PANEL + quad % PANEL;
  for (int i = 0; i < 4; ++i) weights[i] = Weight(at + i * PANEL);
}

void Expand(int quad) {
  QUAD made[kMade];
  for (int i = 0; i < kMade; ++i) made[i] = Bias(EXPANSION, quad);
  for (int k = 0; k < (u[1].y + 3) >> 2; ++k) {
    QUAD weights[4];
    FetchWeights(EXPANSION, u[7].y, k, quad, weights);
    InputLANES lanes = InputLanes(k);
    for (int i = 0; i < kMade; ++i) {
      QUAD left = Input(sources[i] < 0 ? u[0].x : sources[i], lanes) - INPUT_ZERO(EXPANSION);
      MULTIPLY(made[i], left, weights);
    }
  }
  for (int i = 0; i < kMade; ++i) {
    QUAD value = Finish(EXPANSION, quad, made[i]) - INPUT_ZERO(FIRST);
    int pixel = slot + i * SLOTS;
    if (pixel < kHaloPixels)
      expanded[pixel * CHUNK + lane] = mix(value, QUAD(0), bvec4(sources[i] < 0));
  }
}

void Filter(int quad, ivec2 mine) {
  QUAD made[PIXELS];
  for (int i = 0; i < PIXELS; ++i) made[i] = Bias(FIRST, quad);
  int corner = (mine.y * kHalo.x + mine.x) * STRIDE * CHUNK + lane;
  for (int kx = 0; kx < SIDE; ++kx) {
    for (int ky = 0; ky < SIDE; ++ky) {
      QUAD weight = Weight(WEIGHTS_AT(FIRST) + (ky * SIDE + kx) * ((MIDDLE_CHANNELS + 3) >> 2) + quad);
      for (int i = 0; i < PIXELS; ++i)
        made[i] += expanded[corner + ((i * STRIDE + ky) * kHalo.x + kx) * CHUNK] * weight;
    }
  }
  bvec4 real = lessThan(quad * 4 + kLanes, ivec4(MIDDLE_CHANNELS));
  for (int i = 0; i < PIXELS; ++i) {
    QUAD value = Finish(FIRST, quad, made[i]) - INPUT_ZERO(LAST);
    filtered[(i * SLOTS + slot) * kPitch + lane] = mix(QUAD(0), value, real);
  }
}

void Project(int first_quad, int count) {
  for (int k = 0; k < count; ++k) {
    for (int j = 0; j < QUADS; ++j) {
      QUAD weights[4];
      FetchWeights(LAST, u[7].w, first_quad + k, min(lane + j * CHUNK, OUTPUT_QUADS - 1), weights);
      for (int i = 0; i < PIXELS; ++i) {
        QUAD left = filtered[(i * SLOTS + slot) * kPitch + k];
        MULTIPLY(sums[i * QUADS + j], left, weights);
      }
    }
  }
}

void main() {
  slot = int(gl_LocalInvocationID.x / uint(CHUNK));
  lane = int(gl_LocalInvocationID.x % uint(CHUNK));
  ivec2 tiles = (OUTPUT_SIZE + kTile - 1) / kTile;
  int tile = min(GroupIndex(), ITEMS - 1);
  int row = tile / tiles.x;
  ivec3 start = ivec3(ivec2(tile - row * tiles.x, row % tiles.y) * kTile, row / tiles.y);
  for (int i = 0; i < kMade; ++i) {
    int pixel = slot + i * SLOTS;
    ivec2 at = start.xy * STRIDE - PAD + ivec2(pixel % kHalo.x, pixel / kHalo.x);
    sources[i] = Inside(at) ? InputPixel(ivec3(at, start.z)) : -1;
  }
  ivec2 mine = ivec2(slot % WIDTH, slot / WIDTH * PIXELS);
  for (int j = 0; j < QUADS; ++j) {
    QUAD bias = Bias(LAST, min(lane + j * CHUNK, OUTPUT_QUADS - 1));
    for (int i = 0; i < PIXELS; ++i) sums[i * QUADS + j] = bias;
  }

  int middle_quads = (MIDDLE_CHANNELS + 3) >> 2;
  for (int first = 0; first < middle_quads; first += CHUNK) {
    int quad = min(first + lane, middle_quads - 1);
    Expand(quad);
    memoryBarrierShared();
    barrier();
    Filter(quad, mine);
    memoryBarrierShared();
    barrier();
    Project(first, min(middle_quads - first, CHUNK));
  }

  for (int i = 0; i < PIXELS; ++i) {
    ivec3 at = start + ivec3(mine.x, mine.y + i, 0);
    if (GroupIndex() >= ITEMS || any(greaterThanEqual(at.xy, OUTPUT_SIZE))) return;
    for (int j = 0; j < QUADS; ++j) {
      int quad = lane + j * CHUNK;
      if (quad < OUTPUT_QUADS)
        Store(OutputPixel(at), quad, FinishLast(quad, sums[i * QUADS + j], ResidualPixel(at)));
    }
  }
}
)";

}  // namespace

absl::Status RunInverted(Pass& pass, const InvertedTile& tile) {
  FeatureWords& words = pass.words.features;
  const WindowWords& window = words.window;
  words.items = Int(CeilDiv(window.output_width, tile.width) *
                    CeilDiv(window.output_height, tile.height) * pass.batches);
  words.extra[0] = Int(pass.expansion->depth_quads);
  words.extra[1] = Int(pass.stage.input_channels);
  words.extra[2] = Int(pass.stage.depth_quads);
  WEFT_ASSIGN_OR_RETURN(
      const Program* program,
      Specialize(pass.output.context(), &kInverted,
                 {{"INTEGER", !IsFloat(pass.input.type())},
                  {"INPUT_LOADS", words.input.loads()},
                  {"OUTPUT_PACKED", words.output.packed()},
                  {"ADDS", pass.words.residual.channels > 0},
                  {"RESIDUAL_LOADS", pass.words.residual.loads()},
                  {"ENDINGS", pass.endings()},
                  {"SIDE", window.fixed_side()},
                  {"STRIDE", window.stride_x},
                  {"PANEL", kPanelQuads},
                  {"WIDTH", tile.width},
                  {"HEIGHT", tile.height},
                  {"INVOCATIONS", int64_t{InvertedTile::kSlots} * InvertedTile::kChunk},
                  {"SLOTS", InvertedTile::kSlots},
                  {"CHUNK", InvertedTile::kChunk},
                  {"PIXELS", tile.width * tile.height / InvertedTile::kSlots},
                  {"QUADS", CeilDiv(QuadsOf(pass.stage.output_channels), InvertedTile::kChunk)}},
                 [] { return absl::StrCat(DeclareStages(), kInverted); }));
  return Launch(pass, *program, Groups::Folded(words.items));
}

}  // namespace weft::gles::internal
