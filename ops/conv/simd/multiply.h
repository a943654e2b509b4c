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

// The weights come in panels. Each has the Header rows, and then a row for each lane of the input.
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
