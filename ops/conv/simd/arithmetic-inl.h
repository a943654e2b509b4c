// The multiply-add of each Form, and the shuffles that make its lanes. Compiled once for each
// target.
#if defined(WEFT_OPS_CONV_SIMD_ARITHMETIC_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_OPS_CONV_SIMD_ARITHMETIC_INL_H_
#undef WEFT_OPS_CONV_SIMD_ARITHMETIC_INL_H_
#else
#define WEFT_OPS_CONV_SIMD_ARITHMETIC_INL_H_
#endif

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "hwy/highway.h"
#include "ops/conv/simd/arithmetic.h"

// Tiles live in registers only if every loop over them is unrolled. A sanitizer can prevent that,
// which costs only speed.
#pragma clang diagnostic ignored "-Wpass-failed"
#define WEFT_UNROLL _Pragma("clang loop unroll(full)")
#define WEFT_NO_UNROLL _Pragma("nounroll")

#define WEFT_ALWAYS_INLINE __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kF32;
constexpr hn::ScalableTag<int32_t> kI32;
constexpr hn::ScalableTag<int16_t> kI16;
constexpr hn::ScalableTag<int8_t> kI8;
using Floats = hn::Vec<decltype(kF32)>;
using Ints = hn::Vec<decltype(kI32)>;
using Shorts = hn::Vec<decltype(kI16)>;
using Bytes = hn::Vec<decltype(kI8)>;

// An 8-bit input as the kernels multiply it.
using InputByte = std::conditional_t<kSignedInputs, int8_t, uint8_t>;

constexpr int64_t kLanes = hn::MaxLanes(kF32);
constexpr int64_t kVectorBytes = kLanes * kLaneBytes;
constexpr int64_t kCacheLine = 64;
constexpr bool kManyRegisters = HWY_ARCH_ARM_A64 || HWY_TARGET <= HWY_AVX3;
constexpr bool kHasDotProducts = HWY_TARGET == HWY_AVX3_DL || HWY_ARCH_ARM_A64;
constexpr bool kHasQuads = kHasDotProducts || HWY_TARGET <= HWY_AVX2;

template <Form kForm>
using Lane = std::conditional_t<kForm == Form::kFloat, float, int32_t>;
template <Form kForm>
using Sums = hn::Vec<hn::ScalableTag<Lane<kForm>>>;

template <Form kForm>
HWY_INLINE Sums<kForm> LoadLanes(const std::byte* from) {
  return hn::LoadU(hn::ScalableTag<Lane<kForm>>(), reinterpret_cast<const Lane<kForm>*>(from));
}

template <Form kForm>
HWY_INLINE Sums<kForm> BroadcastLane(const std::byte* from) {
  Lane<kForm> lane;
  hwy::CopyBytes<kLaneBytes>(from, &lane);
  return hn::Set(hn::ScalableTag<Lane<kForm>>(), lane);
}

// Calls `visit(start)` for pieces of `step` that cover [0, length), the last overlapping the one
// before it. There must be room for one.
HWY_INLINE void Cover(int64_t length, int64_t step, auto visit) {
  WEFT_NO_UNROLL for (int64_t start = 0;; start = std::min(start + step, length - step)) {
    visit(start);
    if (start == length - step) return;
  }
}

// A vector of dense pixels with one to four channels, as a vector for each channel.
template <class D>
HWY_INLINE void LoadChannels(D tag, const std::byte* pixels, int64_t channels, hn::Vec<D> (&v)[4]) {
  const auto* from = reinterpret_cast<const hn::TFromD<D>*>(pixels);
  if (channels == 1) v[0] = hn::LoadU(tag, from);
  if (channels == 2) hn::LoadInterleaved2(tag, from, v[0], v[1]);
  if (channels == 3) hn::LoadInterleaved3(tag, from, v[0], v[1], v[2]);
  if (channels == 4) hn::LoadInterleaved4(tag, from, v[0], v[1], v[2], v[3]);
}

template <class D>
HWY_INLINE void StoreChannels(D tag, const hn::Vec<D> (&v)[4], int64_t channels,
                              std::byte* pixels) {
  auto* to = reinterpret_cast<hn::TFromD<D>*>(pixels);
  if (channels == 1) hn::StoreU(v[0], tag, to);
  if (channels == 2) hn::StoreInterleaved2(v[0], v[1], tag, to);
  if (channels == 3) hn::StoreInterleaved3(v[0], v[1], v[2], tag, to);
  if (channels == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], tag, to);
}

// The two steps in which x86 multiplies quads without dot products. The first needs small weights.
HWY_INLINE Shorts MultiplyIntoHalves(Ints inputs, Ints weights) {
  return hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(hn::ScalableTag<uint8_t>(), inputs),
                                    hn::BitCast(kI8, weights));
}

HWY_INLINE Ints AddHalves(Shorts halves) {
  return hn::WidenMulPairwiseAdd(kI32, halves, hn::Set(kI16, 1));
}

// Lanes of inputs in the order of the weights, which Accumulate needs.
template <Form kForm>
HWY_INLINE Sums<kForm> LikeWeights(Sums<kForm> inputs) {
#if HWY_ARCH_ARM_A64
  if constexpr (kForm == Form::kPairs) {
    const int16x8_t pairs = hn::BitCast(kI16, inputs).raw;
    return Ints(
        vreinterpretq_s32_s16(__builtin_shufflevector(pairs, pairs, 0, 2, 4, 6, 1, 3, 5, 7)));
  }
#endif
  return inputs;
}

// Accumulate for each of the 8-bit forms.
#if HWY_ARCH_ARM_A64

template <bool kBroadcast>
HWY_INLINE Ints AccumulatePairs(Ints inputs, Ints weights, Ints sums) {
  const int16x8_t x = hn::BitCast(kI16, inputs).raw;
  const int16x8_t w = hn::BitCast(kI16, weights).raw;
  if (kBroadcast) {
    return Ints(vmlal_high_laneq_s16(vmlal_laneq_s16(sums.raw, vget_low_s16(w), x, 0), w, x, 1));
  }
  return Ints(vmlal_high_s16(vmlal_s16(sums.raw, vget_low_s16(w), vget_low_s16(x)), w, x));
}

// Compiled for every Arm core, and reached only under Isa::kNeonDot.
template <bool kBroadcast>
HWY_INLINE Ints AccumulateQuads(Ints inputs, Ints weights, Ints sums) {
  if (kBroadcast) {
    asm(".arch_extension dotprod\n\tsdot %0.4s, %1.16b, %2.4b[0]"
        : "+w"(sums.raw)
        : "w"(weights.raw), "w"(hn::GetLane(hn::BitCast(kF32, inputs))));
  } else {
    asm(".arch_extension dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums.raw)
        : "w"(weights.raw), "w"(inputs.raw));
  }
  return sums;
}

#else

template <bool kBroadcast>
HWY_INLINE Ints AccumulatePairs(Ints inputs, Ints weights, Ints sums) {
  return sums +
         hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, inputs), hn::BitCast(kI16, weights));
}

template <bool kBroadcast>
HWY_INLINE Ints AccumulateQuads(Ints inputs, Ints weights, Ints sums) {
  if constexpr (!kHasDotProducts) return sums + AddHalves(MultiplyIntoHalves(inputs, weights));
  return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(hn::ScalableTag<InputByte>(), inputs),
                                    hn::BitCast(kI8, weights), sums);
}

#endif

// Adds the products of the lanes. kBroadcast says that the inputs are what BroadcastLane gave.
template <Form kForm, bool kBroadcast = false>
HWY_INLINE Sums<kForm> Accumulate(Sums<kForm> inputs, Sums<kForm> weights, Sums<kForm> sums) {
  if constexpr (kForm == Form::kFloat) {
    return hn::MulAdd(inputs, weights, sums);
  } else if constexpr (kForm == Form::kPairs) {
    return AccumulatePairs<kBroadcast>(inputs, weights, sums);
  } else {
    return AccumulateQuads<kBroadcast>(inputs, weights, sums);
  }
}

// These hide how a value came about. The compiler would otherwise give every address a counter of
// its own, or regroup integer sums, and so spill a tile that just fits the registers.
template <class T>
HWY_INLINE void KeepInRegister(T*& pointer) {
  asm volatile("" : "+r"(pointer));
}

template <class V>
HWY_INLINE void KeepInRegister(V& vector) {
#if HWY_ARCH_X86
  asm volatile("" : "+v"(vector.raw));
#else
  asm("" : "+w"(vector.raw));
#endif
}

// Nor is anything moved past this, on any target.
template <class V>
HWY_INLINE void KeepInRegisters(V* vectors, int count) {
  WEFT_UNROLL for (int i = 0; i < count; ++i) {
#if HWY_ARCH_X86
    KeepInRegister(vectors[i]);
#else
    asm volatile("" : "+w"(vectors[i].raw));
#endif
  }
}

// Takes the 32-bit lanes as a matrix with kColumns, and transposes that.
template <int kColumns, class V>
HWY_INLINE V TransposeLanes(V bytes) {
  const hn::DFromV<V> tag;
  const hn::Repartition<int32_t, decltype(tag)> lanes;
  constexpr int kRows = hn::MaxLanes(lanes) / kColumns;
  if constexpr (kRows <= 1 || kColumns <= 1) {
    return bytes;
  } else {
    const auto lane = hn::Iota(lanes, 0);
    const auto order = (lane & hn::Set(lanes, kRows - 1)) * hn::Set(lanes, kColumns) +
                       hn::ShiftRight<std::countr_zero(unsigned{kRows})>(lane);
    return hn::BitCast(
        tag, hn::TableLookupLanes(hn::BitCast(lanes, bytes), hn::IndicesFromVec(lanes, order)));
  }
}

// x86 interleaves and packs within each 128-bit block. These two and NarrowBlocks do so on every
// target, and TransposeLanes makes up the difference where whole vectors must be in order.

// a[0], b[0], c[0], d[0], a[1] and so on.
template <class V>
HWY_INLINE void InterleaveBlocks(V a, V b, V c, V d, V (&quads)[4]) {
  const hn::DFromV<V> tag;
  const hn::Repartition<uint16_t, decltype(tag)> pairs;
  const V halves[] = {hn::InterleaveLower(tag, a, b), hn::InterleaveLower(tag, c, d),
                      hn::InterleaveUpper(tag, a, b), hn::InterleaveUpper(tag, c, d)};
  WEFT_UNROLL for (int i = 0; i < 4; i += 2) {
    const auto first = hn::BitCast(pairs, halves[i]);
    const auto second = hn::BitCast(pairs, halves[i + 1]);
    quads[i] = hn::BitCast(tag, hn::InterleaveLower(pairs, first, second));
    quads[i + 1] = hn::BitCast(tag, hn::InterleaveUpper(pairs, first, second));
  }
}

// a[0], b[0], a[1] and so on, each an InputByte widened to 16 bits.
template <class V>
HWY_INLINE void WidenBlocks(V a, V b, V (&pairs)[4]) {
  const hn::DFromV<V> tag;
  const hn::RebindToSigned<decltype(tag)> bytes;
  const V halves[] = {hn::InterleaveLower(tag, a, b), hn::InterleaveUpper(tag, a, b)};
  WEFT_UNROLL for (int i = 0; i < 2; ++i) {
    const V high = kSignedInputs
                       ? hn::BitCast(tag, hn::BroadcastSignBit(hn::BitCast(bytes, halves[i])))
                       : hn::Zero(tag);
    pairs[2 * i] = hn::InterleaveLower(tag, halves[i], high);
    pairs[2 * i + 1] = hn::InterleaveUpper(tag, halves[i], high);
  }
}

// Returns `choose(std::integral_constant<Form, form>())`.
HWY_INLINE auto WithForm(Form form, auto choose) {
  if constexpr (kHasQuads) {
    if (form == Form::kQuads) return choose(std::integral_constant<Form, Form::kQuads>());
  }
  if (form == Form::kFloat) return choose(std::integral_constant<Form, Form::kFloat>());
  return choose(std::integral_constant<Form, Form::kPairs>());
}

}  // namespace weft::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WEFT_OPS_CONV_SIMD_ARITHMETIC_INL_H_
