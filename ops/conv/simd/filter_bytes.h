#ifndef WEFT_OPS_CONV_SIMD_FILTER_BYTES_H_
#define WEFT_OPS_CONV_SIMD_FILTER_BYTES_H_

// An 8-bit 3x3 depthwise convolution that makes its lines in registers, from whole vectors of
// stored bytes.

#include <cstdint>

#include "ops/conv/simd/arithmetic.h"
#include "ops/conv/simd/filter.h"

namespace weft::conv {

// Four vectors of sums come from one of bytes. They hold its channels in the order that x86's
// interleaving leaves them in, which its packing undoes.
constexpr int64_t ShuffledChannel(int64_t lanes, int64_t channels, int64_t vector, int64_t lane) {
  return FirstChannel(4 * lanes, channels, vector / 4) + lane / 4 * 16 + vector % 4 * 4 + lane % 4;
}

// The vectors in a block of weights. Quads have those of a line, for each of two output rows.
constexpr int64_t ByteFilterVectors(Form form) {
  return kScale + 1 + (form == Form::kQuads ? 6 : 7);
}

// Pairs have a vector for the upper two taps of each column. This one has the bottom row's taps
// `column` and `column + 1`, for a `column` from -1 to 2.
constexpr int64_t BottomTaps(int64_t column) { return 4 + column; }

// For at least `4 * lanes` channels, and a stride of 1 or 2 along both axes. The kernel takes four
// rows of stored bytes, null where they are padding. Quads at stride 1 make two rows of outputs.
FilterKernel ChooseByteFilter(Form form, int64_t stride);

}  // namespace weft::conv

#endif  // WEFT_OPS_CONV_SIMD_FILTER_BYTES_H_
