#include "ops/conv/simd/filter_bytes.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "iterate/hwy_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/simd/filter_bytes.cc"
#include "hwy/foreach_target.h"
// The headers below must follow that one.
#include "hwy/highway.h"
#include "ops/conv/simd/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {
namespace {

// The four rows of one column, as one line of quads or two of pairs.
template <Form kForm>
struct Column {
  static constexpr int kLines = 4 / ValuesPerLane(kForm);

  HWY_INLINE static Column Of(Bytes a, Bytes b, Bytes c, Bytes d) {
    Column column;
    if constexpr (kForm == Form::kQuads) {
      InterleaveBlocks(a, b, c, d, column.lines[0]);
    } else {
      WidenBlocks(a, b, column.lines[0]);
      WidenBlocks(c, d, column.lines[1]);
    }
    return column;
  }

  Bytes lines[kLines][4];
};

// Walks a vector of bytes along the row, keeping the columns that the next output reads too.
template <Form kForm, int kStride>
HWY_INLINE void Walk(const FilterArgs& args, const int8_t* padding, int64_t channel,
                     const std::byte* block, bool needs_integers) {
  constexpr int kLines = Column<kForm>::kLines;
  constexpr int kOutputRows = 3 - kStride;
  constexpr int64_t kBlockBytes = (kScale + 1 + 2 * kLines * 3) * kVectorBytes;
  const Bytes flip = hn::Set(kI8, args.flip);
  const Bytes zeros = hn::Load(kI8, padding) ^ flip;

  // A row of padding is one vector, read again and again.
  const int8_t* rows[4];
  int64_t steps[4];
  WEFT_UNROLL for (int y = 0; y < 4; ++y) {
    const bool real = args.rows[y] != nullptr;
    steps[y] = real ? args.column_pitch : 0;
    rows[y] = real ? reinterpret_cast<const int8_t*>(args.rows[y]) + args.offset + channel +
                         args.first_column * args.column_pitch
                   : padding;
  }
  int64_t next = args.first_column;
  const auto load = [&]() HWY_ATTR WEFT_ALWAYS_INLINE {
    Bytes values[4] = {zeros, zeros, zeros, zeros};
    if (HWY_LIKELY(static_cast<uint64_t>(next++) < static_cast<uint64_t>(args.columns))) {
      WEFT_UNROLL for (int y = 0; y < 2 + kOutputRows; ++y) values[y] =
          hn::LoadU(kI8, rows[y]) ^ flip;
    }
    WEFT_UNROLL for (int y = 0; y < 2 + kOutputRows; ++y) {
      rows[y] += steps[y];
      KeepInRegister(rows[y]);
    }
    return Column<kForm>::Of(values[0], values[1], values[2], values[3]);
  };

  Column<kForm> columns[3];
  WEFT_UNROLL for (int k = kStride; k < 3; ++k) columns[k] = load();
  std::byte* output = args.output + channel;
  _Pragma("nounroll") for (int64_t x = 0; x < args.outputs; ++x, output += args.output_pitch) {
    WEFT_UNROLL for (int k = 0; k < 3; ++k) columns[k] =
        k + kStride < 3 ? columns[k + kStride] : load();
    KeepInRegister(block);  // The weights do not fit the registers, so they are best read in place.
    Ints sums[kOutputRows * 4];
    WEFT_UNROLL for (int i = 0; i < kOutputRows * 4; ++i) sums[i] =
        LoadLanes<kForm>(block + i % 4 * kBlockBytes);
    WEFT_UNROLL for (int tap = 0; tap < kLines * 3; ++tap) {
      WEFT_UNROLL for (int i = 0; i < kOutputRows * 4; ++i) {
        const std::byte* const weights =
            block + i % 4 * kBlockBytes + (kScale + 1 + i / 4 * kLines * 3 + tap) * kVectorBytes;
        sums[i] = Accumulate<kForm>(hn::BitCast(kI32, columns[tap % 3].lines[tap / 3][i % 4]),
                                    LoadLanes<kForm>(weights), sums[i]);
        KeepInRegister(sums[i]);
      }
    }
    Rescale<4>(sums, block + kScale * kVectorBytes, kBlockBytes, needs_integers,
               args.epilogue.zero);
    // The second row goes first: where there is none, the first overwrites it.
    WEFT_UNROLL for (int y = kOutputRows - 1; y >= 0; --y) {
      const Ints* const row = sums + 4 * y;
      hn::StoreU(NarrowBlocks(args.epilogue, row[0], row[1], row[2], row[3]), kI8,
                 reinterpret_cast<int8_t*>(output + y * args.second_row));
    }
  }
}

template <Form kForm, int kStride>
void FilterBytes(const FilterArgs& given) {
  const FilterArgs args = given;  // A copy, which stores to the output cannot change.
  HWY_ALIGN int8_t padding[kVectorBytes];
  hn::Store(hn::Set(kI8, static_cast<int8_t>(args.padding)), kI8, padding);
  for (int64_t vector = 0; vector * kLanes < args.channels; vector += 4) {
    const int64_t channel = FirstChannel(kVectorBytes, args.channels, vector / 4);
    const std::byte* const block = args.weights + vector * args.block_bytes;
    const uint8_t* const needs = args.needs_integers + vector;
    Walk<kForm, kStride>(args, padding, channel, block,
                         (needs[0] | needs[1] | needs[2] | needs[3]) != 0);
  }
}

}  // namespace

FilterKernel ByteFilterFor(Form form, int64_t stride) {
  if constexpr (kHasQuads) {
    if (form == Form::kQuads)
      return stride == 1 ? FilterBytes<Form::kQuads, 1> : FilterBytes<Form::kQuads, 2>;
  }
  return stride == 1 ? FilterBytes<Form::kPairs, 1> : FilterBytes<Form::kPairs, 2>;
}

}  // namespace weft::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::conv {

HWY_EXPORT(ByteFilterFor);

FilterKernel ChooseByteFilter(Form form, int64_t stride) {
  return HWY_DYNAMIC_DISPATCH(ByteFilterFor)(form, stride);
}

}  // namespace weft::conv
#endif
