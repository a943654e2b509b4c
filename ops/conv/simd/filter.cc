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
#include "ops/conv/simd/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {
namespace {

// The outputs of one tile: enough independent sums to hide a multiply-add's latency.
constexpr int kOutputs = 8;

// Adds one row's taps to a tile. Each column is loaded once, for all the outputs that read it. Bit
// i of `present` says whether the tile's column i is to be read.
template <Form kForm, int kTaps, int kStride>
HWY_INLINE void AddRow(const std::byte* column, int64_t pitch, uint32_t present,
                       const std::byte* weights, Sums<kForm> (&sums)[kOutputs]) {
  Sums<kForm> taps[kTaps];
  WEFT_UNROLL for (int k = 0; k < kTaps; ++k) taps[k] =
      LoadLanes<kForm>(weights + k * kVectorBytes);
  WEFT_UNROLL for (int i = 0; i < (kOutputs - 1) * kStride + kTaps; ++i, column += pitch) {
    if (HWY_UNLIKELY((present >> i & 1) == 0)) continue;
    const Sums<kForm> values = LoadLanes<kForm>(column);
    WEFT_UNROLL for (int x = 0; x < kOutputs; ++x) {
      const int k = i - x * kStride;
      if (k < 0 || k >= kTaps) continue;
      sums[x] = Accumulate<kForm>(values, taps[k], sums[x]);
      KeepInRegister(sums[x]);
    }
  }
}

// The same for any taps and stride. The tile has `count` outputs, and columns [begin, end).
template <Form kForm, bool kEdge>
HWY_INLINE void AddAnyRow(const FilterArgs& args, const std::byte* column, int64_t begin,
                          int64_t end, int64_t count, const std::byte* weights,
                          Sums<kForm> (&sums)[kOutputs]) {
  _Pragma("nounroll") for (int64_t k = 0; k < args.taps; ++k, column += args.column_pitch) {
    const Sums<kForm> tap = LoadLanes<kForm>(weights + k * kVectorBytes);
    WEFT_UNROLL for (int x = 0; x < kOutputs; ++x) {
      const int64_t i = x * args.stride + k;
      if (kEdge && (x >= count || i < begin || i >= end)) continue;
      sums[x] = Accumulate<kForm>(LoadLanes<kForm>(column + x * args.step), tap, sums[x]);
    }
  }
}

// Every channel of `count` outputs from `first`. kTaps is 0 where it is known only at run time.
template <Form kForm, int kTaps, int kStride, bool kEdge>
HWY_INLINE void FilterTile(const FilterArgs& args, int64_t first, int64_t count) {
  const int64_t left = args.first_column + first * args.stride;
  const int64_t reach = (count - 1) * args.stride + args.taps;
  const int64_t begin = std::clamp<int64_t>(-left, 0, reach);
  const int64_t end = std::clamp(args.columns - left, begin, reach);
  const uint32_t present = kEdge && kTaps > 0 ? (1u << end) - (1u << begin) : ~0u;
  const std::byte* block = args.weights;
  for (int64_t vector = 0; vector * kLanes < args.channels; ++vector, block += args.block_bytes) {
    const int64_t channel = std::min(vector * kLanes, args.channels - kLanes);
    const int64_t offset = args.offset + args.first_column * args.column_pitch + first * args.step +
                           channel * kLaneBytes;
    Sums<kForm> sums[kOutputs];
    WEFT_UNROLL for (Sums<kForm>& sum : sums) sum = LoadLanes<kForm>(block);
    const std::byte* weights = block + args.taps_offset;
    _Pragma("nounroll") for (int64_t row = 0; row < args.row_count; ++row) {
      const std::byte* column = args.rows[row] + offset;
      if constexpr (kTaps > 0) {
        AddRow<kForm, kTaps, kStride>(column, args.column_pitch, present, weights, sums);
      } else {
        AddAnyRow<kForm, kEdge>(args, column, begin, end, count, weights, sums);
      }
      weights += (kTaps > 0 ? kTaps : args.taps) * kVectorBytes;
    }
    std::byte* output = args.output + first * args.output_pitch + channel * kOutputBytes<kForm>;
    Finish<kForm, 1>(sums, args.epilogue, block + kScale * kVectorBytes,
                     args.needs_integers[vector] != 0,
                     [&]<class D>(int x, D tag, auto values) HWY_ATTR {
                       if (kEdge && x >= count) return;
                       hn::StoreU(values, tag, reinterpret_cast<hn::TFromD<D>*>(output));
                       output += args.output_pitch;
                     });
  }
}

template <Form kForm, int kTaps, int kStride>
void Filter(const FilterArgs& given) {
  const FilterArgs args = given;  // A copy, which stores to the output cannot change.
  for (int64_t first = 0; first < args.outputs; first += kOutputs) {
    const int64_t count = std::min<int64_t>(kOutputs, args.outputs - first);
    const int64_t left = args.first_column + first * args.stride;
    if (count == kOutputs && left >= 0 &&
        left + (kOutputs - 1) * args.stride + args.taps <= args.columns) {
      FilterTile<kForm, kTaps, kStride, false>(args, first, kOutputs);
    } else {
      FilterTile<kForm, kTaps, kStride, true>(args, first, count);
    }
  }
}

}  // namespace

FilterKernel FilterFor(Form form, int64_t taps, int64_t stride) {
  return WithForm(form, [=](auto constant) -> FilterKernel {
    constexpr Form kForm = constant();
    if (taps == 3 && stride == 1) return Filter<kForm, 3, 1>;
    if (taps == 3 && stride == 2) return Filter<kForm, 3, 2>;
    if (taps == 5 && stride == 1) return Filter<kForm, 5, 1>;
    if (taps == 5 && stride == 2) return Filter<kForm, 5, 2>;
    if (taps == 7 && stride == 1) return Filter<kForm, 7, 1>;
    if (taps == 7 && stride == 2) return Filter<kForm, 7, 2>;
    return Filter<kForm, 0, 0>;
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
