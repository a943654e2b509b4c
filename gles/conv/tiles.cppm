// The ways in which convolution can be cut into work groups. Channels count in quads, of four.
module;

#include <cstdint>
#include <optional>
#include <string>

export module weft.gles.conv.tiles;

export import weft.gles.options;
export import weft.tensor.status;

export namespace weft::gles {

// The outputs of one invocation of a depthwise layer, for each quad.
struct DepthwiseTile {
  int width = 1;
  int height = 1;
};

// The work group of a layer that mixes channels. Every field but `pixels` is a power of two.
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

// The work group of an inverted residual that runs as one shader. It takes the expanded channels a
// chunk at a time, and each invocation has one quad of the chunk.
struct InvertedTile {
  // Where the input waits while it is read once for each chunk.
  enum class Input { kInMemory, kShared, kInRegisters };

  // The group's outputs, and how many in a column each invocation has, which divides `height`.
  int width = 8;
  int height = 4;
  int pixels = 1;
  // In the projection, the invocations along the output channels, and along the expanded ones,
  // whose partial sums are added at the end. With one column it is fed from registers.
  int columns = 4;
  int slices = 1;
  Input input = Input::kInMemory;

  constexpr int chunk() const { return columns * slices; }
  constexpr int slots() const { return width * height / pixels; }
  constexpr int invocations() const { return slots() * chunk(); }
};

// "8x4 by 1 in 4x1, input shared".
std::string ToString(const InvertedTile& tile);

// Replaces weft's own choices, to tune for a GPU. A tile that cannot be used is an error.
struct ConvolutionTiles {
  std::optional<DepthwiseTile> depthwise = {};
  std::optional<DenseTile> dense = {};
  std::optional<InvertedTile> inverted = {};
  // Whether a depthwise stage feeds the next within one shader, and whether a whole inverted
  // residual is one, if some tile fits.
  std::optional<bool> fuse = {};
  // The most that one intermediate map may take before the work is cut into batches or bands of
  // rows. By default that is a storage block.
  std::optional<int64_t> intermediate_bytes = {};
};

}  // namespace weft::gles
