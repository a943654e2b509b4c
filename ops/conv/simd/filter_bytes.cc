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
#include "ops/conv/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {
namespace {

// Reads a vector of channels from each of kRows, column after column.
template <int kRows>
class ColumnReader {
 public:
  HWY_INLINE ColumnReader(const FilterArgs& args, const int8_t* padding, int64_t channel)
      : args_(args), padding_(padding), next_(args.first_column) {
    // A row of padding is one vector, read again and again.
    WEFT_UNROLL for (int y = 0; y < kRows; ++y) {
      const bool real = args.rows[y] != nullptr;
      steps_[y] = real ? args.column_pitch : 0;
      rows_[y] = real ? reinterpret_cast<const int8_t*>(args.rows[y]) + args.offset + channel +
                            args.first_column * args.column_pitch
                      : padding;
    }
  }

  HWY_INLINE void Next(Bytes (&column)[kRows]) {
    if (HWY_LIKELY(static_cast<uint64_t>(next_++) < static_cast<uint64_t>(args_.columns))) {
      WEFT_UNROLL for (int y = 0; y < kRows; ++y) column[y] = hn::LoadU(kI8, rows_[y]);
    } else {
      KeepInRegister(padding_);  // No vector register can be spared for what it points to.
      WEFT_UNROLL for (int y = 0; y < kRows; ++y) column[y] = hn::Load(kI8, padding_);
    }
    WEFT_UNROLL for (int y = 0; y < kRows; ++y) {
      column[y] ^= hn::Set(kI8, args_.flip);
      rows_[y] += steps_[y];
      KeepInRegister(rows_[y]);
    }
  }

 private:
  const FilterArgs& args_;
  const int8_t* padding_;
  const int8_t* rows_[kRows];
  int64_t steps_[kRows];
  int64_t next_;
};

// Four vectors' weights, and the way from their sums to a vector of outputs.
template <Form kForm>
struct Group {
  static constexpr int64_t kBlockBytes = ByteFilterVectors(kForm) * kVectorBytes;

  HWY_INLINE Ints Bias(int v) const { return LoadLanes<kForm>(blocks + v * kBlockBytes); }

  HWY_INLINE Ints Add(Ints sum, Bytes values, int v, int64_t tap) const {
    const std::byte* const weights = blocks + v * kBlockBytes + (kScale + 1 + tap) * kVectorBytes;
    sum = Accumulate<kForm>(LikeWeights<kForm>(hn::BitCast(kI32, values)),
                            LoadLanes<kForm>(weights), sum);
    KeepInRegister(sum);
    return sum;
  }

  HWY_INLINE void Store(Ints (&sums)[4], const Epilogue& epilogue, std::byte* output) const {
    Rescale<4>(sums, blocks + kScale * kVectorBytes, kBlockBytes, needs_integers, epilogue.zero);
    Bytes bytes[1];
    NarrowBlocks(epilogue, sums, bytes);
    hn::StoreU(bytes[0], kI8, reinterpret_cast<int8_t*>(output));
  }

  const std::byte* blocks;
  bool needs_integers;
};

// Walks along the row, keeping the columns that the next output reads too. A lane holds a column.
template <int kStride>
HWY_INLINE void Walk(const FilterArgs& args, const int8_t* padding, int64_t channel,
                     Group<Form::kQuads> group) {
  constexpr int kOutputRows = 3 - kStride;
  ColumnReader<2 + kOutputRows> reader(args, padding, channel);
  Bytes columns[3][4];
  const auto read = [&](int k) HWY_ATTR WEFT_ALWAYS_INLINE {
    Bytes rows[2 + kOutputRows];
    reader.Next(rows);
    InterleaveBlocks(rows[0], rows[1], rows[2], rows[1 + kOutputRows], columns[k]);
  };
  WEFT_UNROLL for (int k = kStride; k < 3; ++k) read(k);
  std::byte* output = args.output + channel;
  WEFT_NO_UNROLL for (int64_t x = 0; x < args.outputs; ++x, output += args.output_pitch) {
    WEFT_UNROLL for (int i = 0; i < 4 * (3 - kStride); ++i) {
      columns[i / 4][i % 4] = columns[i / 4 + kStride][i % 4];
    }
    WEFT_UNROLL for (int k = 3 - kStride; k < 3; ++k) read(k);
    KeepInRegister(group.blocks);  // The weights do not fit the registers.
    // The second row goes first: where there is none, the first overwrites it.
    WEFT_UNROLL for (int y = kOutputRows - 1; y >= 0; --y) {
      Ints sums[4];
      WEFT_UNROLL for (int v = 0; v < 4; ++v) sums[v] = group.Bias(v);
      WEFT_UNROLL for (int i = 0; i < 12; ++i) {
        sums[i % 4] = group.Add(sums[i % 4], columns[i / 4][i % 4], i % 4, 3 * y + i / 4);
      }
      group.Store(sums, args.epilogue, output + y * args.second_row);
    }
  }
}

// Columns of pairs would not fit the registers, so this keeps the sums of unfinished outputs. Each
// step reads two columns, which finish the outputs that end on either and begin two more. Stride 2
// is the same without those that begin and end on a left column.
template <int kStride>
HWY_INLINE void Walk(const FilterArgs& args, const int8_t* padding, int64_t channel,
                     Group<Form::kPairs> group) {
  ColumnReader<3> reader(args, padding, channel);
  Ints begun[2][4] = {};
  Ints done[2][4];
  const auto step = [&](bool reads_left) HWY_ATTR WEFT_ALWAYS_INLINE {
    KeepInRegister(group.blocks);  // Nor do the weights fit.
    Bytes columns[2][3] = {};
    if (reads_left) reader.Next(columns[0]);
    reader.Next(columns[1]);
    Bytes left[4];
    Bytes right[4];
    Bytes bottom[4];
    WidenBlocks(columns[0][0], columns[0][1], left);
    WidenBlocks(columns[1][0], columns[1][1], right);
    WidenBlocks(columns[0][2], columns[1][2], bottom);
    WEFT_UNROLL for (int v = 0; v < 4; ++v) {
      // Adds the two columns to an output for which the left one is column `k` of the kernel.
      const auto add = [&](Ints sum, int k) HWY_ATTR WEFT_ALWAYS_INLINE {
        if (k >= 0) sum = group.Add(sum, left[v], v, k);
        if (k < 2) sum = group.Add(sum, right[v], v, k + 1);
        return group.Add(sum, bottom[v], v, BottomTaps(k));
      };
      done[1][v] = add(begun[1][v], 1);
      begun[1][v] = add(group.Bias(v), -1);
      if (kStride == 2) continue;
      done[0][v] = add(begun[0][v], 2);
      begun[0][v] = add(group.Bias(v), 0);
    }
  };
  step(kStride == 1);
  std::byte* output = args.output + channel;
  WEFT_NO_UNROLL for (int64_t left = args.outputs; left > 0;) {
    step(true);
    WEFT_UNROLL for (int side = kStride - 1; side < 2; ++side) {
      group.Store(done[side], args.epilogue, output);
      output += args.output_pitch;
      if (--left == 0) return;
    }
  }
}

template <Form kForm, int kStride>
void FilterBytes(const FilterArgs& given) {
  const FilterArgs args = given;  // A copy, which stores to the output cannot change.
  HWY_ALIGN int8_t padding[kVectorBytes];
  hn::Store(hn::Set(kI8, static_cast<int8_t>(args.padding)), kI8, padding);
  for (int64_t vector = 0; vector * kLanes < args.channels; vector += 4) {
    Walk<kStride>(args, padding, FirstChannel(kVectorBytes, args.channels, vector / 4),
                  Group<kForm>{args.weights + vector * args.block_bytes,
                               AnyNeedsIntegers<4>(args.needs_integers + vector)});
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
