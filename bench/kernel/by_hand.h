#ifndef WEFT_BENCH_KERNEL_BY_HAND_H_
#define WEFT_BENCH_KERNEL_BY_HAND_H_

// Kernels written with Highway, as someone would who had no weft: one thread, dense images at least
// 66 pixels wide, and a replicated border.

#include <cstdint>

namespace weft::bench {

// `row` has room for width + 4 sums.
void Gaussian5ByHand(const uint8_t* in, uint8_t* out, int64_t width, int64_t height, uint16_t* row);
void Median3ByHand(const uint8_t* in, uint8_t* out, int64_t width, int64_t height);
// max(a * gain + b, 0)
void BlendByHand(const float* a, const float* b, float gain, float* out, int64_t count);

}  // namespace weft::bench

#endif  // WEFT_BENCH_KERNEL_BY_HAND_H_
