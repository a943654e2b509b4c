#include "ops/conv/simd/normalize.h"

#include <cstddef>
#include <cstdint>
#include <limits>

#include "iterate/hwy_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/simd/normalize.cc"
#include "hwy/foreach_target.h"
// The headers below must follow that one.
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"
#include "ops/conv/simd/lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE Floats LoadFloats(const Lines& lines, int64_t line, int64_t start, size_t count) {
  return LoadAs<T>(kF32, lines.data + line * lines.pitch, start, count);
}

// Highway's Exp takes neither infinity nor NaN.
HWY_INLINE Floats Weight(Floats logits, Floats largest, float scale) {
  const Floats power = (logits - largest) * hn::Set(kF32, scale);
  const Floats weight = hn::Exp(kF32, hn::Max(power, hn::Set(kF32, -200)));
  return hn::IfThenElse(hn::IsNaN(power), power, weight);
}

template <class T>
void NormalizeAcross(const Lines& lines, float scale, float* output) {
  ForEachVector(lines.length, [&](int64_t start, size_t count) HWY_ATTR {
    Floats largest = LoadFloats<T>(lines, 0, start, count);
    for (int64_t line = 1; line < lines.count; ++line) {
      largest = hn::Max(largest, LoadFloats<T>(lines, line, start, count));
    }
    Floats sum = hn::Zero(kF32);
    for (int64_t line = 0; line < lines.count; ++line) {
      const Floats weight = Weight(LoadFloats<T>(lines, line, start, count), largest, scale);
      hn::StoreN(weight, kF32, output + line * lines.length + start, count);
      sum += weight;
    }
    const Floats share = hn::Set(kF32, 1) / sum;
    for (int64_t line = 0; line < lines.count; ++line) {
      float* const weights = output + line * lines.length + start;
      hn::StoreN(hn::LoadN(kF32, weights, count) * share, kF32, weights, count);
    }
  });
}

template <class T>
void NormalizeAlong(const Lines& lines, int64_t line, float scale, float* output) {
  Floats largest = hn::Set(kF32, -std::numeric_limits<float>::infinity());
  ForEachVector(lines.length, [&](int64_t start, size_t count) HWY_ATTR {
    largest = hn::MaskedMaxOr(largest, hn::FirstN(kF32, count), largest,
                              LoadFloats<T>(lines, line, start, count));
  });
  largest = hn::MaxOfLanes(kF32, largest);
  Floats sum = hn::Zero(kF32);
  ForEachVector(lines.length, [&](int64_t start, size_t count) HWY_ATTR {
    const Floats weight = Weight(LoadFloats<T>(lines, line, start, count), largest, scale);
    hn::StoreN(weight, kF32, output + start, count);
    sum += hn::IfThenElseZero(hn::FirstN(kF32, count), weight);
  });
  const Floats share = hn::Set(kF32, 1) / hn::SumOfLanes(kF32, sum);
  ForEachVector(lines.length, [&](int64_t start, size_t count) HWY_ATTR {
    hn::StoreN(hn::LoadN(kF32, output + start, count) * share, kF32, output + start, count);
  });
}

}  // namespace

void NormalizeOn(const Lines lines, bool across, float scale, float* output) {
  WithType(lines.type, [&]<class T>(T) HWY_ATTR {
    if (across) return NormalizeAcross<T>(lines, scale, output);
    for (int64_t line = 0; line < lines.count; ++line) {
      NormalizeAlong<T>(lines, line, scale, output + line * lines.length);
    }
  });
}

}  // namespace weft::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::conv {

HWY_EXPORT(NormalizeOn);

void Normalize(const Lines& lines, bool across, float scale, float* output) {
  HWY_DYNAMIC_DISPATCH(NormalizeOn)(lines, across, scale, output);
}

}  // namespace weft::conv
#endif
