#ifndef WEFT_OPS_CONV_SIMD_STRASSEN_H_
#define WEFT_OPS_CONV_SIMD_STRASSEN_H_

// The 8-bit matrix product for x86 without dot-product instructions. Bytes leave room in 16 bits
// for sums of them, and integers do not round, so two identities save work with no loss:
//
// - Strassen's makes the product of 2x2 blocks from seven products in place of eight. The blocks
//   are two neighbouring pixels, the halves of the depth, and the halves of a panel.
// - Winograd's, a*v + b*w = (a + w) * (b + v) - a*b - v*w, trades half of the multiplications for
//   additions, which more of a core's units can do. The last two terms are summed beforehand.

#include <cstdint>

#include "ops/conv/simd/multiply.h"

namespace weft::conv::strassen {

// One of the seven: how much it takes of each block of the inputs and the weights, and how much of
// it goes to each block of the outputs. Blocks are numbered row by row.
struct Product {
  int inputs[4];
  int weights[4];
  int outputs[4];
};

inline constexpr int kProductCount = 7;
inline constexpr Product kProducts[kProductCount] = {
    {{1, 0, 0, 1}, {1, 0, 0, 1}, {1, 0, 0, 1}},  {{0, 0, 1, 1}, {1, 0, 0, 0}, {0, 0, 1, -1}},
    {{1, 0, 0, 0}, {0, 1, 0, -1}, {0, 1, 0, 1}}, {{0, 0, 0, 1}, {-1, 0, 1, 0}, {1, 0, 1, 0}},
    {{1, 1, 0, 0}, {0, 0, 0, 1}, {-1, 1, 0, 0}}, {{-1, 0, 1, 0}, {1, 1, 0, 0}, {0, 0, 0, 1}},
    {{0, 1, 0, -1}, {0, 0, 1, 1}, {1, 0, 0, 0}},
};

// A panel has the Header rows, a row of biases for each second pixel, and then each product's rows
// of pairs, which are half as wide. A last panel that would be short is moved back.
inline constexpr int kPanelVectors = 4;
inline constexpr int kSecondBias = kHeaderVectors;

// The values in each half of the depth. The second half ends with the depth, so the two may
// overlap.
constexpr int64_t HalfDepth(int64_t depth) { return (depth + 15) / 16 * 8; }

constexpr int64_t PanelBytes(int64_t lanes, int64_t depth) {
  return ((kSecondBias + 1) * kPanelVectors + kProductCount * HalfDepth(depth)) * lanes *
         kLaneBytes;
}

// What two pixels become: for each product a half of 16-bit values, and then Winograd's sums.
constexpr int64_t EncodedBytes(int64_t depth) {
  return kProductCount * HalfDepth(depth) * 2 + 8 * kLaneBytes;
}

struct Kernels {
  // Each run is a pixel's stored bytes, at least a vector of them, and the output's pitch is that
  // of two. The bits of `flip` are inverted first.
  void (*encode)(Runs runs, int8_t flip);
  // Takes what `encode` made, and `segment_lanes` of half the depth. It needs a panel of channels.
  MultiplyKernel multiply;
};

// For the active instruction set. They are null where it has something faster.
Kernels ActiveKernels();

}  // namespace weft::conv::strassen

#endif  // WEFT_OPS_CONV_SIMD_STRASSEN_H_
