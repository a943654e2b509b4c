module;

#include <cstdint>
#include <string_view>

module weft.gles.conv.inverted;

namespace weft::gles::internal {
namespace {

// A group makes a tile of WIDTH x HEIGHT pixels, as InvertedTile describes. For each chunk of the
// expanded channels it expands the tile's halo into shared memory, filters that, and adds the
// result's projection to sums that stay in registers.
constexpr std::string_view kInverted = R"(
layout(local_size_x = INVOCATIONS) in;
#define MIDDLE_CHANNELS u[7].z
const ivec2 kTile = ivec2(WIDTH, HEIGHT);
const int kSlots = WIDTH * HEIGHT / PIXELS;
const int kChunk = COLUMNS * SLICES;
const int kHaloPixels = HALO_WIDTH * HALO_HEIGHT;
const int kMade = (kHaloPixels + kSlots - 1) / kSlots;
const int kQuads = (OUTPUTS + COLUMNS - 1) / COLUMNS;

int slot, lane, column, slice;
int sources[kMade];  // The input's pixel, or -1 in the padding.
QUAD sums[PIXELS * kQuads];
shared QUAD expanded[kHaloPixels * kChunk];

void Meet() {
  memoryBarrierShared();
  barrier();
}

QUAD Fetch(int i, int k) {
  return Input(sources[i] < 0 ? u[0].x : sources[i], InputLanes(k)) - INPUT_ZERO(EXPANSION);
}

// Odd pitches spread the pixels over the banks of shared memory.
#if INPUT == 2
QUAD inputs[kMade * INPUTS];
#define LEFT(i, k) inputs[i * INPUTS + k]
#elif INPUT == 1
shared QUAD inputs[kHaloPixels * (INPUTS | 1)];
#define LEFT(i, k) inputs[min(slot + i * kSlots, kHaloPixels - 1) * (INPUTS | 1) + k]
#else
#define LEFT(i, k) Fetch(i, k)
#endif
#if COLUMNS > 1
shared QUAD filtered[WIDTH * HEIGHT * (kChunk | 1)];
#define FILTERED(i, k) filtered[(i * kSlots + slot) * (kChunk | 1) + k]
#else
QUAD filtered[PIXELS];
#define FILTERED(i, k) filtered[i]
#endif

// Adds to `sum` the product of `left` and a quad of a dense stage's input channels.
#define MULTIPLY(sum, left, weights) \
  sum += left.x * weights[0], sum += left.y * weights[1], sum += left.z * weights[2], \
  sum += left.w * weights[3]
void FetchWeights(int stage, int depth_quads, int input_quad, int quad, out QUAD weights[4]) {
  int panel = int(uint(quad) / uint(PANEL));
  int at = WEIGHTS_AT(stage) + (panel * depth_quads + input_quad) * 4 * PANEL + quad - panel * PANEL;
  for (int i = 0; i < 4; ++i) weights[i] = Weight(at + i * PANEL);
}

// The padding is written here once, and never again.
void Start(ivec3 corner) {
  for (int i = 0; i < kMade; ++i) {
    int pixel = slot + i * kSlots;
    int row = int(uint(pixel) / uint(HALO_WIDTH));
    ivec2 at = corner.xy + ivec2(pixel - row * HALO_WIDTH, row);
    sources[i] = pixel < kHaloPixels && Inside(at) ? InputPixel(ivec3(at, corner.z)) : -1;
    if (pixel < kHaloPixels && sources[i] < 0) expanded[pixel * kChunk + lane] = QUAD(0);
  }
  for (int i = 0; i < PIXELS * kQuads; ++i) sums[i] = QUAD(0);
#if INPUT == 2
  for (int i = 0; i < kMade; ++i) {
    for (int k = 0; k < INPUTS; ++k) LEFT(i, k) = Fetch(i, k);
  }
#elif INPUT == 1
  for (int first = 0; first < INPUTS; first += kChunk) {
    int k = min(first + lane, INPUTS - 1);
    for (int i = 0; i < kMade; ++i) {
      QUAD value = Fetch(i, k);
      if (first + lane < INPUTS && slot + i * kSlots < kHaloPixels) LEFT(i, k) = value;
    }
  }
  Meet();
#endif
}

void Expand(int quad) {
  QUAD made[kMade];
  for (int i = 0; i < kMade; ++i) made[i] = Bias(EXPANSION, quad);
  // A long loop gets a count that the compiler cannot see, so that it is not unrolled whole.
  for (int k = 0; k < (INPUT == 2 || INPUTS * kMade <= 48 ? INPUTS : (u[1].y + 3) >> 2); ++k) {
    QUAD weights[4];
    FetchWeights(EXPANSION, u[7].y, k, quad, weights);
    for (int i = 0; i < kMade; ++i) {
      QUAD left = LEFT(i, k);
      MULTIPLY(made[i], left, weights);
    }
  }
  for (int i = 0; i < kMade; ++i) {
    QUAD value = Finish(EXPANSION, quad, made[i]) - INPUT_ZERO(FIRST);
    if (sources[i] >= 0) expanded[(slot + i * kSlots) * kChunk + lane] = value;
  }
}

void Filter(int quad, ivec2 mine) {
  QUAD made[PIXELS];
  for (int i = 0; i < PIXELS; ++i) made[i] = Bias(FIRST, quad);
  int corner = (mine.y * kStride.y * HALO_WIDTH + mine.x * kStride.x) * kChunk + lane;
  for (int kx = 0; kx < kKernel.x; ++kx) {
    for (int ky = 0; ky < kKernel.y; ++ky) {
      int tap = ky * kKernel.x + kx;
      QUAD weight = Weight(WEIGHTS_AT(FIRST) + tap * ((MIDDLE_CHANNELS + 3) >> 2) + quad);
      for (int i = 0; i < PIXELS; ++i) {
        int row = i * kStride.y + ky * kDilation.y;
        made[i] += expanded[corner + (row * HALO_WIDTH + kx * kDilation.x) * kChunk] * weight;
      }
    }
  }
  // Lanes past the last channel meet weights of 0, which would not cancel a NaN.
  bvec4 real = lessThan(quad * 4 + kLanes, ivec4(MIDDLE_CHANNELS));
  for (int i = 0; i < PIXELS; ++i) {
    QUAD value = Finish(FIRST, quad, made[i]) - INPUT_ZERO(LAST);
    FILTERED(i, lane) = RAGGED == 1 ? mix(QUAD(0), value, real) : value;
  }
}

// Quad `k` of the chunk that starts at `first`.
void Project(int first, int k) {
  for (int j = 0; j < kQuads; ++j) {
    QUAD weights[4];
    FetchWeights(LAST, u[7].w, first + k, min(column + j * COLUMNS, OUTPUTS - 1), weights);
    for (int i = 0; i < PIXELS; ++i) {
      QUAD left = FILTERED(i, k);
      MULTIPLY(sums[i * kQuads + j], left, weights);
    }
  }
}

void Emit(ivec3 at, int quad, QUAD sum) {
  if (GroupIndex() < ITEMS && quad < OUTPUTS && all(lessThan(at.xy, OUTPUT_SIZE)))
    Store(OutputPixel(at), quad, FinishLast(quad, sum + Bias(LAST, quad), ResidualPixel(at)));
}

void main() {
  uint self = gl_LocalInvocationID.x;
  slot = int(self / uint(kChunk));
  lane = int(self % uint(kChunk));
  column = int(self % uint(COLUMNS));
  slice = int(uint(lane) / uint(COLUMNS));
  uvec2 tiles = uvec2(OUTPUT_SIZE + kTile - 1) / uvec2(kTile);
  uint tile = uint(min(GroupIndex(), ITEMS - 1));
  uint row = tile / tiles.x;
  ivec3 start = ivec3(ivec2(tile - row * tiles.x, row % tiles.y) * kTile, row / tiles.y);
  ivec2 mine = ivec2(uint(slot) % uint(WIDTH), uint(slot) / uint(WIDTH) * uint(PIXELS));
  Start(ivec3(start.xy * kStride - PAD, start.z));

  int middle_quads = (MIDDLE_CHANNELS + 3) >> 2;
  for (int first = 0; first < middle_quads; first += kChunk) {
    int left = middle_quads - first;
    if (lane < left) Expand(first + lane);
    Meet();
    if (lane < left) Filter(first + lane, mine);
#if COLUMNS == 1
    if (lane < left) Project(first, lane);
    Meet();
#else
    Meet();
    for (int k = slice * COLUMNS; k < min((slice + 1) * COLUMNS, left); ++k) Project(first, k);
#endif
  }

  start.xy += mine;
  for (int j = 0; j < kQuads; ++j) {
    int quad = column + j * COLUMNS;
#if SLICES == 1
    for (int i = 0; i < PIXELS; ++i) Emit(start + ivec3(0, i, 0), quad, sums[i * kQuads + j]);
#else
    if (j > 0) Meet();
    for (int i = 0; i < PIXELS; ++i)
      expanded[(i * kSlots + slot) * kChunk + lane] = sums[i * kQuads + j];
    Meet();
    for (int i = slice; i < PIXELS; i += SLICES) {
      QUAD sum = QUAD(0);
      for (int other = 0; other < SLICES; ++other)
        sum += expanded[(i * kSlots + slot) * kChunk + other * COLUMNS + column];
      Emit(start + ivec3(0, i, 0), quad, sum);
    }
#endif
  }
}
)";

}  // namespace

absl::Status RunInverted(Pass& pass, const InvertedWork& work, const InvertedTile& tile) {
  if (!Fits(tile, pass.output.context().limits(), work)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the inverted tile ", ToString(tile), " does not fit this device and block"));
  }
  FeatureWords& words = pass.words.features;
  words.items = Int(work.GroupsOf(tile));
  words.extra[0] = Int(pass.expansion->depth_quads);
  words.extra[1] = Int(pass.stage.input_channels);
  words.extra[2] = Int(pass.stage.depth_quads);
  return Launch(pass, {kInverted},
                {{"INPUTS", work.input_quads},
                 {"OUTPUTS", work.output_quads},
                 {"RAGGED", !work.integer && pass.stage.input_channels % 4 != 0},
                 {"WIDTH", tile.width},
                 {"HEIGHT", tile.height},
                 {"HALO_WIDTH", work.x.Halo(tile.width)},
                 {"HALO_HEIGHT", work.y.Halo(tile.height)},
                 {"PIXELS", tile.pixels},
                 {"COLUMNS", tile.columns},
                 {"SLICES", tile.slices},
                 {"INPUT", static_cast<int>(tile.input)},
                 {"INVOCATIONS", tile.invocations()}},
                Groups::Folded(words.items));
}

}  // namespace weft::gles::internal
