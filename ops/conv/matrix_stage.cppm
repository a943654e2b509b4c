// A stage that multiplies by a matrix: a pointwise convolution, or a general one.
module;

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "ops/conv/simd/multiply.h"
#include "ops/conv/simd/strassen.h"

export module weft.ops.conv.matrix_stage;

export import weft.ops.conv.packing;

export namespace weft::conv {

// How a run is to use main memory while it computes.
struct Traffic {
  Map upcoming;          // What it should fetch, for whatever comes next.
  bool streams = false;  // Whether its outputs should go round the cache, where they can.
};

// The packed matrix, with the kernel that was chosen for it.
class MatrixStage {
 public:
  // `course` matters only if the stage slides.
  static absl::StatusOr<MatrixStage> Pack(const ConvolutionStage& stage, const Course& course,
                                          Signs signs);

  // The values behind one output, and the outputs of one pixel.
  inline int64_t depth() const { return segments_ * segment_values_; }
  inline int64_t channels() const { return channels_; }
  inline int64_t weight_bytes() const {
    return CeilDivide(channels_, packing_.lanes()) * VectorBytes();
  }

  // Runs may share out the channels in multiples of this.
  inline int64_t channel_step() const {
    return channels_ % (uses_strassen() ? panel_channels_ : packing_.lanes()) != 0
               ? channels_
               : panel_channels_;
  }

  // For outputs up to this size.
  int64_t ScratchBytes(int64_t columns, int64_t rows) const;

  // Makes the channels from `first_channel` on, as many as `output` has. All the maps are
  // interleaved, and `residual` has no data if there is none.
  void Run(const Map& input, const Map& residual, const Map& output, int64_t first_channel,
           std::byte* scratch, const Traffic& traffic) const;

  // The same for a general convolution.
  void Slide(const Neighbourhood& input, const Map& output, int64_t first_channel,
             std::byte* scratch) const;

 private:
  inline MatrixStage(const Machine& machine, Packing packing)
      : machine_(machine), packing_(std::move(packing)) {}

  inline int64_t ValueBytes() const { return kLaneBytes / ValuesPerLane(packing_.form()); }
  inline int64_t SegmentLanes() const {
    return CeilDivide(segment_values_, ValuesPerLane(packing_.form()));
  }
  inline int64_t Rows(int64_t lanes) const { return WeightRows(machine_, packing_.form(), lanes); }
  inline bool uses_strassen() const { return strassen_.multiply != nullptr; }
  inline int64_t VectorBytes() const {
    return uses_strassen()
               ? strassen::PanelBytes(packing_.lanes(), depth()) / strassen::kPanelVectors
               : (kHeaderVectors + segments_ * Rows(SegmentLanes())) * packing_.vector_bytes();
  }
  absl::Status PackPanels(const ConvolutionStage& stage);
  void PackChannel(const ConvolutionStage& stage, int64_t channel, int64_t start,
                   int64_t row_bytes);
  absl::Status PackForStrassen(const ConvolutionStage& stage);
  void PackProducts(const ConvolutionStage& stage, int64_t channel, int64_t start);

  int64_t EncodedPixelBytes() const;
  int64_t MostPixelsPerPass() const;
  bool CanStream(const Map& output) const;
  void EncodeInput(MultiplyArgs& args, std::byte* scratch) const;
  MultiplyArgs ArgsFor(const Map& output, int64_t first_channel) const;
  void EncodePadded(const Neighbourhood& input, const Map& padded) const;

  Machine machine_;
  Packing packing_;
  MultiplyKernel kernel_ = nullptr;
  strassen::Kernels strassen_{};  // Null unless the stage is packed for them.
  std::optional<Course> course_;
  int64_t input_channels_ = 0;
  // The inputs of one output are this many runs of adjacent values: a pixel, a row of a kernel's
  // taps, or a dilated tap. A run's last lane may reach past it, and has zero weights there.
  int64_t segments_ = 1;
  int64_t segment_values_ = 0;
  int64_t channels_ = 0;
  int64_t panel_channels_ = 0;
};

}  // namespace weft::conv
