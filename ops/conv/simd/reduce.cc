#include "ops/conv/simd/reduce.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "iterate/hwy_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/simd/reduce.cc"
#include "hwy/foreach_target.h"
// The headers below must follow that one.
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"
#include "ops/conv/simd/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {
namespace {

// Calls `visit(start, count)` for each vector's worth of [0, length).
HWY_INLINE void ForEachVector(int64_t length, auto visit) {
  int64_t start = 0;
  for (; start + kLanes <= length; start += kLanes)
    visit(start, std::integral_constant<size_t, kLanes>());
  if (start < length) visit(start, static_cast<size_t>(length - start));
}

// Calls `visit(T{})` with the C++ type of `type`.
HWY_INLINE void WithType(Value type, auto visit) {
  if (type == Value::kFloat) visit(float{});
  if (type == Value::kSigned) visit(int8_t{});
  if (type == Value::kUnsigned) visit(uint8_t{});
  if (type == Value::kSum) visit(int32_t{});
}

// Values from `start` of one line, in 32-bit lanes.
template <class T>
HWY_INLINE auto LoadWide(const Lines& lines, int64_t line, int64_t start, size_t count) {
  const auto* from = reinterpret_cast<const T*>(lines.data + line * lines.pitch) + start;
  const auto values = hn::LoadN(hn::Rebind<T, decltype(kI32)>(), from, count);
  if constexpr (sizeof(T) == 1) {
    return hn::PromoteTo(kI32, values);
  } else {
    return values;
  }
}

template <class T>
HWY_INLINE Floats LoadFloats(const Lines& lines, int64_t line, int64_t start, size_t count) {
  if constexpr (std::is_same_v<T, float>) {
    return LoadWide<T>(lines, line, start, count);
  } else {
    return hn::ConvertTo(kF32, LoadWide<T>(lines, line, start, count));
  }
}

template <class T>
void FoldAs(Lines lines, Repeats repeats, bool continues, std::byte* totals, auto combine) {
  using Total = std::conditional_t<std::is_same_v<T, float>, float, int32_t>;
  const hn::ScalableTag<Total> tag;
  auto* to = reinterpret_cast<Total*>(totals);
  for (; repeats.count > 0; --repeats.count, lines.data += repeats.pitch, to += lines.length) {
    ForEachVector(lines.length, [&](int64_t start, auto count) HWY_ATTR {
      auto total = LoadWide<T>(lines, 0, start, count);
      if (continues) total = combine(total, hn::LoadU(tag, to + start));
      WEFT_NO_UNROLL for (int64_t line = 1; line < lines.count; ++line) {
        total = combine(total, LoadWide<T>(lines, line, start, count));
      }
      hn::StoreU(total, tag, to + start);
    });
  }
}

HWY_INLINE Floats Weight(Floats logits, Floats largest, float scale) {
  return hn::CallExp(kF32, hn::Max(hn::Set(kF32, -200), (logits - largest) * hn::Set(kF32, scale)));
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

void FoldOn(const Lines lines, Repeats repeats, bool largest, bool continues, std::byte* totals) {
  WithType(lines.type, [&]<class T>(T) HWY_ATTR {
    if (largest) {
      FoldAs<T>(lines, repeats, continues, totals,
                [](auto a, auto b) HWY_ATTR { return hn::Max(a, b); });
    } else {
      FoldAs<T>(lines, repeats, continues, totals, [](auto a, auto b) HWY_ATTR { return a + b; });
    }
  });
}

void DivideOn(const std::byte* totals, int64_t length, int64_t divisor, Value type,
              std::byte* output) {
  // Below this a float quotient cannot land on a tie that the true one misses.
  constexpr int64_t kFloatDivisors = 1 << 15;
  const Lines line{totals, 0, 1, length, type};
  const Floats divisors = hn::Set(kF32, static_cast<float>(divisor));
  WithType(type, [&]<class T>(T) HWY_ATTR {
    T* const to = reinterpret_cast<T*>(output);
    if constexpr (std::is_same_v<T, float>) {
      ForEachVector(length, [&](int64_t start, auto count) HWY_ATTR {
        hn::StoreN(LoadFloats<float>(line, 0, start, count) / divisors, kF32, to + start, count);
      });
    } else if (divisor >= kFloatDivisors) {
      const auto* sums = reinterpret_cast<const int32_t*>(totals);
      for (int64_t i = 0; i < length; ++i)
        to[i] = static_cast<T>(std::rint(sums[i] / static_cast<double>(divisor)));
    } else if constexpr (sizeof(T) == 1) {
      const hn::Rebind<T, decltype(kI32)> narrow;
      ForEachVector(length, [&](int64_t start, auto count) HWY_ATTR {
        const Ints means = hn::NearestInt(LoadFloats<int32_t>(line, 0, start, count) / divisors);
        hn::StoreN(hn::DemoteTo(narrow, means), narrow, to + start, count);
      });
    }
  });
}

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

HWY_EXPORT(FoldOn);
HWY_EXPORT(DivideOn);
HWY_EXPORT(NormalizeOn);

void Fold(const Lines& lines, Repeats repeats, bool largest, bool continues, std::byte* totals) {
  HWY_DYNAMIC_DISPATCH(FoldOn)(lines, repeats, largest, continues, totals);
}
void Divide(const std::byte* totals, int64_t length, int64_t divisor, Value type,
            std::byte* output) {
  HWY_DYNAMIC_DISPATCH(DivideOn)(totals, length, divisor, type, output);
}
void Normalize(const Lines& lines, bool across, float scale, float* output) {
  HWY_DYNAMIC_DISPATCH(NormalizeOn)(lines, across, scale, output);
}

}  // namespace weft::conv
#endif
