// The packed stages of a layer or a block, and how one thread takes a tile through all of them.
//
// A tile is done in bands of a few rows. Each band goes through every stage before the next starts,
// so what passes between the stages stays in the cache:
//
//   input -> [expand] -> ring of rows -> [depthwise] -> middle -> [project] -> output
//
// The kernels take interleaved pixels. Any other layout is transposed on the way in and out.
module;

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "ops/conv/simd/arithmetic.h"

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
  int64_t first_channel = 0;  // Of the output.
};

// The size of a band, and which arguments pass through scratch memory.
struct Banding {
  int64_t columns;
  int64_t rows;
  int64_t input_columns;  // The most that a band reads.
  bool copies_input;
  bool copies_residual;
  bool copies_output;
  bool streams;
  int64_t scratch_bytes;
};

// It is immutable, and copies share the packed weights.
class Chain {
 public:
  static absl::StatusOr<Chain> Pack(const ConvolutionSpec& spec);

  // An inverted residual as two chains, of which the second projects; nothing unless the first can
  // be shared out by channels.
  std::optional<std::pair<Chain, Chain>> Halves() const;

  inline bool slides() const { return depthwise_ != nullptr || is_general_; }
  inline bool projects() const { return project_ != nullptr; }
  inline bool expands() const { return expand_ != nullptr; }
  inline int64_t output_channels() const { return output_channels_; }
  inline const Course& course() const { return course_; }

  // Threads may share out the output channels in multiples of this, if repeating what comes before
  // the last stage costs them little. Otherwise it is all of the channels.
  int64_t ChannelStep() const;
  // The work behind one output pixel, roughly in float multiply-adds.
  int64_t CostPerPixel() const;

  // For tiles with the strides of this one, and no larger. `streams` is as in Traffic.
  Banding PlanBands(const Tile& tile, bool streams) const;

  void Run(const Tile& tile, const Banding& banding, std::byte* scratch) const;

 private:
  struct Buffers;

  int64_t MiddleChannels() const;
  int64_t PixelsPerBand() const;
  bool UsesRing(const Banding& banding) const;
  Buffers LayOut(Arena& arena, const Banding& banding) const;
  void RunColumn(const Tile& tile, const Banding& banding, const Buffers& buffers) const;
  void FillRing(const Map& input, const Map& ring, int64_t first_channel, const Map& upcoming,
                const Banding& banding, const Buffers& buffers) const;
  void RunBand(const Neighbourhood& input, const Tile& band, const Map& upcoming,
               const Banding& banding, const Buffers& buffers) const;

  std::shared_ptr<const MatrixStage> expand_;
  std::shared_ptr<const DepthwiseStage> depthwise_;
  // Also a pointwise or general convolution on its own.
  std::shared_ptr<const MatrixStage> project_;
  bool is_general_ = false;
  Course course_;
  int64_t element_size_ = 0;
  int64_t input_channels_ = 0;
  int64_t output_channels_ = 0;
  int64_t multiplier_ = 1;
};

}  // namespace weft::conv
