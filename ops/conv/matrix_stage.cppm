// A stage that multiplies each pixel by a matrix: a pointwise convolution, or a general one whose
// taps have been gathered into pixels.
module;

#include <cstddef>
#include <cstdint>
#include <utility>

#include "ops/conv/simd/multiply.h"

export module weft.ops.conv.matrix_stage;

export import weft.ops.conv.packing;

export namespace weft::conv {

class MatrixStage {
 public:
  static absl::StatusOr<MatrixStage> Pack(const ConvolutionStage& stage, Signs signs);

  // The values in one pixel of the input, and of the output.
  inline int64_t depth() const { return depth_; }
  inline int64_t channels() const { return channels_; }
  inline int64_t weight_bytes() const {
    return CeilDivide(channels_, packing_.lanes()) * VectorBytes();
  }

  // Runs may share out the channels in multiples of this.
  inline int64_t channel_step() const {
    return channels_ % packing_.lanes() != 0 ? channels_ : panel_channels_;
  }

  int64_t ScratchBytes(int64_t pixels) const;

  // Makes the channels from `first_channel` on, as many as `output` has. All the maps are
  // interleaved, and `residual` has no data if there is none.
  void Run(const Map& input, const Map& residual, const Map& output, int64_t first_channel,
           std::byte* scratch, Lookahead lookahead) const;

  // Lays the taps of each output side by side, as the pixels of `taps`.
  void Gather(const Neighbourhood& input, const Course& course, const Map& taps) const;

 private:
  inline explicit MatrixStage(Packing packing) : packing_(std::move(packing)) {}

  inline int64_t DepthLanes() const { return CeilDivide(depth_, ValuesPerLane(packing_.form())); }
  inline int64_t VectorBytes() const {
    return (kHeaderVectors + DepthLanes()) * packing_.vector_bytes();
  }
  int64_t MostPixelsPerPass() const;

  Packing packing_;
  MultiplyKernel kernel_ = nullptr;
  int64_t depth_ = 0;
  int64_t channels_ = 0;
  int64_t panel_channels_ = 0;
};

}  // namespace weft::conv
