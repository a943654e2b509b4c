// Arithmetic with no memory traffic, compiled once for each instruction set. Each function does a
// fixed amount of it, and returns the number of operations.

#include <cstdint>
#include <type_traits>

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
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // Without VNNI the fastest sequence adds two vectors of 16-bit sums before it widens them.
  const hn::Repartition<int16_t, decltype(d)> s16;
  const hn::RebindToUnsigned<decltype(s8)> u8;
  const auto more_weights = hn::Add(weights, weights);
  return RunChains(d, 16, [&](auto chain) HWY_ATTR {
    const auto sums =
        hn::Add(hn::SatWidenMulPairwiseAdd(s16, hn::BitCast(u8, chain), weights),
                hn::SatWidenMulPairwiseAdd(s16, hn::BitCast(u8, chain), more_weights));
    return hn::Add(chain, hn::WidenMulPairwiseAdd(d, sums, hn::BitCast(s16, weights)));
  });
#else
  const hn::Repartition<std::conditional_t<HWY_ARCH_X86, uint8_t, int8_t>, decltype(d)> bytes;
  return RunChains(d, 8, [&](auto chain) HWY_ATTR {
    return hn::SumOfMulQuadAccumulate(d, hn::BitCast(bytes, chain), weights, chain);
  });
#endif
}

}  // namespace weft::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
