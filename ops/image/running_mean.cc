module;

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernel/inline.h"

module weft.ops.image.running_mean;

import weft.kernel;
import weft.kernel.simd_site;

namespace weft::image_ops {
namespace {

// x / area, from an estimate that is the quotient or one less.
template <class V, class U, class Estimate>
WEFT_INLINE auto Corrected(const V& x, const U& area, const Estimate& estimate) {
  const V quotient = estimate(x);
  return Cast<uint8_t>(Select(x - quotient * area >= area, quotient + 1, quotient));
}

// Each kind of Divisor gives the rounded mean of a sum. This factor is in 2^16ths.
struct SmallDivisor {
  using Sum = uint16_t;
  static Sum Factor(int area) { return 0xffff / area; }
  template <class V, class U>
  WEFT_INLINE static auto Mean(const V& sum, const U& area, const U& factor) {
    return Corrected(sum + (area >> 1), area, [&](const V& x) { return MulHigh(x, factor); });
  }
};

// The factor is the bits of a float. A quarter more in the sum sends halves upward, and keeps every
// mean further from a half than rounding errors can move it.
struct MiddleDivisor {
  static constexpr int kMostArea = 4096;
  using Sum = uint32_t;
  static Sum Factor(int area) { return std::bit_cast<uint32_t>(1 / static_cast<float>(area)); }
  template <class V, class U>
  WEFT_INLINE static auto Mean(const V& sum, const U&, const U& factor) {
    const auto per_area = BitCast<float>(factor);
    return Saturate<uint8_t>(MulAdd(Cast<float>(BitCast<int32_t>(sum)), per_area, per_area / 4));
  }
};

// The factor is the bits of a float a little under 2 / area, as only a signed half converts
// quickly.
struct LargeDivisor {
  using Sum = uint32_t;
  static Sum Factor(int area) {
    return std::bit_cast<uint32_t>(static_cast<float>((2 - 1e-5) / area));
  }
  template <class V, class U>
  WEFT_INLINE static auto Mean(const V& sum, const U& area, const U& factor) {
    return Corrected(sum + (area >> 1), area, [&](const V& x) {
      const auto quotient = Floor(Cast<float>(Cast<int32_t>(x >> 1)) * BitCast<float>(factor));
      return BitCast<Sum>(quotient + 0x1p23f) & 0xff;
    });
  }
};

template <class Divisor>
constexpr auto kMeanDown =
    Kernel<Taps{.radius_x = 0}>([](auto in, auto height, auto area, auto factor) {
      using Sum = typename Divisor::Sum;
      const auto sum = Fold(height, Sum{0}, [&](auto i, auto total) {
        return Widen<Sum>(in(0, i - height / 2)) + total;
      });
      return Divisor::Mean(sum, area, factor);
    }).Unrolled();

// Between rows, the state holds the sums of all of the next window but its last row. It has a
// vector for each step along the row, so the last vector's overlap is not counted twice.
template <class In, class Divisor>
struct RunningRows {
  using Sum = typename Divisor::Sum;

  template <class Form>
  WEFT_INLINE static void Rows(const kernel::RowJob& job, const kernel::RowTargets<1>& targets) {
    for (int64_t row = 0; row < job.bottom; ++row) Row<Form>(job, row, targets(0, row));
  }

  template <class Form>
  WEFT_INLINE static void Row(const kernel::RowJob& job, int64_t row, std::byte* output) {
    using Site = kernel::SimdSite<Form>;
    const Site parameters{job, row, 0};
    const int32_t height = parameters.template Parameter<int32_t>(1).rep();
    const auto area = parameters.template Parameter<Sum>(2);
    const auto factor = parameters.template Parameter<Sum>(3);
    const kernel::TapSource& in = job.arguments[0].taps;
    const std::byte* const* const rows = in.rows + row * in.row_step - height / 2;
    const auto load = [](const std::byte* start, int64_t at) {
      return Widen<Sum>(Site::template Load<In>(start + at * sizeof(In)));
    };

    auto* state = reinterpret_cast<Value<Sum, Form>*>(
        __builtin_align_up(job.state, alignof(Value<Sum, Form>)));
    if (row == 0 && !job.resumes) {
      auto* next = state;
      kernel::ForEachVector<Form::kCount>(0, job.end, [&](int64_t at) {
        Value<Sum, Form> sum;
        for (int i = 0; i + 1 < height; ++i) sum += load(rows[i], at);
        *next++ = sum;
      });
    }
    const std::byte* const top = rows[0];
    const std::byte* const bottom = rows[height - 1];
    kernel::ForEachVector<Form::kCount>(0, job.end, [&](int64_t at) {
      const auto sum = *state + load(bottom, at);
      *state++ = sum - load(top, at);
      Site{job, row, at}.Store(Divisor::Mean(sum, area, factor), output);
    });
  }
};

template <class Divisor, class In>
Image<uint8_t> RunningMean(const Image<In>& sums, int area, int height) {
  using Sum = typename Divisor::Sum;
  static constexpr kernel::SimdForms kForms =
      kernel::CompileRows<RunningRows<In, Divisor>, 1>(std::index_sequence<0>{});
  constexpr int64_t kLargestVector = 64 * sizeof(Sum);
  return kMeanDown<Divisor>.WithCpuRows({&kForms, 2 * kLargestVector, sizeof(Sum)})(
      sums, height, static_cast<Sum>(area), Divisor::Factor(area));
}

}  // namespace

Image<uint8_t> MeanDown(const Image<uint16_t>& sums, int width, int height) {
  const int area = width * height;
  if (area <= kMostIn16Bits) return RunningMean<SmallDivisor>(sums, area, height);
  if (area <= MiddleDivisor::kMostArea) return RunningMean<MiddleDivisor>(sums, area, height);
  return RunningMean<LargeDivisor>(sums, area, height);
}

Image<uint8_t> MeanDown(const Image<uint32_t>& sums, int width, int height) {
  return RunningMean<LargeDivisor>(sums, width * height, height);
}

}  // namespace weft::image_ops
