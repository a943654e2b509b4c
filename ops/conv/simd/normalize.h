#ifndef WEFT_OPS_CONV_SIMD_NORMALIZE_H_
#define WEFT_OPS_CONV_SIMD_NORMALIZE_H_

// The kernel of softmax.

#include "ops/conv/simd/lines.h"

namespace weft::conv {

// Writes exp(scale * x) over its sum, as dense lines. The sum runs along each line or, with
// `across`, over the same place in every line.
void Normalize(const Lines& lines, bool across, float scale, float* output);

}  // namespace weft::conv

#endif  // WEFT_OPS_CONV_SIMD_NORMALIZE_H_
