// Divides a graph's stages among dispatches.
module;

#include <cstdint>
#include <vector>

export module weft.gles.kernel.fusion;

export import weft.gles.kernel.structure;
export import weft.gles.kernel.tiling;

export namespace weft::gles::internal {

// One dispatch. It computes outputs of its last stage, and on the way whatever they need that is
// not in `reads`.
struct Group {
  std::vector<int32_t> stages;
  std::vector<kernel::ImageId> writes;
  std::vector<kernel::ImageId> reads;

  bool reads_across = false;  // Some tap is in another column.
  bool gathers = false;       // Neighbouring pixels' columns are not a known distance apart.
  bool samples = false;
  bool loops_by_row = false;  // A loop's count may depend on the row.
};

// A fused stage is computed again for each block that reads it, over as many pixels as that block's
// taps cover. So it is fused where that is less work than a trip through memory, and where its
// window fits in registers. A stage with a loop fuses only into pointwise readers.
//
// Groups are in the order in which they run. Each writes few enough images for `storage_blocks`,
// and is fused only while its reads fit too.
std::vector<Group> Fuse(const Pipeline& pipeline, const Tiling& tiling, int storage_blocks);

}  // namespace weft::gles::internal
