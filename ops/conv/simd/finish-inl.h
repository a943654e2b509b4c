// The way from a tile of sums to outputs. Compiled once for each target.
#if defined(WEFT_OPS_CONV_SIMD_FINISH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_OPS_CONV_SIMD_FINISH_INL_H_
#undef WEFT_OPS_CONV_SIMD_FINISH_INL_H_
#else
#define WEFT_OPS_CONV_SIMD_FINISH_INL_H_
#endif

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "hwy/highway.h"
#include "ops/conv/simd/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {

// weft::Rescaler on each lane, in place.
HWY_NOINLINE inline void RescaleInIntegers(int32_t* sums, const std::byte* scales) {
  const auto splat = [](int32_t value) HWY_ATTR { return hn::Set(kI32, value); };
  const Ints bits = LoadLanes<Form::kPairs>(scales);
  const Ints shift = splat(125) - hn::ShiftRight<23>(bits);
  const Ints multiplier = hn::IfThenZeroElse(
      shift > splat(31), hn::ShiftLeft<7>((bits & splat(0x7fffff)) | splat(0x800000)));
  const Ints left = hn::Max(splat(1) - shift, splat(0));
  const Ints right = hn::Clamp(shift, splat(1), splat(31));
  const Ints limit = splat(INT32_MAX) >> left;
  const Ints bounded = hn::Clamp(hn::Load(kI32, sums), hn::Not(limit), limit) << left;
  const Ints high = hn::MulHigh(bounded, multiplier);
  const auto tie_goes_down = ((bounded * multiplier) | ((high >> right) & splat(1))) == splat(0);
  const Ints half = (splat(1) << (right - splat(1))) + hn::VecFromMask(kI32, tie_goes_down);
  hn::Store((high + half) >> right, kI32, sums);
}

// Replaces sum i by its product with vector `i % kVectors` of `scales`, rounded by the one rule,
// plus `offset`. Floats give that result unless packing found that the sums need integers.
template <int kVectors, int kCount>
HWY_INLINE void Rescale(Ints (&sums)[kCount], const std::byte* scales, int64_t scales_pitch,
                        bool needs_integers, int32_t offset) {
  if (HWY_UNLIKELY(needs_integers || !HWY_NATIVE_FMA)) {
    HWY_ALIGN int32_t spilled[kCount][kLanes];
    WEFT_UNROLL for (int i = 0; i < kCount; ++i) hn::Store(sums[i], kI32, spilled[i]);
    for (int i = 0; i < kCount; ++i)
      RescaleInIntegers(spilled[i], scales + i % kVectors * scales_pitch);
    WEFT_UNROLL for (int i = 0; i < kCount; ++i) {
      sums[i] = hn::Load(kI32, spilled[i]) + hn::Set(kI32, offset);
    }
    return;
  }
  // Floats near this one are a whole number apart, and their bits count in step with them.
  constexpr float kRounder = 0x1.8p23f;
  const Ints origin = hn::Set(kI32, std::bit_cast<int32_t>(kRounder) - offset);
  WEFT_UNROLL for (int i = 0; i < kCount; ++i) {
    const Floats scale = LoadLanes<Form::kFloat>(scales + i % kVectors * scales_pitch);
    const Floats rounded = hn::MulAdd(hn::ConvertTo(kF32, sums[i]), scale, hn::Set(kF32, kRounder));
    sums[i] = hn::BitCast(kI32, rounded) - origin;
  }
}

// The outputs for each four vectors of rescaled sums. This counts on ReorderDemote2To packing
// within 128-bit blocks, as x86 does, which the sweep checks on every target.
template <int kCount>
HWY_INLINE void NarrowBlocks(const Epilogue& epilogue, const Ints (&sums)[kCount],
                             Bytes (&bytes)[(kCount + 3) / 4]) {
  const auto at = [&](int i) HWY_ATTR { return sums[i < kCount ? i : i / 4 * 4]; };
  Shorts shorts[(kCount + 3) / 4][2];
  WEFT_UNROLL for (int i = 0; i < (kCount + 3) / 4 * 4; i += 2) {
    shorts[i / 4][i / 2 % 2] = hn::ReorderDemote2To(kI16, at(i), at(i + 1));
  }
  // A quantised ReLU or ReLU6 is usually no more than the saturation that follows.
  if (HWY_UNLIKELY(epilogue.clamps)) {
    WEFT_UNROLL for (auto& pair : shorts) {
      WEFT_UNROLL for (Shorts& values : pair) {
        values = hn::Clamp(values, hn::Set(kI16, epilogue.low), hn::Set(kI16, epilogue.high));
      }
    }
  }
  const auto saturate = [&](auto tag) HWY_ATTR WEFT_ALWAYS_INLINE {
    WEFT_UNROLL for (int i = 0; 4 * i < kCount; ++i) {
      bytes[i] = hn::BitCast(kI8, hn::ReorderDemote2To(tag, shorts[i][0], shorts[i][1]));
    }
  };
  epilogue.is_signed ? saturate(kI8) : saturate(hn::ScalableTag<uint8_t>());
}

// x86 keeps NaN in this order of operands. On Arm, Highway picks the instructions that drop it.
HWY_INLINE Floats ClampKeepingNaN(Floats values, Floats low, Floats high) {
#if HWY_ARCH_ARM_A64
  return Floats(vminq_f32(high.raw, vmaxq_f32(low.raw, values.raw)));
#else
  return hn::Min(high, hn::Max(low, values));
#endif
}

template <int kCount>
HWY_INLINE void Activate(Floats (&sums)[kCount], const Epilogue& epilogue) {
  if (HWY_UNLIKELY(epilogue.hard_swish)) {
    WEFT_UNROLL for (Floats& sum : sums) {
      const Floats gate = hn::MulAdd(sum, hn::Set(kF32, 1.0f / 6), hn::Set(kF32, 0.5f));
      sum *= hn::Clamp(gate, hn::Zero(kF32), hn::Set(kF32, 1));
    }
  } else if (epilogue.clamps) {
    const Floats low = hn::Set(kF32, epilogue.min);
    const Floats high = hn::Set(kF32, epilogue.max);
    WEFT_UNROLL for (Floats& sum : sums) sum = ClampKeepingNaN(sum, low, high);
  }
}

// Walks a tile's place in an output or a residual.
template <Form kForm, int kVectors, class Byte>
class TileCursor {
 public:
  HWY_INLINE TileCursor(Byte* first, int64_t pitch) : pixel_(first), pitch_(pitch) {}

  // The place of sum i, as an array for `tag`. The pixels must be visited in order.
  template <class D>
  HWY_INLINE auto* At(int i, D /*tag*/) {
    using T = std::conditional_t<std::is_const_v<Byte>, const hn::TFromD<D>, hn::TFromD<D>>;
    if (i > 0 && i % kVectors == 0) pixel_ += pitch_;
    KeepInRegister(pixel_);
    return reinterpret_cast<T*>(pixel_) + i % kVectors * kLanes;
  }

 private:
  Byte* pixel_;
  int64_t pitch_;
};

// Whether any of kVectors adjacent vectors must be rescaled in integers.
template <int kVectors>
HWY_INLINE bool AnyNeedsIntegers(const uint8_t* needs_integers) {
  uint32_t any = 0;
  hwy::CopyBytes<kVectors>(needs_integers, &any);
  return any != 0;
}

// Where a tile's outputs go. It has kVectors adjacent vectors of channels for each pixel in turn.
struct Destination {
  std::byte* first;
  int64_t pitch;
  int64_t pixels = INT64_MAX;    // Any beyond these are dropped.
  int64_t channels = INT64_MAX;  // Likewise, if there are fewer than a vector's worth.
  bool streams = false;          // Floats go round the cache. They must be aligned.
};

// Turns a tile of sums into outputs.
template <Form kForm, int kVectors, bool kPartial = false, int kCount>
HWY_INLINE void Finish(Sums<kForm> (&sums)[kCount], const Epilogue& epilogue,
                       const std::byte* scales, int64_t scales_pitch, bool needs_integers,
                       const Destination& to) {
  TileCursor<kForm, kVectors, std::byte> cursor(to.first, to.pitch);
  const auto store = [&](int i, auto tag, auto values) HWY_ATTR WEFT_ALWAYS_INLINE {
    if (i >= kCount || i / kVectors >= to.pixels) return;
    if constexpr (kPartial) {
      hn::StoreN(values, tag, cursor.At(i, tag), to.channels);
    } else {
      hn::StoreU(values, tag, cursor.At(i, tag));
    }
  };
  if constexpr (kForm == Form::kFloat) {
    Activate(sums, epilogue);
    if (!kPartial && to.streams) {
      WEFT_UNROLL for (int i = 0; i < kCount; ++i) hn::Stream(sums[i], kF32, cursor.At(i, kF32));
    } else {
      WEFT_UNROLL for (int i = 0; i < kCount; ++i) store(i, kF32, sums[i]);
    }
  } else {
    Rescale<kVectors>(sums, scales, scales_pitch, needs_integers, epilogue.zero);
    Bytes bytes[(kCount + 3) / 4];
    NarrowBlocks(epilogue, sums, bytes);
    WEFT_UNROLL for (Bytes& vector : bytes) vector = TransposeLanes<4>(vector);
    if (!kPartial && kVectors < 4 && kCount % 4 == 0 && to.pitch == kVectors * kLanes &&
        to.pixels >= kCount / kVectors) {
      WEFT_UNROLL for (int i = 0; i < kCount / 4; ++i) {
        hn::StoreU(bytes[i], kI8, reinterpret_cast<int8_t*>(to.first) + i * kVectorBytes);
      }
      return;
    }
    const hn::Half<decltype(kI8)> half;
    const hn::Half<decltype(half)> quarter;
    WEFT_UNROLL for (int i = 0; i < kCount; i += 4) {
      const auto lower = hn::LowerHalf(half, bytes[i / 4]);
      const auto upper = hn::UpperHalf(half, bytes[i / 4]);
      if constexpr (kVectors == 4) {
        store(i, kI8, bytes[i / 4]);
      } else if constexpr (kVectors == 2) {
        store(i, half, lower);
        store(i + 2, half, upper);
      } else {
        store(i, quarter, hn::LowerHalf(quarter, lower));
        store(i + 1, quarter, hn::UpperHalf(quarter, lower));
        store(i + 2, quarter, hn::LowerHalf(quarter, upper));
        store(i + 3, quarter, hn::UpperHalf(quarter, upper));
      }
    }
  }
}

}  // namespace weft::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WEFT_OPS_CONV_SIMD_FINISH_INL_H_
