module;

#include <algorithm>
#include <bit>
#include <cstdint>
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

std::string ToString(const InvertedTile& tile) {
  using enum InvertedTile::Input;
  return absl::StrCat(tile.width, "x", tile.height, " by ", tile.pixels, " in ", tile.columns, "x",
                      tile.slices, ", input ",
                      tile.input == kShared        ? "shared"
                      : tile.input == kInRegisters ? "in registers"
                                                   : "in memory");
}

}  // namespace weft::gles
