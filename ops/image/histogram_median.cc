module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "kernel/inline.h"

module weft.ops.image.histogram_median;

import weft.kernel.row_loop;

namespace weft::image_ops {
namespace {

// Counts are cumulative: entry i counts the values whose digit is at most i. Finding a rank is then
// one comparison of vectors. A column's counts fit in a byte, and a window's in two.
using ColumnCounts [[gnu::vector_size(16)]] = uint8_t;
using WindowCounts [[gnu::vector_size(32), gnu::aligned(16)]] = uint16_t;

// By the upper four bits of a value, and within each of those by the lower four.
struct Column {
  ColumnCounts coarse;
  ColumnCounts fine[16];
};

// All ones from entry `digit` on.
WEFT_INLINE ColumnCounts From(int digit) {
  constexpr ColumnCounts kDigits = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  static constexpr auto kSteps = [&] {
    std::array<ColumnCounts, 16> steps;
    for (uint8_t first = 0; first < 16; ++first)
      steps[first] = __builtin_convertvector(kDigits >= first, ColumnCounts);
    return steps;
  }();
  return kSteps[digit];
}

template <bool kAdd>
WEFT_INLINE void Count(const uint8_t* row, Column* columns, int64_t count) {
  for (int64_t index = 0; index < count; ++index) {
    const int upper = row[index] >> 4;
    const int lower = row[index] & 15;
    columns[index].coarse += kAdd ? -From(upper) : From(upper);
    columns[index].fine[upper] += kAdd ? -From(lower) : From(lower);
  }
}

WEFT_INLINE void Add(WindowCounts& window, const ColumnCounts& column) {
  window += __builtin_convertvector(column, WindowCounts);
}
WEFT_INLINE void Subtract(WindowCounts& window, const ColumnCounts& column) {
  window -= __builtin_convertvector(column, WindowCounts);
}

// The first digit whose count is above `rank`.
WEFT_INLINE int DigitOf(const WindowCounts& counts, uint16_t rank) {
  return std::min(__builtin_reduce_add(__builtin_convertvector(counts <= rank, ColumnCounts) & 1),
                  uint8_t{15});
}

// The medians of one channel, whose columns and outputs are `step` apart.
WEFT_INLINE void Slide(const Column* columns, int64_t step, int size, uint8_t* out, int64_t end) {
  const int64_t span = size * step;
  const auto rank = static_cast<uint16_t>(size * size / 2);
  WindowCounts coarse = {};
  for (int64_t at = 0; at < span - step; at += step) Add(coarse, columns[at].coarse);
  // A fine histogram is brought up to date only when the median falls in it.
  WindowCounts fine[16];
  int64_t fine_start[16];
  std::ranges::fill(fine_start, -span);

  for (int64_t start = 0; start < end; start += step) {
    Add(coarse, columns[start + span - step].coarse);
    const int upper = DigitOf(coarse, rank);
    const uint16_t below = upper == 0 ? 0 : coarse[upper - 1];
    Subtract(coarse, columns[start].coarse);

    WindowCounts counts = {};
    if (2 * (start - fine_start[upper]) >= span) {
      for (int64_t at = start; at < start + span; at += step) Add(counts, columns[at].fine[upper]);
    } else {
      counts = fine[upper];
      for (int64_t at = fine_start[upper]; at < start; at += step) {
        Add(counts, columns[at + span].fine[upper]);
        Subtract(counts, columns[at].fine[upper]);
      }
    }
    fine[upper] = counts;
    fine_start[upper] = start;
    out[start] = upper << 4 | DigitOf(counts, rank - below);
  }
}

// Between rows, the columns hold all of the next window but its last row.
struct Medians {
  template <class Form>
  WEFT_INLINE static void Rows(const kernel::RowJob& job, const kernel::RowTargets<1>& targets) {
    for (int64_t row = 0; row < job.bottom; ++row) Row(job, row, targets(0, row));
  }

  WEFT_INLINE static void Row(const kernel::RowJob& job, int64_t row, std::byte* output) {
    const kernel::TapSource& in = job.arguments[0].taps;
    const auto size = static_cast<int>(job.arguments[1].uniform.bits_or_size);
    const int radius = size / 2;
    const int64_t channels = in.offsets[1];
    const int64_t count = job.end + (size - 1) * channels;
    auto* const columns = reinterpret_cast<Column*>(job.state);
    const auto row_at = [&](int dy) {
      return reinterpret_cast<const uint8_t*>(in.rows[row * in.row_step + dy] +
                                              in.offsets[-radius]);
    };
    if (row == 0 && !job.resumes) {
      std::memset(columns, 0, count * sizeof(Column));
      for (int dy = -radius; dy < radius; ++dy) Count<true>(row_at(dy), columns, count);
    }
    Count<true>(row_at(radius), columns, count);
    auto* const out = reinterpret_cast<uint8_t*>(output);
    for (int64_t channel = 0; channel < channels; ++channel) {
      Slide(columns + channel, channels, size, out + channel, job.end - channel);
    }
    Count<false>(row_at(-radius), columns, count);
  }
};

}  // namespace

kernel::HandWritten HistogramMedian(int size, int64_t channels) {
  constexpr int64_t kBytes = sizeof(Column);
  static constexpr kernel::SimdForms kForms =
      kernel::CompileRows<Medians, 4>(std::index_sequence<0>{});
  return {.simd = &kForms, .state_bytes = size * channels * kBytes, .state_bytes_per_unit = kBytes};
}

}  // namespace weft::image_ops
