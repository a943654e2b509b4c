// Arithmetic with no memory traffic, compiled once for each instruction set. Each function does a
// fixed amount of it, and returns the number of operations.

#include <cstdint>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace weft::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Applies `step` over and over to enough independent vectors to hide its latency.
template <class D, class Step>
HWY_INLINE int64_t RunChains(D d, int64_t operations_per_lane, Step step) {
  constexpr int kChains = 12;
  constexpr int kSteps = 1 << 14;
  hn::Vec<D> chains[kChains];
  for (int chain = 0; chain < kChains; ++chain) chains[chain] = hn::Iota(d, chain);
  for (int repeat = 0; repeat < kSteps; ++repeat) {
#pragma unroll
    for (hn::Vec<D>& chain : chains) chain = step(chain);
  }
  for (const hn::Vec<D>& chain : chains) hwy::PreventElision(hn::ReduceSum(d, chain));
  return operations_per_lane * kChains * kSteps * static_cast<int64_t>(hn::Lanes(d));
}

inline int64_t MultiplyAddF32() {
  const hn::ScalableTag<float> d;
  const auto half = hn::Set(d, 0.5f * static_cast<float>(hwy::Unpredictable1()));
  return RunChains(d, 2, [&](auto chain) HWY_ATTR { return hn::MulAdd(chain, half, half); });
}

inline int64_t MultiplyAddInt8() {
  const hn::ScalableTag<int32_t> d;
  const hn::Repartition<int8_t, decltype(d)> s8;
  const auto weights = hn::Iota(s8, hwy::Unpredictable1());
  return RunChains(d, 8, [&](auto chain) HWY_ATTR {
#if HWY_ARCH_X86
    const auto inputs = hn::BitCast(hn::RebindToUnsigned<decltype(s8)>(), chain);
#else
    const auto inputs = hn::BitCast(s8, chain);
#endif
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // Without VNNI the fastest sequence is one whose pairs saturate.
    const hn::Repartition<int16_t, decltype(d)> s16;
    const auto pairs = hn::SatWidenMulPairwiseAdd(s16, inputs, weights);
    return hn::Add(chain, hn::WidenMulPairwiseAdd(d, pairs, hn::BitCast(s16, weights)));
#else
    return hn::SumOfMulQuadAccumulate(d, inputs, weights, chain);
#endif
  });
}

}  // namespace weft::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
