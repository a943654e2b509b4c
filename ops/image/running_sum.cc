module;

#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernel/inline.h"

module weft.ops.image.running_sum;

import weft.kernel;
import weft.kernel.simd_site;

namespace weft::image_ops {
namespace {

constexpr auto kSumAcross = Kernel<Taps{.radius_y = 0}>([](auto in, auto width) {
  return Fold(width, uint16_t{0},
              [&](auto i, auto sum) { return Widen<uint16_t>(in(i - width / 2, 0)) + sum; });
});

// Adds to each lane all those that are a multiple of `kDistance` before it.
template <int kDistance, class Form>
WEFT_INLINE Value<uint16_t, Form> Scanned(const Value<uint16_t, Form>& values) {
  if constexpr (kDistance >= Form::kCount) {
    return values;
  } else {
    constexpr auto kEarlier = [](int lane) { return Form::kCount - kDistance + lane; };
    return Scanned<2 * kDistance>(
        values +
        Value<uint16_t, Form>(Form{}, kernel::Picked<Form::kCount, kEarlier>({}, values.rep())));
  }
}

// Sets sums[i] to elements[i] + sums[i - kChannels]. Those before the first are 0.
template <int kChannels, class Form>
WEFT_INLINE void Accumulate(const uint8_t* elements, int64_t count, uint16_t* sums) {
  constexpr auto kLastOfChannel = [](int lane) {
    return Form::kCount - kChannels + lane % kChannels;
  };
  Value<uint16_t, Form> sum;
  int64_t at = 0;
  for (; at + Form::kCount <= count; at += Form::kCount) {
    const auto values =
        Widen<uint16_t>(kernel::SimdSite<Form>::template Load<uint8_t>(elements + at));
    sum = Scanned<kChannels>(values) +
          Value<uint16_t, Form>(Form{},
                                kernel::Picked<Form::kCount, kLastOfChannel>(sum.rep(), sum.rep()));
    __builtin_memcpy(sums + at, &sum, sizeof(sum));
  }
#pragma clang loop vectorize(disable) unroll(disable)
  for (; at < count; ++at) sums[at] = sums[at - kChannels] + elements[at];
}

// The state is a cache line that ends in zeros, and then the row's running sums.
struct RunningRows {
  template <class Form>
  WEFT_INLINE static void Rows(const kernel::RowJob& job, const kernel::RowTargets<1>& targets) {
    using Site = kernel::SimdSite<Form>;
    const kernel::TapSource& in = job.arguments[0].taps;
    const auto width = static_cast<int32_t>(job.arguments[1].uniform.bits_or_size);
    const int64_t channels = in.offsets[1];
    const int64_t units = job.end;
    const int64_t count = units + (width - 1) * channels;
    __builtin_memset(job.state, 0, 64);
    auto* const sums = reinterpret_cast<uint16_t*>(job.state + 64);
    for (int64_t row = 0; row < job.bottom; ++row) {
      const auto* const elements =
          reinterpret_cast<const uint8_t*>(in.rows[row * in.row_step] + in.offsets[-(width / 2)]);
      if (channels == 1) Accumulate<1, Form>(elements, count, sums);
      if (channels == 2) Accumulate<2, Form>(elements, count, sums);
      if (channels == 3) Accumulate<3, Form>(elements, count, sums);
      if (channels == 4) Accumulate<4, Form>(elements, count, sums);
      std::byte* const output = targets(0, row);
      const uint16_t* const before = sums - channels;
      const uint16_t* const after = before + width * channels;
      kernel::ForEachVector<Form::kCount>(0, units, [&](int64_t at) {
        const auto sum =
            Site::template Load<uint16_t>(after + at) - Site::template Load<uint16_t>(before + at);
        __builtin_memcpy(output + at * sizeof(uint16_t), &sum, sizeof(sum));
      });
    }
  }
};

}  // namespace

Image<uint16_t> SumAcross(const Image<uint8_t>& in, int32_t width) {
  static constexpr kernel::SimdForms kForms =
      kernel::CompileRows<RunningRows, sizeof(uint16_t)>(std::index_sequence<0>{});
  const kernel::HandWritten rows{.simd = &kForms,
                                 .state_bytes = 64 + 2 * int64_t{width} * kMaxPixelChannels,
                                 .state_bytes_per_unit = 2};
  return kSumAcross.WithCpuRows(rows)(in, width);
}

}  // namespace weft::image_ops
