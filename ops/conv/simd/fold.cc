#include "ops/conv/simd/fold.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "iterate/hwy_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/simd/fold.cc"
#include "hwy/foreach_target.h"
// The headers below must follow that one.
#include "hwy/highway.h"
#include "ops/conv/simd/lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {
namespace {

template <class T>
using Sum = std::conditional_t<std::is_same_v<T, float>, float, int32_t>;

// Folds values of type T into their largest or their sum.
template <class T, bool kLargest>
struct Folder {
  using Total = std::conditional_t<kLargest, T, Sum<T>>;
  static constexpr hn::ScalableTag<Total> kTag{};
  static constexpr int64_t kStep = hn::MaxLanes(kTag);
  using Vector = hn::Vec<decltype(kTag)>;

  static HWY_INLINE Vector None() {
    return hn::Set(kTag, kLargest ? hwy::NegativeInfOrLowestValue<Total>() : Total{0});
  }

  // In this order of operands, the largest passes over a NaN on x86 as it does on Arm.
  static HWY_INLINE Vector Combine(Vector total, Vector values) {
    return kLargest ? hn::Max(values, total) : total + values;
  }

  // kVectors of totals from `start` on, each `count` long, over all the lines of one window.
  template <int kVectors>
  static HWY_INLINE void Down(const Lines& window, int64_t start, size_t count, bool continues,
                              const std::byte* earlier, Vector (&totals)[kVectors]) {
    const std::byte* line = window.data;
    WEFT_UNROLL for (int v = 0; v < kVectors; ++v) {
      totals[v] = LoadAs<T>(kTag, line, start + v * kStep, count);
      if (kLargest && std::is_same_v<T, float>) totals[v] = Combine(None(), totals[v]);
    }
    WEFT_NO_UNROLL for (int64_t left = window.count - 1; left > 0; --left) {
      line += window.pitch;
      WEFT_UNROLL for (int v = 0; v < kVectors; ++v) {
        totals[v] = Combine(totals[v], LoadAs<T>(kTag, line, start + v * kStep, count));
      }
    }
    if (HWY_LIKELY(!continues)) return;
    WEFT_UNROLL for (int v = 0; v < kVectors; ++v) {
      totals[v] = Combine(totals[v], LoadAs<Total>(kTag, earlier, start + v * kStep, count));
    }
  }

  static HWY_INLINE void OneWindow(const Lines& window, bool continues, std::byte* totals) {
    auto* const to = reinterpret_cast<Total*>(totals);
    Vector last[1];
    if (window.length < kStep) {
      Down(window, 0, window.length, continues, totals, last);
      return hn::StoreN(last[0], kTag, to, window.length);
    }
    // The last vector may overlap the one before it, so it reads the earlier totals first.
    const int64_t end = window.length - kStep;
    Down(window, end, kStep, continues, totals, last);
    int64_t start = 0;
    const auto sweep = [&]<int kVectors>() HWY_ATTR WEFT_ALWAYS_INLINE {
      WEFT_NO_UNROLL for (; start + (kVectors - 1) * kStep < end; start += kVectors * kStep) {
        Vector some[kVectors];
        Down(window, start, kStep, continues, totals, some);
        WEFT_UNROLL for (int v = 0; v < kVectors; ++v) {
          hn::StoreU(some[v], kTag, to + start + v * kStep);
        }
      }
    };
    sweep.template operator()<4>();
    sweep.template operator()<1>();
    hn::StoreU(last[0], kTag, to + end);
  }

  static void Across(const Lines lines, const Windows windows, const Totals totals) {
    for (int64_t index = 0; index < windows.count; ++index) {
      const int64_t start = windows.Start(index);
      Lines window = lines;
      window.data += std::max<int64_t>(start, 0) * lines.pitch;
      window.count = windows.Inside(index, lines.count);
      if (window.count <= 0) continue;
      OneWindow(window, totals.continues && start < 0, totals.data + index * totals.pitch);
    }
  }

  static void Along(const Lines lines, const Totals totals) {
    const Vector none = None();
    const int64_t whole = lines.length / (4 * kStep) * (4 * kStep);
    for (int64_t index = 0; index < lines.count; ++index) {
      const std::byte* const line = lines.data + index * lines.pitch;
      Vector parts[4] = {none, none, none, none};
      WEFT_NO_UNROLL for (int64_t start = 0; start < whole; start += 4 * kStep) {
        WEFT_UNROLL for (int v = 0; v < 4; ++v) {
          parts[v] = Combine(parts[v], LoadAs<T>(kTag, line, start + v * kStep, kStep));
        }
      }
      Vector all = Combine(Combine(parts[0], parts[1]), Combine(parts[2], parts[3]));
      ForEachVector<kStep>(lines.length - whole, [&](int64_t start, auto count) HWY_ATTR {
        const Vector values = LoadAs<T>(kTag, line, whole + start, count);
        all =
            Combine(all, kLargest ? hn::IfThenElse(hn::FirstN(kTag, count), values, none) : values);
      });
      *reinterpret_cast<Total*>(totals.data + index * totals.pitch) =
          kLargest ? hn::ReduceMax(kTag, all) : hn::ReduceSum(kTag, all);
    }
  }
};

// Calls `visit` with the Folder for these values.
HWY_INLINE void WithFolder(Value type, bool largest, auto visit) {
  WithType(type, [&]<class T>(T)
                     HWY_ATTR { largest ? visit(Folder<T, true>()) : visit(Folder<T, false>()); });
}

template <class T>
HWY_INLINE void DivideLine(const std::byte* sums, const float* columns, float rows, int64_t length,
                           T* means) {
  const auto divide = [&](int64_t start, size_t count) HWY_ATTR WEFT_ALWAYS_INLINE {
    const Floats divisors = hn::LoadNOr(hn::Set(kF32, 1), kF32, columns + start, count);
    const Floats mean = LoadAs<Sum<T>>(kF32, sums, start, count) / (divisors * hn::Set(kF32, rows));
    if constexpr (std::is_same_v<T, float>) {
      hn::StoreN(mean, kF32, means + start, count);
    } else {
      const hn::Rebind<T, decltype(kI32)> narrow;
      hn::StoreN(hn::DemoteTo(narrow, hn::NearestInt(mean)), narrow, means + start, count);
    }
  };
  if (length < kLanes) return divide(0, length);
  Cover(length, kLanes, [&](int64_t start) HWY_ATTR { divide(start, kLanes); });
}

}  // namespace

void FoldOn(const Lines& lines, const Windows& windows, const Totals& totals) {
  if (lines.type == Value::kSum) return Folder<int32_t, false>::Across(lines, windows, totals);
  WithFolder(lines.type, totals.largest,
             [&](auto folder) HWY_ATTR { folder.Across(lines, windows, totals); });
}

void FoldAlongOn(const Lines& lines, const Totals& totals) {
  WithFolder(lines.type, totals.largest,
             [&](auto folder) HWY_ATTR { folder.Along(lines, totals); });
}

void DivideOn(const Lines sums, const Divisors divisors, std::byte* output, int64_t output_pitch) {
  // Below this a float quotient cannot land on a tie that the true one misses.
  constexpr int64_t kFloatDivisors = 1 << 15;
  WithType(sums.type, [&]<class T>(T) HWY_ATTR {
    for (int64_t index = 0; index < sums.count; ++index) {
      const std::byte* const line = sums.data + index * sums.pitch;
      T* const means = reinterpret_cast<T*>(output + index * output_pitch);
      const auto rows = static_cast<float>(divisors.rows.Inside(index, divisors.height));
      if (std::is_same_v<T, float> || divisors.most < kFloatDivisors) {
        DivideLine(line, divisors.columns, rows, sums.length, means);
        continue;
      }
      for (int64_t i = 0; i < sums.length; ++i) {
        const double sum = reinterpret_cast<const int32_t*>(line)[i];
        means[i] = static_cast<T>(std::rint(sum / (divisors.columns[i] * rows)));
      }
    }
  });
}

}  // namespace weft::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::conv {

HWY_EXPORT(FoldOn);
HWY_EXPORT(FoldAlongOn);
HWY_EXPORT(DivideOn);

void Fold(const Lines& lines, const Windows& windows, const Totals& totals) {
  HWY_DYNAMIC_DISPATCH(FoldOn)(lines, windows, totals);
}
void FoldAlong(const Lines& lines, const Totals& totals) {
  HWY_DYNAMIC_DISPATCH(FoldAlongOn)(lines, totals);
}
void Divide(const Lines& sums, const Divisors& divisors, std::byte* output, int64_t output_pitch) {
  HWY_DYNAMIC_DISPATCH(DivideOn)(sums, divisors, output, output_pitch);
}

}  // namespace weft::conv
#endif
