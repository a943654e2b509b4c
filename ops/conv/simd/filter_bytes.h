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

// For at least `4 * lanes` channels, and a stride of 1 or 2 along both axes. The kernel takes four
// rows of stored bytes, null where they are padding. At stride 1 it makes two rows of outputs.
FilterKernel ChooseByteFilter(Form form, int64_t stride);

}  // namespace weft::conv

#endif  // WEFT_OPS_CONV_SIMD_FILTER_BYTES_H_
