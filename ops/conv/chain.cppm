// The packed stages of a layer or a block, and how one thread takes a tile through all of them.
//
// A tile is done in bands of a few rows. Each band goes through every stage before the next starts,
// so what passes between the stages stays in the cache:
//
//   input -> [expand] -> ring of rows -> [depthwise, or gathering taps] -> band -> [project] ->
//   output
//
// The kernels take interleaved pixels. Any other layout is transposed on the way in and out.
module;

#include <cstddef>
#include <cstdint>
#include <optional>

export module weft.ops.conv.chain;

export import weft.ops.conv.depthwise_stage;
export import weft.ops.conv.matrix_stage;

export namespace weft::conv {

// A rectangle of outputs, and everything that they read.
struct Tile {
  Map input;    // The whole image, or every nth row of it under a dilated kernel.
  int64_t top;  // Where in it the first output's first tap is.
  int64_t left;
  Map residual;  // Of the output's size; it has no data if there is none.
  Map output;
  int64_t first_channel = 0;  // Of the output. Only a chain that projects can make a part.
};

// The size of a band, and which arguments pass through scratch memory.
struct Banding {
  int64_t columns;
  int64_t rows;
  int64_t input_columns;  // The most that a band reads.
  bool copies_input;
  bool copies_residual;
  bool copies_output;
  int64_t scratch_bytes;
};

class Chain {
 public:
  static absl::StatusOr<Chain> Pack(const ConvolutionSpec& spec);

  inline bool slides() const { return depthwise_.has_value() || gathers_; }
  inline const Course& course() const { return course_; }

  // Threads may share out the output channels in multiples of this, if repeating what comes before
  // the last stage costs them little. Otherwise it is all of the channels.
  int64_t ChannelStep() const;
  // Roughly the multiply-adds behind one output pixel.
  int64_t CostPerPixel() const;

  // For tiles with the strides of this one, and no larger.
  Banding PlanBands(const Tile& tile) const;

  void Run(const Tile& tile, const Banding& banding, std::byte* scratch) const;

 private:
  struct Buffers;

  int64_t MiddleChannels() const;
  int64_t RingChannels() const;
  bool UsesRing(const Banding& banding) const;
  Buffers LayOut(Arena& arena, const Banding& banding) const;
  void RunColumn(const Tile& tile, const Banding& banding, const Buffers& buffers) const;
  void FillRing(const Map& input, const Map& ring, const Banding& banding,
                const Buffers& buffers) const;
  void RunBand(const Neighbourhood& input, const Tile& band, const Map& ahead,
               const Banding& banding, const Buffers& buffers) const;

  std::optional<MatrixStage> expand_;
  std::optional<DepthwiseStage> depthwise_;
  std::optional<MatrixStage> project_;  // Also a pointwise or general convolution on its own.
  bool gathers_ = false;
  Course course_;
  int64_t element_size_ = 0;
  int64_t input_channels_ = 0;
  int64_t output_channels_ = 0;
  int64_t multiplier_ = 1;
};

}  // namespace weft::conv
