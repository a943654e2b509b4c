#ifndef WEFT_ITERATE_HWY_TARGETS_H_
#define WEFT_ITERATE_HWY_TARGETS_H_

// Include this before any Highway header. It leaves one Highway target for each weft::Isa, which
// keeps builds short and means that the tests run all the code there is. The two of Arm share one:
// Highway's target with dot products also asks for bf16, which a Cortex-A55 or A76 lacks.
#define HWY_DISABLED_TARGETS                                                                      \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_NEON | HWY_NEON_BF16 | \
   HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

#endif  // WEFT_ITERATE_HWY_TARGETS_H_
