module;

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>

module weft.gles.conv.choice;

import weft.gles.glsl;

namespace weft::gles::internal {
namespace {

// The figures for wide GPUs were measured on NVIDIA's Hopper. Those for the others follow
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

// What one invocation of a tile has.
struct Share {
  Share(const InvertedTile& tile, const InvertedWork& work)
      : halo(work.x.Halo(tile.width) * work.y.Halo(tile.height)),
        expanded(CeilDivide(halo, tile.slots())),
        quads(CeilDivide(work.output_quads, tile.columns)),
        rounds(CeilDivide(work.middle_quads, tile.chunk())),
        held(expanded *
                 (tile.input == InvertedTile::Input::kInRegisters ? work.input_quads + 1 : 1) +
             tile.pixels * quads) {}

  int64_t halo;      // The group's pixels of the input.
  int64_t expanded;  // Those that this invocation expands.
  int64_t quads;     // Of each of its outputs.
  int64_t rounds;    // One for each chunk.
  int64_t held;      // Quads in registers.
};

int64_t SharedBytes(const InvertedTile& tile, const InvertedWork& work) {
  const int64_t halo = Share(tile, work).halo;
  return 16 * (halo * tile.chunk() +
               (tile.columns > 1 ? tile.width * tile.height * (tile.chunk() | 1) : 0) +
               (tile.input == InvertedTile::Input::kShared ? halo * (work.input_quads | 1) : 0));
}

// A measure of the time that the work takes: an invocation's instructions, times the warps that
// each multiprocessor runs or waits for. The factors were fitted to some 1600 tiles on an H100.
double Estimate(const DeviceInfo& device, const InvertedTile& tile, const InvertedWork& work) {
  const Share share(tile, work);
  const int64_t product = tile.input == InvertedTile::Input::kInRegisters ? 20 : 29;
  const int64_t round = 20 + work.input_quads * (19 + share.expanded * product) +
                        (share.expanded + tile.pixels) * (work.integer ? 61 : 7) +
                        work.x.taps * work.y.taps * (8 + 3 * tile.pixels) +
                        tile.columns * share.quads * (50 + 7 * tile.pixels);
  const int64_t each =
      300 + share.rounds * round + share.quads * (tile.pixels * 147 + tile.slices * 6);
  const bool wide = IsWide(device);
  const int64_t groups = CeilDivide(work.GroupsOf(tile), wide ? 132 : 4);
  const int64_t turns = std::max<int64_t>(
      groups * SharedBytes(tile, work) / (4 * int64_t{device.limits.shared_bytes}), 1);
  const int64_t warps = groups * CeilDivide(tile.invocations(), 32) + 5 * turns;
  // A narrow GPU has few registers.
  const int64_t crowding = 100 + share.held * (wide || share.held <= 6 ? 1 : 100);
  return static_cast<double>(each) * static_cast<double>(warps * crowding);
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

// Each group reads all the weights. Where they outweigh the expanded map there is little to save.
bool ShouldFuse(const InvertedWork& work) {
  return work.x.outputs * work.y.outputs * work.batches >=
         4 * (work.input_quads + work.output_quads);
}

int64_t InvertedWork::GroupsOf(const InvertedTile& tile) const {
  return CeilDivide(x.outputs, tile.width) * CeilDivide(y.outputs, tile.height) * batches;
}

bool Fits(const InvertedTile& tile, const Limits& limits, const InvertedWork& work) {
  for (const int field : {tile.width, tile.height, tile.pixels, tile.columns, tile.slices}) {
    if (field < 1 || field > 128) return false;
  }
  // Each side of the halo is checked alone first, since a stride or a dilation may be huge.
  if (tile.height % tile.pixels != 0 ||
      tile.invocations() > std::min(limits.group_invocations, limits.group_size[0]) ||
      std::max(work.x.Halo(tile.width), work.y.Halo(tile.height)) > limits.shared_bytes ||
      SharedBytes(tile, work) > limits.shared_bytes) {
    return false;
  }
  // The second keeps an invocation's loops under llvmpipe's limit.
  const Share share(tile, work);
  return share.held <= 48 &&
         share.rounds *
                 (work.input_quads * (share.expanded + 8) +
                  (work.x.taps * work.y.taps + tile.columns * share.quads) * (tile.pixels + 8)) <
             60'000;
}

std::optional<InvertedTile> ChooseInvertedTile(const DeviceInfo& device, const InvertedWork& work) {
  std::optional<InvertedTile> best;
  double least = INFINITY;
  const auto weigh = [&](InvertedTile tile, int invocations) {
    // The slices that take no more rounds than a full group would.
    const int most = std::min(invocations / (tile.slots() * tile.columns), 128);
    if (most == 0) return;
    const int64_t rounds = CeilDivide(work.middle_quads, int64_t{most} * tile.columns);
    tile.slices = static_cast<int>(CeilDivide(work.middle_quads, rounds * tile.columns));
    using enum InvertedTile::Input;
    for (const InvertedTile::Input input : {kInMemory, kShared, kInRegisters}) {
      tile.input = input;
      if (!Fits(tile, device.limits, work)) continue;
      if (const double time = Estimate(device, tile, work); time < least) least = time, best = tile;
    }
  };
  constexpr std::array<int, 2> kSizes[] = {{1, 1}, {2, 1},  {2, 2},   {4, 2},  {4, 4},  {8, 4},
                                           {8, 8}, {16, 8}, {16, 16}, {32, 8}, {32, 16}};
  for (const auto [width, height] : kSizes) {
    for (int pixels = 1; pixels <= std::min(height, 4); pixels *= 2) {
      for (int columns = 1; columns < std::min<int64_t>(2 * work.output_quads, 64); columns *= 2) {
        for (const int invocations : {32, 64, 128, 256, 512})
          weigh({width, height, pixels, columns}, invocations);
      }
    }
  }
  return best;
}

}  // namespace weft::gles::internal
