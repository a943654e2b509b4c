// A depthwise convolution, whose input already has as many channels as its output.
//
// Floats with a vector's worth of channels are read where they lie. So are bytes, under a 3x3
// kernel and with a vector of bytes' worth. All else goes through *lines* in scratch memory, which
// hold their padding:
// - An 8-bit line puts the same element of two or four neighbouring rows in each lane, so that one
//   instruction takes that many taps. Lines start at every second row, and there are weights for
//   outputs that start on a line's first row and on its second.
// - With fewer channels than lanes a stack of lines is filtered as one flat array, a vector taking
//   several pixels, and there are weights for a vector that starts at each channel.
module;

#include <cstddef>
#include <cstdint>
#include <utility>

#include "ops/conv/simd/filter.h"

export module weft.ops.conv.depthwise_stage;

export import weft.ops.conv.packing;

export namespace weft::conv {

// The packed taps, with the kernel that was chosen for them.
class DepthwiseStage {
 public:
  static absl::StatusOr<DepthwiseStage> Pack(const ConvolutionStage& stage, const Course& course,
                                             Signs signs);

  inline int64_t channels() const { return channels_; }
  inline bool is_flat() const { return channels_ < packing_.lanes(); }
  // Lines are shared by neighbouring output rows, so a run should be given several.
  inline bool uses_lines() const {
    return is_flat() || (packing_.form() != Form::kFloat && !reads_bytes_);
  }
  // Runs are fastest when given a multiple of this many rows.
  inline int64_t row_step() const { return row_step_; }
  // Runs may share out the channels in multiples of this.
  int64_t ChannelStep() const;

  // For outputs up to this wide.
  int64_t ScratchBytes(int64_t columns) const;

  // Makes the channels from `first_channel` on, which the input and the interleaved output hold.
  // `scratch` has ScratchBytes(most_columns).
  void Run(const Neighbourhood& input, const Map& output, int64_t first_channel,
           int64_t most_columns, std::byte* scratch) const;

 private:
  struct Buffers {
    const std::byte** rows;  // For FilterArgs.
    std::byte* lines;        // A ring, or a stack.
    int64_t line_count;      // A power of two in a ring, and those of each plane in a stack.
    int64_t line_bytes;
    int64_t chunk_channels;
    int64_t chunk_columns;
    std::byte* flat;    // A stack's outputs at stride 1.
    std::byte* picked;  // Those that the stride wants.
  };
  struct Stack;

  inline DepthwiseStage(Packing packing, const Course& course)
      : packing_(std::move(packing)), course_(course) {}

  inline int64_t RowsPerLine() const { return ValuesPerLane(packing_.form()); }
  inline int64_t LineSpacing() const { return packing_.form() == Form::kFloat ? 1 : 2; }
  // The lines read by an output that starts on this row of a line.
  inline int64_t LinesRead(int64_t row) const {
    return CeilDivide(row + course_.rows, RowsPerLine());
  }
  int64_t TapsOffset(int64_t row) const;
  int64_t BlockBytes() const;
  void SetTaps(const ConvolutionStage& stage, int64_t channel, int64_t start);

  Buffers LayOut(Arena& arena, int64_t columns) const;
  void LayOutStack(Arena& arena, int64_t columns, Buffers& buffers) const;

  FilterArgs ArgsFor(int64_t first_vector, const Buffers& buffers) const;
  void RunOnFloats(const Neighbourhood& input, const Map& output, FilterArgs args,
                   const Buffers& buffers) const;
  void RunOnBytes(const Neighbourhood& input, const Map& output, FilterArgs args) const;
  void RunInChunks(const Neighbourhood& input, const Map& output, int64_t first_vector,
                   const Buffers& buffers) const;
  void RunOnLines(const Neighbourhood& input, const Map& output, int64_t first_vector,
                  const Buffers& buffers) const;
  void FillLine(const Neighbourhood& input, int64_t row, const Map& line) const;
  void FilterChannels(FilterArgs& args, const Map& output) const;
  void RunOnStacks(const Neighbourhood& input, const Map& output, const Buffers& buffers) const;
  void FilterFlat(const FilterArgs& args, int64_t length, std::byte* output) const;
  void FilterStack(FilterArgs args, const Map& output, const Buffers& buffers) const;

  Packing packing_;
  Course course_;
  FilterKernel kernel_ = nullptr;
  int64_t channels_ = 0;
  int64_t row_step_ = 1;
  bool reads_bytes_ = false;
};

}  // namespace weft::conv
