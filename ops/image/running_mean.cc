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

// `factor` is a little under 1 / area, so that the estimate is the quotient or one less. It is in
// 2^16ths for 16 bits. For 32 it is the bits of a float, and doubled, as only a signed half
// converts quickly.
template <class V, class U>
WEFT_INLINE auto RoundedMean(const V& sum, const U& area, const U& factor) {
  using Sum = TypeOf<V>;
  const V rounded = sum + (area >> 1);
  V estimate;
  if constexpr (sizeof(Sum) == 2) {
    estimate = MulHigh(rounded, factor);
  } else {
    estimate =
        BitCast<Sum>(Floor(Cast<float>(Cast<int32_t>(rounded >> 1)) * BitCast<float>(factor)) +
                     0x1p23f) &
        0xff;
  }
  return Cast<uint8_t>(Select(rounded - estimate * area >= area, estimate + 1, estimate));
}

constexpr auto kMeanDown =
    Kernel<Taps{.radius_x = 0}>([](auto in, auto height, auto area, auto factor) {
      using Sum = TypeOf<decltype(area)>;
      const auto sum = Fold(height, Sum{0}, [&](auto i, auto total) {
        return Widen<Sum>(in(0, i - height / 2)) + total;
      });
      return RoundedMean(sum, area, factor);
    });

// Between rows, the state holds the sums of all of the next window but its last row. It has a
// vector for each step along the row, so the last vector's overlap is not counted twice.
template <class In, class Sum>
struct RunningRows {
  template <class Form>
  WEFT_INLINE static void Row(const kernel::RowJob& job, int64_t row, std::index_sequence<0>,
                              std::byte* output) {
    using Site = kernel::SimdSite<Form>;
    const Site parameters{job, row, 0};
    const int32_t height = parameters.template Parameter<int32_t>(1).rep();
    const auto area = parameters.template Parameter<Sum>(2);
    const auto factor = parameters.template Parameter<Sum>(3);
    const kernel::TapSource& in = job.arguments[0].taps;
    const std::byte* const* const rows = in.rows + row * in.row_step - height / 2;
    const auto load = [](const std::byte* start, int64_t at) {
      return Widen<Sum>(Site::template Load<In, 1>(start + at * sizeof(In))[0]);
    };

    auto* state = reinterpret_cast<Value<Sum, Form>*>(
        __builtin_align_up(job.state, alignof(Value<Sum, Form>)));
    if (row == 0 && !job.resumes) {
      auto* next = state;
      kernel::ForEachVector<Form::kCount>(job.count, [&](int64_t at) {
        Value<Sum, Form> sum;
        for (int i = 0; i + 1 < height; ++i) sum += load(rows[i], at);
        *next++ = sum;
      });
    }
    const std::byte* const top = rows[0];
    const std::byte* const bottom = rows[height - 1];
    kernel::ForEachVector<Form::kCount>(job.count, [&](int64_t at) {
      const auto sum = *state + load(bottom, at);
      *state++ = sum - load(top, at);
      Site{job, row, at}.Store(RoundedMean(sum, area, factor), output);
    });
  }
};

template <class Sum, class In>
Image<uint8_t> RunningMean(const Image<In>& sums, int area, int height, Sum factor) {
  static constexpr kernel::SimdForms kForms =
      kernel::CompileRows<RunningRows<In, Sum>, 1>(std::index_sequence<0>{});
  constexpr int64_t kLargestVector = 64 * sizeof(Sum);
  return kMeanDown.WithCpuRows({&kForms, 2 * kLargestVector, sizeof(Sum)})(
      sums, height, static_cast<Sum>(area), factor);
}

uint32_t FloatFactor(int area) {
  return std::bit_cast<uint32_t>(static_cast<float>((2 - 1e-5) / area));
}

}  // namespace

Image<uint8_t> MeanDown(const Image<uint16_t>& sums, int width, int height) {
  const int area = width * height;
  if (area > kMostIn16Bits) return RunningMean(sums, area, height, FloatFactor(area));
  return RunningMean(sums, area, height, static_cast<uint16_t>(0xffff / area));
}

Image<uint8_t> MeanDown(const Image<uint32_t>& sums, int width, int height) {
  return RunningMean(sums, width * height, height, FloatFactor(width * height));
}

}  // namespace weft::image_ops
