#ifndef WEFT_OPS_CONV_SIMD_FOLD_H_
#define WEFT_OPS_CONV_SIMD_FOLD_H_

// The kernels of pooling.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "ops/conv/simd/lines.h"

namespace weft::conv {

// `count` windows along an axis. Each takes `size` places, of which some may be padding.
struct Windows {
  constexpr int64_t Start(int64_t index) const { return first + index * step; }
  constexpr int64_t end() const { return Start(count - 1) + size; }
  // How many places of a window are in [0, extent).
  constexpr int64_t Inside(int64_t index, int64_t extent) const {
    return std::min(Start(index) + size, extent) - std::max<int64_t>(Start(index), 0);
  }
  // `windows` of these from `index` on, with their places counted from `origin`.
  constexpr Windows Part(int64_t index, int64_t windows, int64_t origin = 0) const {
    return {Start(index) - origin, size, step, windows};
  }

  int64_t first;
  int64_t size;
  int64_t step;
  int64_t count;
};

// What a fold makes, and where. The largest value keeps its type, and a sum of bytes is a kSum.
struct Totals {
  std::byte* data;
  int64_t pitch;  // From one window's to the next's.
  bool largest;
  // Whether the places before 0 are earlier lines, whose totals are there already, and not padding.
  bool continues = false;
};

// Makes a line of totals for each window over the lines. One that holds no line is left alone.
void Fold(const Lines& lines, const Windows& windows, const Totals& totals);

// Makes one total of each line.
void FoldAlong(const Lines& lines, const Totals& totals);

// How many pixels went into each sum of some lines: those of its column times those of its row.
struct Divisors {
  const float* columns;  // For each value of a line.
  Windows rows;          // A window for each line, over `height` rows.
  int64_t height;
  int64_t most;
};

// Stores the means of some sums as values of `sums.type`. Bytes round to nearest, with ties to
// even.
void Divide(const Lines& sums, const Divisors& divisors, std::byte* output, int64_t output_pitch);

}  // namespace weft::conv

#endif  // WEFT_OPS_CONV_SIMD_FOLD_H_
