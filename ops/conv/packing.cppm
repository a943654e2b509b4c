// What the packed forms of depthwise and matrix stages share.
module;

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/conv/simd/arithmetic.h"

export module weft.ops.conv.packing;

export import weft.ops.conv.map;
export import weft.reference.spec.convolution;
export import weft.tensor.memory;

export namespace weft::conv {

// Which 8-bit values are signed bytes. Those between the stages of a block are stored as the
// kernels multiply them, whatever the layer's type.
struct Signs {
  bool layer;
  bool input;
  bool output;
};

// A stage's weights in the Form that suits them and the machine, and how its sums become outputs.
class Packing {
 public:
  Packing(const ConvolutionStage& stage, const Machine& machine, Signs signs);

  inline Form form() const { return form_; }
  inline int64_t lanes() const { return lanes_; }
  inline int64_t vector_bytes() const { return lanes_ * kLaneBytes; }
  inline const Epilogue& epilogue() const { return epilogue_; }
  // The bits to invert in a stored input, for the kernels to multiply it.
  inline int8_t input_flip() const { return input_flip_; }
  // Every byte of a stored input that stands for zero.
  inline std::byte padding() const { return padding_; }
  // A zero input as the kernels multiply it.
  inline int32_t input_zero() const { return input_zero_; }
  inline const std::byte* weights() const { return weights_.data(); }
  inline const uint8_t* needs_integers() const { return needs_integers_.data(); }

  // Makes zeroed room for the weights of this many vectors of channels.
  absl::Status Allocate(int64_t vectors, int64_t bytes_each);

  // Writes a channel's Header down the lane at `offset`, whose rows are `row_bytes` apart.
  void SetHeader(const ConvolutionStage& stage, int64_t channel, int64_t vector, int64_t offset,
                 int64_t row_bytes);

  // Makes weight `index` of the stage value `slot` of the lane at `offset`.
  void SetWeight(const ConvolutionStage& stage, int64_t index, int64_t offset, int64_t slot);

  // The same for any 16-bit value, in a lane of pairs.
  void SetHalfOfPair(int32_t value, int64_t offset, int64_t slot);

  // Adds to the 32-bit lane at `offset`, wrapping as the kernels do.
  void AddToLane(int64_t value, int64_t offset);

  // What the kernels start a channel's 8-bit sum with.
  int64_t Bias(const ConvolutionStage& stage, int64_t channel) const;

  // The part of the activation that the kernels leave out: an 8-bit table.
  void ApplyTable(const Map& output) const;

 private:
  Form form_ = Form::kFloat;
  int64_t lanes_;
  Epilogue epilogue_;
  int8_t input_flip_ = 0;
  std::byte padding_{};
  int32_t input_zero_ = 0;
  AlignedBytes weights_;
  std::vector<uint8_t> needs_integers_;
  std::vector<uint8_t> table_;
};

}  // namespace weft::conv
