#ifndef WEFT_OPS_CONV_SIMD_MULTIPLY_H_
#define WEFT_OPS_CONV_SIMD_MULTIPLY_H_

// The matrix product under pointwise and general convolution.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/conv/simd/arithmetic.h"

namespace weft::conv {

// The vectors in the panel that starts at `vector`. They are adjacent, so a last one that overlaps
// its neighbour has a panel to itself.
constexpr int64_t PanelWidth(const Machine& machine, int64_t channels, int64_t vector) {
  return std::clamp<int64_t>(channels / machine.lanes - vector, 1, machine.panel_vectors);
}

// The kernel takes the lanes of the input in rounds of this many, and then any left over.
inline constexpr int64_t kLanesPerRound = 4;

// AVX2 multiplies quads into 16-bit halves of lanes, and widening those takes another
// multiplication. So it first adds the products of two lanes. With small weights such a sum spans
// under 2^16, and an offset that depends only on the weights centres it on zero.
constexpr bool AddsBeforeWidening(const Machine& machine, Form form) {
  return form == Form::kQuads && machine.lanes == 8;
}

// The rows of weights for the first `lanes` of a segment. Rows of offsets follow each whole round.
constexpr int64_t WeightRows(const Machine& machine, Form form, int64_t lanes) {
  return lanes +
         (AddsBeforeWidening(machine, form) ? lanes / kLanesPerRound * kLanesPerRound / 2 : 0);
}

// The weights come in panels. Each has the Header rows, and then WeightRows for each segment.
struct MultiplyArgs {
  const std::byte* input;
  int64_t input_pitch;
  // A pixel of the input is runs of `segment_lanes`, with these numbers of bytes between them.
  std::span<const int64_t> gaps;
  int64_t segment_lanes;
  int64_t pixels;

  const std::byte* weights;
  const uint8_t* needs_integers;  // For each vector.
  int64_t channels;
  Epilogue epilogue;

  // Or null. Some outputs are written twice, so it must be apart from them.
  const std::byte* residual;
  int64_t residual_pitch;
  std::byte* output;
  int64_t output_pitch;
  bool streams;  // Whether floats, which must then be aligned, go round the cache.
};

using MultiplyKernel = void (*)(const MultiplyArgs& args, Lookahead lookahead);

// Makes what has been streamed visible to other threads.
void FinishStreaming();

// These are for the active instruction set.
Machine ActiveMachine();
MultiplyKernel ChooseMultiply(Form form);

}  // namespace weft::conv

#endif  // WEFT_OPS_CONV_SIMD_MULTIPLY_H_
