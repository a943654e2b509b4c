// How convolution is cut into work groups. Every such choice is made here, from the device's limits
// and the size of the work.
module;

#include <cstdint>
#include <optional>
#include <string>

export module weft.gles.conv.tiles;

export import weft.gles.options;
export import weft.tensor.status;

export namespace weft::gles {

// The outputs of one invocation of a depthwise layer, for each four channels.
struct DepthwiseTile {
  int width = 1;
  int height = 1;
};

// The work group of a layer that mixes channels. Channels count in quads, and every field but
// `pixels` is a power of two.
struct DenseTile {
  // The outputs that an invocation holds in registers.
  int pixels = 4;
  int quads = 1;
  // The invocations along the pixels, along the output channels, and along the input channels,
  // whose partial sums are added at the end.
  int rows = 8;
  int columns = 8;
  int slices = 1;
  // How many input quads pass through shared memory at a time; at least `slices`. With 0 no
  // shared memory is used, and there is one slice.
  int chunk = 0;
  // Whether the weights pass through it too.
  bool stage_weights = false;

  constexpr int invocations() const { return rows * columns * slices; }
  constexpr int group_pixels() const { return rows * pixels; }
  constexpr int group_quads() const { return columns * quads; }

  // For a layer that sums over `depth_quads`.
  int SharedQuads(int64_t depth_quads) const;
  bool Fits(const Limits& limits, int64_t depth_quads) const;
};

// "4x1 in 8x8x1 by 4".
std::string ToString(const DenseTile& tile);

// The outputs of a group that runs all three stages of an inverted residual.
struct InvertedTile {
  // The group has this many invocations along the pixels, for each of this many quads.
  static constexpr int kSlots = 32;
  static constexpr int kChunk = 4;

  int width;
  int height;
};

// Replaces weft's own choices, to tune for a GPU. A tile that cannot be used is an error.
struct ConvolutionTiles {
  std::optional<DepthwiseTile> depthwise = {};
  std::optional<DenseTile> dense = {};
  // Whether a depthwise stage feeds the next within one shader, and where a tile fits, whether an
  // expansion feeds it there too.
  std::optional<bool> fuse = {};
  // The most that one intermediate map may take before the work is cut into batches or bands of
  // rows. By default that is a storage block.
  std::optional<int64_t> intermediate_bytes = {};
};

namespace internal {

struct DepthwiseWork {
  int64_t output_quads;  // Over all pixels.
  int64_t stride;
  bool planar;
};

struct DenseWork {
  int64_t pixels;
  int64_t depth_quads;
  int64_t output_quads;
};

struct InvertedWork {
  DenseWork projection;
  int64_t input_quads;
  int side;
  int stride;
};

DepthwiseTile ChooseDepthwiseTile(const DeviceInfo& device, const DepthwiseWork& work);
DenseTile ChooseDenseTile(const DeviceInfo& device, const DenseWork& work, bool fused);
bool ShouldFuse(const DeviceInfo& device, const DenseWork& work, int64_t taps);

// Nothing if no tile fits, or unless `forced` if separate dispatches are faster.
std::optional<InvertedTile> ChooseInvertedTile(const DeviceInfo& device, const InvertedWork& work,
                                               bool forced);

}  // namespace internal
}  // namespace weft::gles
