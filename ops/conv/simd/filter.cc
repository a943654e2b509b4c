#include "ops/conv/simd/filter.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "iterate/hwy_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/simd/filter.cc"
#include "hwy/foreach_target.h"
// The headers below must follow that one.
#include "hwy/highway.h"
#include "ops/conv/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {
namespace {

// What a kernel knows when it is compiled. A zero stands for what it learns only when it runs.
struct Design {
  // A tile is `vectors` of channels for this many outputs in each of `output_rows`: enough
  // independent sums to hide a multiply-add's latency.
  constexpr int outputs() const {
    // On Arm the compiler loads far ahead, which leaves no room for two vectors of eight.
    return kManyRegisters && !(kIsArm && vectors > 1) ? 8 : 8 / (vectors * output_rows);
  }
  constexpr int sums_per_row() const { return outputs() * vectors; }

  Form form;
  int taps = 0;
  int stride = 0;
  int vectors = 1;
  int rows = 0;
  int output_rows = 1;
};

template <Design kDesign>
using Tile = Sums<kDesign.form>[kDesign.output_rows][kDesign.sums_per_row()];

// The columns of a tile that are to be read, and the outputs that it has.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t outputs = INT64_MAX;
};

// Adds one row of inputs to a tile. Each column is loaded once, for all the outputs that read it.
// `weights` are the row's taps for the first row of outputs.
template <Design kDesign, bool kEdge>
  requires(kDesign.taps > 0)
HWY_INLINE void AddRow(const FilterArgs& args, int64_t row, const std::byte* column,
                       const Extent& extent, const std::byte* weights, Tile<kDesign>& sums) {
  constexpr Form kForm = kDesign.form;
  constexpr int kTaps = kDesign.taps;
  constexpr int kVectors = kDesign.vectors;
  constexpr int kOutputRows = kDesign.output_rows;
  const auto reads = [row](int y) {
    return kOutputRows == 1 || (row >= y && row - y <= kDesign.rows - kOutputRows);
  };
  Sums<kForm> taps[kOutputRows * kVectors][kTaps];
  WEFT_UNROLL for (int i = 0; i < kOutputRows * kVectors; ++i) {
    if (!reads(i / kVectors)) continue;
    WEFT_UNROLL for (int k = 0; k < kTaps; ++k) {
      taps[i][k] = LoadLanes<kForm>(weights + i % kVectors * args.block_bytes +
                                    (k - i / kVectors * kTaps) * kVectorBytes);
    }
  }
  uint32_t present = (1u << extent.end) - (1u << extent.begin);
  // Testing a bit beats keeping each as a flag.
  if constexpr (kEdge) asm volatile("" : "+r"(present));
  WEFT_UNROLL for (int c = 0; c < (kDesign.outputs() - 1) * kDesign.stride + kTaps; ++c) {
    // Columns are reached from every third one, which takes few registers and little arithmetic.
    if (c > 0 && c % 3 == 0) column += 3 * args.column_pitch;
    if (c % 3 == 0) KeepInRegister(column);
    if (kEdge && HWY_UNLIKELY((present >> c & 1) == 0)) continue;
    WEFT_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Sums<kForm> values = LikeWeights<kForm>(
          LoadLanes<kForm>(column + c % 3 * args.column_pitch + v * kVectorBytes));
      WEFT_UNROLL for (int i = 0; i < kOutputRows * kDesign.outputs(); ++i) {
        const int x = i / kOutputRows;
        const int y = i % kOutputRows;
        const int k = c - x * kDesign.stride;
        if (k < 0 || k >= kTaps || !reads(y)) continue;
        Sums<kForm>& sum = sums[y][x * kVectors + v];
        sum = Accumulate<kForm>(values, taps[y * kVectors + v][k], sum);
        KeepInRegister(sum);
      }
    }
  }
}

// The same for any taps and stride.
template <Design kDesign, bool kEdge>
  requires(kDesign.taps == 0)
HWY_INLINE void AddRow(const FilterArgs& args, int64_t /*row*/, const std::byte* column,
                       const Extent& extent, const std::byte* weights, Tile<kDesign>& sums) {
  constexpr Form kForm = kDesign.form;
  WEFT_NO_UNROLL for (int64_t k = 0; k < args.taps; ++k, column += args.column_pitch) {
    const Sums<kForm> tap = LoadLanes<kForm>(weights + k * kVectorBytes);
    WEFT_UNROLL for (int x = 0; x < kDesign.outputs(); ++x) {
      const int64_t i = x * args.stride + k;
      if (kEdge && (x >= extent.outputs || i < extent.begin || i >= extent.end)) continue;
      const Sums<kForm> values = LikeWeights<kForm>(LoadLanes<kForm>(column + x * args.step));
      sums[0][x] = Accumulate<kForm>(values, tap, sums[0][x]);
    }
  }
}

// One tile, whose inputs are `offset` into each row.
template <Design kDesign, bool kEdge>
HWY_INLINE void FilterTile(const FilterArgs& args, int64_t offset, const Extent& extent,
                           const std::byte* block, bool needs_integers, std::byte* output) {
  constexpr Form kForm = kDesign.form;
  KeepInRegister(block);  // Not all the weights fit the registers, so they are best read in place.
  Tile<kDesign> sums;
  WEFT_UNROLL for (auto& row : sums) {
    WEFT_UNROLL for (int i = 0; i < kDesign.sums_per_row(); ++i) {
      row[i] = LoadLanes<kForm>(block + i % kDesign.vectors * args.block_bytes);
    }
  }
  const int64_t row_bytes = (kDesign.taps > 0 ? kDesign.taps : args.taps) * kVectorBytes;
  const auto add = [&](int64_t row) HWY_ATTR WEFT_ALWAYS_INLINE {
    AddRow<kDesign, kEdge>(args, row, args.rows[row] + offset, extent,
                           block + args.taps_offset + row * row_bytes, sums);
  };
  if constexpr (kDesign.rows > 0) {
    WEFT_UNROLL for (int row = 0; row < kDesign.rows; ++row) add(row);
  } else {
    WEFT_NO_UNROLL for (int64_t row = 0; row < args.row_count; ++row) add(row);
  }
  WEFT_UNROLL for (int y = 0; y < kDesign.output_rows; ++y) {
    Finish<kForm, kDesign.vectors>(
        sums[y], args.epilogue, block + kScale * kVectorBytes, args.block_bytes, needs_integers,
        {output + y * args.second_row, args.output_pitch, extent.outputs});
  }
}

// Every channel of `count` tiles, from output `first` on.
template <Design kDesign, bool kEdge>
HWY_NOINLINE void FilterTiles(const FilterArgs& given, int64_t first, int64_t count,
                              Extent extent) {
  constexpr int kVectors = kDesign.vectors;
  const FilterArgs args = given;  // A copy, which stores to the output cannot change.
  if (!kEdge) extent = {};
  int64_t offset = args.offset + args.first_column * args.column_pitch + first * args.step;
  std::byte* output = args.output + first * args.output_pitch;
  const int64_t last = args.channels - kVectors * kLanes;
  WEFT_NO_UNROLL do {
    const std::byte* block = args.weights;
    const uint8_t* needs_integers = args.needs_integers;
    WEFT_NO_UNROLL for (int64_t channel = 0;;
                        channel = std::min(channel + kVectors * kLanes, last)) {
      FilterTile<kDesign, kEdge>(args, offset + channel * kLaneBytes, extent, block,
                                 AnyNeedsIntegers<kVectors>(needs_integers),
                                 output + channel * OutputBytes(kDesign.form));
      if (channel == last) break;
      block += kVectors * args.block_bytes;
      needs_integers += kVectors;
    }
    offset += kDesign.outputs() * args.step;
    output += kDesign.outputs() * args.output_pitch;
  }
  while (!kEdge && --count > 0);
}

template <Design kDesign>
void Filter(const FilterArgs& args) {
  constexpr int64_t kOutputs = kDesign.outputs();
  const int64_t stride = kDesign.taps > 0 ? kDesign.stride : args.stride;
  for (int64_t first = 0, tiles = 0; first < args.outputs; first += tiles * kOutputs) {
    const int64_t outputs = std::min(kOutputs, args.outputs - first);
    const int64_t left = args.first_column + first * stride;
    const int64_t reach = (outputs - 1) * stride + args.taps;
    const int64_t spare = args.columns - left - reach;
    if (outputs == kOutputs && left >= 0 && spare >= 0) {
      tiles = (args.outputs - first) / kOutputs;
      if (stride > 0) tiles = std::min(tiles, spare / (kOutputs * stride) + 1);
      FilterTiles<kDesign, false>(args, first, tiles, {});
    } else {
      tiles = 1;
      const int64_t begin = std::clamp<int64_t>(-left, 0, reach);
      FilterTiles<kDesign, true>(args, first, tiles,
                                 {begin, std::clamp(reach + spare, begin, reach), outputs});
    }
  }
}

// The commonest kernels are worth unrolling in full.
template <Form kForm, int kStride>
void FilterThreeTaps(const FilterArgs& args) {
  // Two vectors use all of a cache line at once, and make wider stores of bytes.
  const bool even = args.channels % (2 * kLanes) == 0;
  if constexpr (kForm == Form::kFloat && kStride == 1) {
    if (args.second_row != 0) return Filter<Design{kForm, 3, 1, 1, 4, 2}>(args);
  } else if constexpr (kForm != Form::kQuads) {
    constexpr int kRows = kForm == Form::kFloat ? 3 : 2;
    if (args.row_count == kRows) {
      return even ? Filter<Design{kForm, 3, kStride, 2, kRows}>(args)
                  : Filter<Design{kForm, 3, kStride, 1, kRows}>(args);
    }
  }
  even ? Filter<Design{kForm, 3, kStride, 2}>(args) : Filter<Design{kForm, 3, kStride}>(args);
}

}  // namespace

FilterKernel FilterFor(Form form, int64_t taps, int64_t stride) {
  return WithForm(form, [=](auto constant) -> FilterKernel {
    constexpr Form kForm = constant();
    if (taps == 3 && stride == 1) return FilterThreeTaps<kForm, 1>;
    if (taps == 3 && stride == 2) return FilterThreeTaps<kForm, 2>;
    if (taps == 5 && stride == 1) return Filter<Design{kForm, 5, 1}>;
    if (taps == 5 && stride == 2) return Filter<Design{kForm, 5, 2}>;
    if (taps == 7 && stride == 1) return Filter<Design{kForm, 7, 1}>;
    if (taps == 7 && stride == 2) return Filter<Design{kForm, 7, 2}>;
    return Filter<Design{kForm}>;
  });
}

}  // namespace weft::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::conv {

HWY_EXPORT(FilterFor);

FilterKernel ChooseFilter(Form form, int64_t taps, int64_t stride) {
  return HWY_DYNAMIC_DISPATCH(FilterFor)(form, taps, stride);
}

}  // namespace weft::conv
#endif
