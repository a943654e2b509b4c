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

// A tile is kVectors of channels for each of this many outputs: enough independent sums to hide a
// multiply-add's latency.
template <int kVectors>
constexpr int kOutputs = kManyRegisters ? 8 : 8 / kVectors;

template <Form kForm, int kVectors>
using Tile = Sums<kForm>[kOutputs<kVectors> * kVectors];

// The columns of a tile that are to be read, and the outputs that it has.
struct Extent {
  int64_t begin;
  int64_t end;
  int64_t outputs;
};

// Adds one row's taps to a tile. Each column is loaded once, for all the outputs that read it. Bit
// i of `present` says whether column i is to be read.
template <Form kForm, int kTaps, int kStride, int kVectors, bool kEdge>
HWY_INLINE void AddRow(const std::byte* column, int64_t pitch, uint32_t present,
                       const std::byte* weights, int64_t block_bytes, Tile<kForm, kVectors>& sums) {
  Sums<kForm> taps[kVectors][kTaps];
  WEFT_UNROLL for (int i = 0; i < kVectors * kTaps; ++i) {
    taps[i / kTaps][i % kTaps] =
        LoadLanes<kForm>(weights + i / kTaps * block_bytes + i % kTaps * kVectorBytes);
  }
  if constexpr (kEdge)
    asm volatile("" : "+r"(present));  // Testing a bit beats keeping each as a flag.
  WEFT_UNROLL for (int i = 0; i < (kOutputs<kVectors> - 1) * kStride + kTaps;
                   ++i, column += pitch) {
    KeepInRegister(column);
    if (kEdge && HWY_UNLIKELY((present >> i & 1) == 0)) continue;
    WEFT_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Sums<kForm> values = LoadLanes<kForm>(column + v * kVectorBytes);
      WEFT_UNROLL for (int x = 0; x < kOutputs<kVectors>; ++x) {
        const int k = i - x * kStride;
        if (k < 0 || k >= kTaps) continue;
        Sums<kForm>& sum = sums[x * kVectors + v];
        sum = Accumulate<kForm>(values, taps[v][k], sum);
        KeepInRegister(sum);
      }
    }
  }
}

// The same for any taps and stride, and one vector.
template <Form kForm, bool kEdge>
HWY_INLINE void AddAnyRow(const FilterArgs& args, const std::byte* column, const Extent& extent,
                          const std::byte* weights, Tile<kForm, 1>& sums) {
  _Pragma("nounroll") for (int64_t k = 0; k < args.taps; ++k, column += args.column_pitch) {
    const Sums<kForm> tap = LoadLanes<kForm>(weights + k * kVectorBytes);
    WEFT_UNROLL for (int x = 0; x < kOutputs<1>; ++x) {
      const int64_t i = x * args.stride + k;
      if (kEdge && (x >= extent.outputs || i < extent.begin || i >= extent.end)) continue;
      sums[x] = Accumulate<kForm>(LoadLanes<kForm>(column + x * args.step), tap, sums[x]);
    }
  }
}

// Every channel of the outputs from `first`. kTaps is 0 where it is known only at run time.
template <Form kForm, int kTaps, int kStride, int kVectors, bool kEdge>
HWY_INLINE void FilterTile(const FilterArgs& args, int64_t first, const Extent& extent) {
  constexpr int64_t kChannels = kVectors * kLanes;
  const uint32_t present = kEdge && kTaps > 0 ? (1u << extent.end) - (1u << extent.begin) : 0;
  const int64_t start = args.offset + args.first_column * args.column_pitch + first * args.step;
  const std::byte* block = args.weights;
  const uint8_t* needs_integers = args.needs_integers;
  for (int64_t next = 0; next < args.channels;
       next += kChannels, block += kVectors * args.block_bytes, needs_integers += kVectors) {
    const int64_t channel = kVectors > 1 ? next : std::min(next, args.channels - kLanes);
    Tile<kForm, kVectors> sums;
    WEFT_UNROLL for (int i = 0; i < std::ssize(sums); ++i) sums[i] =
        LoadLanes<kForm>(block + i % kVectors * args.block_bytes);
    const std::byte* weights = block + args.taps_offset;
    const int64_t offset = start + channel * kLaneBytes;
    _Pragma("nounroll") for (int64_t row = 0; row < args.row_count; ++row) {
      const std::byte* column = args.rows[row] + offset;
      if constexpr (kTaps > 0) {
        AddRow<kForm, kTaps, kStride, kVectors, kEdge>(column, args.column_pitch, present, weights,
                                                       args.block_bytes, sums);
      } else {
        AddAnyRow<kForm, kEdge>(args, column, extent, weights, sums);
      }
      weights += (kTaps > 0 ? kTaps : args.taps) * kVectorBytes;
    }
    TileCursor<kForm, kVectors, std::byte> cursor(
        args.output + first * args.output_pitch + channel * OutputBytes(kForm), args.output_pitch);
    Finish<kForm, kVectors>(sums, args.epilogue, block + kScale * kVectorBytes, args.block_bytes,
                            (needs_integers[0] | needs_integers[kVectors - 1]) != 0,
                            [&](int i, auto tag, auto values) HWY_ATTR {
                              if (!kEdge || i / kVectors < extent.outputs)
                                hn::StoreU(values, tag, cursor.At(i, tag));
                            });
  }
}

template <Form kForm, int kTaps, int kStride, int kVectors = 1>
void Filter(const FilterArgs& given) {
  // Two vectors use all of a cache line at once, and make wider stores of bytes.
  if constexpr (kTaps == 3 && kVectors == 1) {
    if (given.channels % (2 * kLanes) == 0) return Filter<kForm, kTaps, kStride, 2>(given);
  }
  const FilterArgs args = given;  // A copy, which stores to the output cannot change.
  const int64_t stride = kTaps > 0 ? kStride : args.stride;
  const int64_t taps = kTaps > 0 ? kTaps : args.taps;

  for (int64_t first = 0; first < args.outputs; first += kOutputs<kVectors>) {
    const int64_t outputs = std::min<int64_t>(kOutputs<kVectors>, args.outputs - first);
    const int64_t left = args.first_column + first * stride;
    const int64_t reach = (outputs - 1) * stride + taps;
    if (outputs == kOutputs<kVectors> && left >= 0 && left + reach <= args.columns) {
      FilterTile<kForm, kTaps, kStride, kVectors, false>(args, first, {});
    } else {
      const int64_t begin = std::clamp<int64_t>(-left, 0, reach);
      FilterTile<kForm, kTaps, kStride, kVectors, true>(
          args, first, {begin, std::clamp(args.columns - left, begin, reach), outputs});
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
