#ifndef WEFT_OPS_CONV_SIMD_MOVE_H_
#define WEFT_OPS_CONV_SIMD_MOVE_H_

// Rearranges values on their way to and from the arithmetic kernels.

#include <cstddef>
#include <cstdint>

#include "ops/conv/simd/arithmetic.h"

namespace weft::conv {

// Copies runs that do not overlap their copies.
void CopyRuns(Runs runs);

// The same, but faster for being allowed to read what lies between the runs, which must ascend.
void Subsample(Runs runs);

// Copies with the elements of each run in the opposite order. An element is 1 or 4 bytes.
void Reverse(Runs runs, int64_t element_size);

// Element i of run r becomes element r of output run i. An element is 1 or 4 bytes.
void Transpose(Runs runs, int64_t element_size);

// Turns stored values into those of `form`. Bytes first have the bits of `flip` inverted.
void Encode(Runs runs, Form form, int8_t flip);

// The rows that go into one line. Those that are null hold `padding` throughout.
struct LineSource {
  const std::byte* rows[4];
  std::byte padding;
  int8_t flip;
};

// Makes each lane of a line out of the elements at that place in ValuesPerLane(form) rows, which
// stand in for `runs.from`. It adds `before` and `after` runs of padding round the output.
void Interleave(Runs runs, const LineSource& source, Form form, int64_t before, int64_t after);

// Replaces each byte of the output runs by its entry in a table of 256.
void LookUp(Runs runs, const uint8_t* table);

}  // namespace weft::conv

#endif  // WEFT_OPS_CONV_SIMD_MOVE_H_
