#ifndef WEFT_OPS_CONV_SIMD_FILTER_H_
#define WEFT_OPS_CONV_SIMD_FILTER_H_

// One output row of a depthwise convolution.

#include <cstddef>
#include <cstdint>

#include "ops/conv/simd/arithmetic.h"

namespace weft::conv {

// Tap k of output x reads column `first_column + x * stride + k` of each row, and is left out if
// that is not in [0, columns).
struct FilterArgs {
  const std::byte* const* rows;
  int64_t offset;  // From each of those to its column 0.
  int64_t row_count;
  int64_t column_pitch;
  int64_t first_column;
  int64_t columns;
  int64_t taps;
  int64_t stride;
  // The bytes from one output's columns to the next's. Only AnyFilter lets it differ from
  // `stride * column_pitch`.
  int64_t step;

  // Each vector has a block: the Header, and from `taps_offset` bytes the taps, row by row.
  const std::byte* weights;
  int64_t block_bytes;
  int64_t taps_offset;
  const uint8_t* needs_integers;  // For each vector.
  int64_t channels;               // At least one vector's worth.
  Epilogue epilogue;

  std::byte* output;
  int64_t output_pitch;
  int64_t outputs;
  // A 3x3 kernel at stride 1 can make a second row of outputs from a fourth of inputs: of floats,
  // or of stored bytes as quads. This is the distance to it, or 0 if there is none.
  int64_t second_row;

  // Only the kernels that read stored bytes use these.
  std::byte padding;  // A stored zero.
  int8_t flip;        // The bits to invert in a stored input.
};

using FilterKernel = void (*)(const FilterArgs& args);

// The kernel of the active instruction set that is best for these taps and this stride.
FilterKernel ChooseFilter(Form form, int64_t taps, int64_t stride);
inline FilterKernel AnyFilter(Form form) { return ChooseFilter(form, 0, 0); }

}  // namespace weft::conv

#endif  // WEFT_OPS_CONV_SIMD_FILTER_H_
