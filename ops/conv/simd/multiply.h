#ifndef WEFT_OPS_CONV_SIMD_MULTIPLY_H_
#define WEFT_OPS_CONV_SIMD_MULTIPLY_H_

// The matrix product under pointwise and general convolution.

#include <cstddef>
#include <cstdint>

#include "ops/conv/simd/arithmetic.h"

namespace weft::conv {

// Memory that will be needed soon, and that a kernel fetches while it computes.
struct Lookahead {
  const std::byte* next = nullptr;
  const std::byte* end = nullptr;
};

// Vector v of the output covers the channels from min(v * lanes, channels - lanes), or all of them
// if there are fewer than lanes. The weights come in panels of Machine::panel_vectors vectors, the
// last perhaps narrower. A panel has the Header rows, and then a row for each lane of the input.
struct MultiplyArgs {
  const std::byte* input;
  int64_t input_pitch;
  int64_t depth;  // Lanes in one pixel of the input.
  int64_t pixels;

  const std::byte* weights;
  const uint8_t* needs_integers;  // For each vector.
  int64_t channels;
  Epilogue epilogue;

  const std::byte* residual;  // Or null.
  int64_t residual_pitch;
  std::byte* output;
  int64_t output_pitch;
};

using MultiplyKernel = void (*)(const MultiplyArgs& args, Lookahead& lookahead);

// These are for the active instruction set.
Machine ActiveMachine();
MultiplyKernel ChooseMultiply(Form form);

}  // namespace weft::conv

#endif  // WEFT_OPS_CONV_SIMD_MULTIPLY_H_
