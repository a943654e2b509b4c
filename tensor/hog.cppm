// The parameters of histograms of oriented gradients, and the tensors that hold them.
module;

#include <cstdint>

export module weft.tensor.hog;

export import weft.tensor.info;

export namespace weft {

// The defaults are those of the usual pedestrian detector.
struct HogInfo {
  // In pixels, cells or blocks.
  struct Size {
    int64_t width = 0;
    int64_t height = 0;

    friend constexpr bool operator==(const Size&, const Size&) = default;
  };
  enum class Normalization : uint8_t { kL2, kL2Hys, kL1 };
  enum class Phase : uint8_t { kUnsigned, kSigned };  // 0 to 180 degrees, or 0 to 360.

  Size cell = {8, 8};
  Size block = {16, 16};
  Size block_stride = {8, 8};
  Size detection_window = {64, 128};
  int64_t bins = 9;
  Normalization normalization = Normalization::kL2Hys;
  float l2_hys_threshold = 0.2f;
  Phase phase = Phase::kUnsigned;

  // Sizes must be positive, blocks and their stride whole cells, and the window whole strides. The
  // functions below check this first.
  absl::Status Validate() const;

  absl::StatusOr<Size> CellsPerBlock() const;

  // How many blocks fit across and down `area`, which must hold at least one.
  absl::StatusOr<Size> BlockPositions(Size area) const;

  // The f32 tensor for an image: an element for each block, with a channel for each bin of each
  // cell.
  absl::StatusOr<TensorInfo> TensorInfoFor(Size image) const;

  // The number of values in a linear classifier of the detection window, its bias included.
  absl::StatusOr<int64_t> DescriptorSize() const;
};

}  // namespace weft
