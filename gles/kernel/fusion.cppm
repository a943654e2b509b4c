// Divides a graph's stages among dispatches.
module;

#include <cstdint>
#include <vector>

export module weft.gles.kernel.fusion;

export import weft.kernel.graph;

export namespace weft::gles::internal {

// One dispatch. It computes outputs of `root`, and on the way whatever they need that is not in
// `reads`.
struct Group {
  int32_t root;
  std::vector<kernel::ImageId> writes;
  std::vector<kernel::ImageId> reads;
  // The operations in one element of the root, counting each fused stage once.
  int64_t operations = 0;
};

// A stage is fused into its readers where no axis is moved along twice: a vertical filter into a
// horizontal one, and a pointwise stage into anything. Then each intermediate value has one place
// that it stands for, borders included, and neighbouring outputs share it. Two stencils along the
// same axis would multiply their taps, so they meet in memory.
//
// Groups are in the order in which they run. Each writes few enough images for `storage_blocks`,
// and is fused only while its reads fit too.
std::vector<Group> Fuse(const kernel::Graph& graph, int storage_blocks);

}  // namespace weft::gles::internal
