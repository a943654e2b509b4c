module;

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>

module weft.gles.conv.tiles;

namespace weft::gles {

int DenseTile::SharedQuads(int64_t depth_quads) const {
  const int inputs = (chunk == depth_quads ? 1 : 2) * chunk *
                     (group_pixels() + 1 + (stage_weights ? 4 * group_quads() : 0));
  return std::max(inputs, slices > 1 ? slices * group_pixels() * group_quads() : 0);
}

bool DenseTile::Fits(const Limits& limits, int64_t depth_quads) const {
  for (const int field : {quads, rows, columns, slices, std::max(chunk, 1)}) {
    if (field < 1 || field > 256 || !std::has_single_bit<unsigned>(field)) return false;
  }
  if (pixels < 1 || pixels > 32) return false;
  if (invocations() > std::min(limits.group_invocations, limits.group_size[0])) return false;
  if (chunk <= 0) return chunk == 0 && slices == 1 && !stage_weights;
  if (stage_weights && group_quads() > invocations()) return false;
  // Each pixel also has five words that say where it is.
  return depth_quads % chunk == 0 && slices <= chunk && chunk <= invocations() &&
         16 * SharedQuads(depth_quads) + 20 * group_pixels() <= limits.shared_bytes;
}

std::string ToString(const DenseTile& tile) {
  return absl::StrCat(tile.pixels, "x", tile.quads, " in ", tile.rows, "x", tile.columns, "x",
                      tile.slices, " by ", tile.chunk, tile.stage_weights ? " staged" : "");
}

namespace internal {
namespace {

// The figures for wide GPUs were measured on an NVIDIA H200. Those for the others follow
// from the guaranteed limits, and from Mali's having no fast shared memory.
bool IsWide(const DeviceInfo& device) {
  return !device.software && device.limits.group_invocations >= 1024 &&
         device.limits.shared_bytes >= 48 * 1024;
}

// It takes about this many invocations to fill a wide GPU.
constexpr int64_t kWideInvocations = 45'000;

// Under this many multiply-adds a layer's time is mostly latency, to which each dispatch adds.
constexpr int64_t kBriefProducts = 400'000'000;

bool IsBrief(const DenseWork& work) {
  return work.pixels * work.output_quads < kBriefProducts / 16 / work.depth_quads;
}

// The largest power of two up to `most` that divides the depth.
int ChunkOf(const DenseWork& work, int most) {
  return static_cast<int>(std::min<int64_t>(most, work.depth_quads & -work.depth_quads));
}

// A power of two up to `most` that covers the output channels with little to spare.
int ColumnsOf(const DenseWork& work, int most) {
  auto columns =
      static_cast<int>(std::min<uint64_t>(most, std::bit_ceil<uint64_t>(work.output_quads)));
  while (columns > 8 && (-work.output_quads & (columns - 1)) > work.output_quads / 4) columns /= 2;
  return columns;
}

// With no shared memory.
DenseTile LoneTile(const DenseWork& work) {
  if (work.output_quads == 1) return {.pixels = 1, .quads = 1, .rows = 64, .columns = 1};
  const int columns = std::max(ColumnsOf(work, 16) / 2, 1);
  return {.pixels = 2, .quads = 2, .rows = 64 / columns, .columns = columns};
}

// Small register tiles, and slices of the depth until there are invocations enough.
DenseTile BriefTile(const DenseWork& work) {
  DenseTile tile{.pixels = 4, .quads = 1, .columns = ColumnsOf(work, 32)};
  while (tile.slices < ChunkOf(work, 32) / 2 &&
         work.pixels * work.output_quads / tile.pixels * tile.slices < kWideInvocations) {
    tile.slices *= 2;
  }
  const int invocations = tile.slices <= 4 ? 128 : 256;
  tile.rows = std::max(1, invocations / tile.columns / tile.slices);
  tile.chunk =
      ChunkOf(work, std::min(std::max(16, tile.slices * tile.slices * 4), tile.slices * 16));
  return tile;
}

// Large register tiles, which keep the arithmetic units busy.
DenseTile LongTile(const DenseWork& work, bool fused) {
  const int group_quads = ColumnsOf(work, 32);
  if (fused || group_quads < 16) {
    return {.pixels = group_quads < 16 ? 4 : 8,
            .quads = 1,
            .rows = 128 / group_quads,
            .columns = group_quads,
            .chunk = ChunkOf(work, 4)};
  }
  const bool fills = work.pixels * work.output_quads / 16 >= kWideInvocations;
  return {.pixels = fills ? 8 : 12,
          .quads = 2,
          .rows = (fills ? 256 : 128) / group_quads,
          .columns = group_quads / 2,
          .chunk = ChunkOf(work, fills ? 2 : 4),
          .stage_weights = true};
}

}  // namespace

DepthwiseTile ChooseDepthwiseTile(const DeviceInfo& device, const DepthwiseWork& work) {
  if (work.stride > 1 || (IsWide(device) && work.output_quads < 8 * kWideInvocations))
    return {1, 1};
  if (work.planar) return {1, 2};
  return {2, IsWide(device) ? 2 : 1};
}

DenseTile ChooseDenseTile(const DeviceInfo& device, const DenseWork& work, bool fused) {
  if (work.output_quads <= 2 || (!IsWide(device) && !fused)) return LoneTile(work);
  const int columns = ColumnsOf(work, 32);
  DenseTile tile{.pixels = 4,
                 .quads = 1,
                 .rows = 128 / columns,
                 .columns = columns,
                 .chunk = ChunkOf(work, 4)};
  if (IsWide(device)) tile = IsBrief(work) ? BriefTile(work) : LongTile(work, fused);
  while (!tile.Fits(device.limits, work.depth_quads) && tile.chunk > tile.slices) tile.chunk /= 2;
  return tile;
}

// Each group of output channels repeats the depthwise stage, so fusing pays if there is one group,
// or if the dispatch that it saves counts for more.
bool ShouldFuse(const DeviceInfo& device, const DenseWork& work, int64_t taps) {
  if (taps > 49 || work.depth_quads > 256) return false;
  if (IsWide(device)) return work.output_quads <= 16 || IsBrief(work);
  return work.output_quads <= (device.software && !device.minimum ? 2 : 32);
}

std::optional<InvertedTile> ChooseInvertedTile(const DeviceInfo& device, const InvertedWork& work,
                                               bool forced) {
  const DenseWork& projection = work.projection;
  // These also keep an invocation's loops under llvmpipe's limit.
  if (work.input_quads > 32 || projection.depth_quads > 256) return std::nullopt;
  // A group walks through every expanded channel, so only a large map fills the GPU.
  const int64_t least_groups = IsWide(device) ? 256 : 8;
  for (const InvertedTile tile : {InvertedTile{16, 8}, {8, 8}, {8, 4}}) {
    const int pixels = tile.width * tile.height;
    const int halo = ((tile.width - 1) * work.stride + work.side) *
                     ((tile.height - 1) * work.stride + work.side);
    const int shared_quads = halo * InvertedTile::kChunk + pixels * (InvertedTile::kChunk + 1);
    // An invocation holds its share of the halo and of the outputs in registers.
    const int64_t held =
        (halo + pixels * ((projection.output_quads + 3) / 4)) / InvertedTile::kSlots;
    if (16 * shared_quads > device.limits.shared_bytes || held > (IsWide(device) ? 20 : 12))
      continue;
    if (projection.pixels >= least_groups * pixels || (forced && tile.height == 4)) return tile;
  }
  return std::nullopt;
}

}  // namespace internal
}  // namespace weft::gles
