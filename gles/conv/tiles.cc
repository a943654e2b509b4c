module;

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>

module weft.gles.conv.tiles;

namespace weft::gles {

int DenseTile::shared_quads() const {
  const int inputs = 2 * chunk * (group_pixels() + 1 + (stage_weights ? 4 * group_quads() : 0));
  return std::max(inputs, slices > 1 ? slices * group_pixels() * group_quads() : 0);
}

bool DenseTile::FitsIn(const Limits& limits) const {
  for (const int field : {pixels, quads, rows, columns, slices, std::max(chunk, 1)}) {
    if (field < 1 || field > 128 || !std::has_single_bit<unsigned>(field)) return false;
  }
  if (invocations() > std::min(limits.group_invocations, limits.group_size[0])) return false;
  if (chunk <= 0) return chunk == 0 && slices == 1 && !stage_weights;
  if (stage_weights && group_quads() > invocations()) return false;
  // Each pixel also has five words that say where it is.
  return slices <= chunk && chunk <= invocations() &&
         16 * shared_quads() + 20 * group_pixels() <= limits.shared_bytes;
}

std::string ToString(const DenseTile& tile) {
  return absl::StrCat(tile.pixels, "x", tile.quads, " in ", tile.rows, "x", tile.columns, "x",
                      tile.slices, " by ", tile.chunk, tile.stage_weights ? " staged" : "");
}

namespace internal {

DepthwiseTile ChooseDepthwiseTile(const DeviceInfo&, int64_t, bool planar) {
  return planar ? DepthwiseTile{1, 2} : DepthwiseTile{2, 1};
}

DenseTile ChooseDenseTile(const DeviceInfo&, const DenseWork& work, bool) {
  if (work.output_quads == 1) return {.pixels = 1, .quads = 1, .rows = 64, .columns = 1};
  return {.pixels = 2, .quads = 2, .rows = 64, .columns = 1};
}

bool ShouldFuse(const DeviceInfo&, const DenseWork& work, int64_t taps) {
  return taps <= 49 && work.output_quads <= 2 && work.depth_quads <= 256;
}

}  // namespace internal
}  // namespace weft::gles
