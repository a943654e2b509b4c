// Chooses every tile of a convolution, from the device's limits and the size of the work.
module;

#include <cstdint>
#include <optional>

export module weft.gles.conv.choice;

export import weft.gles.conv.tiles;

export namespace weft::gles::internal {

// A depthwise layer's run.
struct DepthwiseWork {
  int64_t output_quads;  // Over all pixels.
  int64_t stride;
  bool planar;
};

// A run of a layer that mixes channels, as a matrix product.
struct DenseWork {
  int64_t pixels;
  int64_t depth_quads;
  int64_t output_quads;
};

// An inverted residual's run.
struct InvertedWork {
  // The output and the depthwise kernel along one axis.
  struct Axis {
    int64_t outputs;
    int64_t taps;
    int64_t stride;
    int64_t dilation;

    // The inputs from the first that `tile` outputs read to the last.
    constexpr int64_t Halo(int tile) const {
      return (tile - 1) * stride + (taps - 1) * dilation + 1;
    }

    friend bool operator==(const Axis&, const Axis&) = default;
  };

  Axis x;
  Axis y;
  int64_t batches;
  int64_t input_quads;
  int64_t middle_quads;
  int64_t output_quads;
  bool integer;

  // The groups that cover the output.
  int64_t GroupsOf(const InvertedTile& tile) const;

  friend bool operator==(const InvertedWork&, const InvertedWork&) = default;
};

// The fastest tile known for such work. It fits any device.
DepthwiseTile ChooseDepthwiseTile(const DeviceInfo& device, const DepthwiseWork& work);

// The same, which fits this device. With `fused` a depthwise stage feeds the product.
DenseTile ChooseDenseTile(const DeviceInfo& device, const DenseWork& work, bool fused);

// Whether a depthwise stage of `taps` is better run within the shader of the product that it feeds.
bool ShouldFuse(const DeviceInfo& device, const DenseWork& work, int64_t taps);

// Whether an inverted residual is better run as one shader.
bool ShouldFuse(const InvertedWork& work);

// Whether the tile is well formed, and within the device's group and shared memory.
bool Fits(const InvertedTile& tile, const Limits& limits, const InvertedWork& work);

// The tile of least estimated time, or nothing if none fits. It weighs a few thousand.
std::optional<InvertedTile> ChooseInvertedTile(const DeviceInfo& device, const InvertedWork& work);

}  // namespace weft::gles::internal
