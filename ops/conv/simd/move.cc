#include "ops/conv/simd/move.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "iterate/hwy_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/simd/move.cc"
#include "hwy/foreach_target.h"
// The headers below must follow that one.
#include "hwy/contrib/algo/copy-inl.h"
#include "hwy/highway.h"
#include "ops/conv/simd/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {
namespace {

template <class D>
HWY_INLINE hn::Vec<D> LoadAt(D tag, const std::byte* from) {
  return hn::LoadU(tag, reinterpret_cast<const hn::TFromD<D>*>(from));
}

template <class D>
HWY_INLINE void StoreAt(hn::Vec<D> values, D tag, std::byte* to) {
  hn::StoreU(values, tag, reinterpret_cast<hn::TFromD<D>*>(to));
}

// Covers every run with the widest byte vector that fits it, calling `visit(tag, from, to)` with
// offsets. Each byte makes `growth` bytes of output. Runs that follow one another count as one.
template <int64_t kWidest = kVectorBytes, int64_t kWidth = kWidest>
HWY_INLINE void CoverRuns(Runs runs, int64_t growth, auto visit) {
  if (runs.from_pitch == runs.length && runs.to_pitch == runs.length * growth) {
    runs.length *= runs.count;
    runs.count = 1;
  }
  if (runs.length >= kWidth) {
    const hn::FixedTag<InputByte, kWidth> tag;
    const int64_t last = runs.length - kWidth;

    WEFT_NO_UNROLL for (int64_t run = 0, from = 0, to = 0; run < runs.count;
                        ++run, from += runs.from_pitch, to += runs.to_pitch) {
      if (last > 0) visit(tag, from, to);
      if constexpr (kWidth == kWidest) {  // Narrower runs take two steps at most.
        WEFT_NO_UNROLL for (int64_t start = kWidth; start < last; start += kWidth)
            visit(tag, from + start, to + start * growth);
      }
      visit(tag, from + last, to + last * growth);
    }
  } else if constexpr (kWidth > 1) {
    CoverRuns<kWidest, kWidth / 2>(runs, growth, visit);
  }
}

// The runs after the first `done`.
HWY_INLINE Runs After(Runs runs, int64_t done) {
  runs.from += done * runs.from_pitch;
  runs.to += done * runs.to_pitch;
  runs.count -= done;
  return runs;
}

// This and the next write dense runs, and return those that are too near the end for them.
template <class T>
Runs TakeEven(const Runs runs) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t kStep = hn::MaxLanes(tag);
  int64_t run = 0;
  WEFT_NO_UNROLL for (; run + kStep < runs.count; run += kStep) {
    const std::byte* from = runs.from + run * 2 * sizeof(T);
    StoreAt(hn::ConcatEven(tag, LoadAt(tag, from + kVectorBytes), LoadAt(tag, from)), tag,
            runs.to + run * sizeof(T));
  }
  return After(runs, run);
}

// Shuffles as many runs at once as 16 bytes of the input hold. The next step overwrites the bytes
// that are left over.
Runs ShuffleRuns(const Runs runs) {
  constexpr int kBlock = 16;
  static constexpr auto kRunOfByte = [] {
    std::array<std::array<uint8_t, kBlock>, kBlock> table{};
    for (int i = kBlock; i < kBlock * kBlock; ++i) {
      table[i / kBlock][i % kBlock] = static_cast<uint8_t>(i % kBlock / (i / kBlock));
    }
    return table;
  }();
  if (runs.length >= kBlock) return runs;
  const hn::FixedTag<uint8_t, kBlock> tag;
  const int64_t lead = runs.from_pitch < 0 ? kBlock - runs.length : 0;
  const auto gap = hn::Set(tag, static_cast<uint8_t>(runs.from_pitch - runs.length));
  const auto order = (hn::Iota(tag, lead) + hn::LoadU(tag, kRunOfByte[runs.length].data()) * gap) &
                     hn::Set(tag, kBlock - 1);
  const int64_t step = (kBlock - runs.length) / std::abs(runs.from_pitch) + 1;
  const int64_t last = runs.count - kRunOfByte[runs.length][kBlock - 1] - 1;
  int64_t run = 0;
  for (; run <= last; run += step) {
    StoreAt(hn::TableLookupBytes(LoadAt(tag, runs.from + run * runs.from_pitch - lead), order), tag,
            runs.to + run * runs.length);
  }
  return After(runs, run);
}

// In the widest vectors that fit a run.
template <class T, int64_t kWidth = kVectorBytes>
void ReverseElements(const Runs runs) {
  if constexpr (kWidth > int64_t{sizeof(T)}) {
    if (runs.length < kWidth) return ReverseElements<T, kWidth / 2>(runs);
  }
  const hn::FixedTag<T, kWidth / sizeof(T)> tag;
  for (int64_t run = 0; run < runs.count; ++run) {
    const std::byte* const last = runs.from + run * runs.from_pitch + runs.length - kWidth;
    std::byte* const to = runs.to + run * runs.to_pitch;
    Cover(runs.length, kWidth, [&](int64_t start) HWY_ATTR {
      StoreAt(hn::Reverse(tag, LoadAt(tag, last - start)), tag, to + start);
    });
  }
}

// Transposes in squares of kSide elements, kSquares of them at once.
template <class T, int kSide, int kSquares>
void TransposeSquares(const Runs runs, int64_t columns) {
  const hn::FixedTag<T, kSide * kSquares> tag;
  const hn::FixedTag<T, kSide> side;
  const auto square = [&](int64_t row, int64_t column) HWY_ATTR WEFT_ALWAYS_INLINE {
    hn::Vec<decltype(tag)> lines[kSide];
    const std::byte* from = runs.from + row * runs.from_pitch + column * sizeof(T);
    WEFT_UNROLL for (int i = 0; i < kSide; ++i, from += runs.from_pitch) {
      KeepInRegister(from);
      if constexpr (kSquares == 1) {
        lines[i] = LoadAt(side, from);
      } else {
        lines[i] =
            hn::Combine(tag, LoadAt(side, from + kSide * runs.from_pitch), LoadAt(side, from));
      }
    }
    // Each perfect shuffle rotates the bits of an element's (row, column) index by one.
    WEFT_UNROLL for (int round = 1; round < kSide; round *= 2) {
      hn::Vec<decltype(tag)> shuffled[kSide];
      WEFT_UNROLL for (int i = 0; i < kSide / 2; ++i) {
        shuffled[2 * i] = hn::InterleaveLower(tag, lines[i], lines[i + kSide / 2]);
        shuffled[2 * i + 1] = hn::InterleaveUpper(tag, lines[i], lines[i + kSide / 2]);
      }
      WEFT_UNROLL for (int i = 0; i < kSide; ++i) lines[i] = shuffled[i];
    }
    std::byte* to = runs.to + column * runs.to_pitch + row * sizeof(T);
    WEFT_UNROLL for (int i = 0; i < kSide; ++i, to += runs.to_pitch) {
      KeepInRegister(to);
      StoreAt(lines[i], tag, to);
    }
  };
  // The inner loop goes along the runs whose pitch is longer: those are the ones in main memory.
  if (std::abs(runs.from_pitch) > std::abs(runs.to_pitch)) {
    Cover(runs.count, kSide * kSquares, [&](int64_t row) HWY_ATTR {
      Cover(columns, kSide, [&](int64_t column) HWY_ATTR { square(row, column); });
    });
  } else {
    Cover(columns, kSide, [&](int64_t column) HWY_ATTR {
      Cover(runs.count, kSide * kSquares, [&](int64_t row) HWY_ATTR { square(row, column); });
    });
  }
}

template <class T>
void TransposeElements(const Runs runs) {
  constexpr int64_t kSize = sizeof(T);
  constexpr int kSide = 16 / kSize;
  const hn::ScalableTag<T> tag;
  constexpr int64_t kStep = hn::MaxLanes(tag);
  const int64_t rows = runs.count;
  const int64_t columns = runs.length / kSize;
  hn::Vec<decltype(tag)> planes[4] = {};
  if (rows <= 4 && columns >= kStep && runs.to_pitch == rows * kSize) {
    Cover(columns, kStep, [&](int64_t column) HWY_ATTR {
      WEFT_UNROLL for (int i = 0; i < 4; ++i) {
        if (i < rows) planes[i] = LoadAt(tag, runs.from + i * runs.from_pitch + column * kSize);
      }
      StoreChannels(tag, planes, rows, runs.to + column * runs.to_pitch);
    });
  } else if (columns <= 4 && rows >= kStep && runs.from_pitch == runs.length) {
    Cover(rows, kStep, [&](int64_t row) HWY_ATTR {
      LoadChannels(tag, runs.from + row * runs.from_pitch, columns, planes);
      WEFT_UNROLL for (int i = 0; i < 4; ++i) {
        if (i < columns) StoreAt(planes[i], tag, runs.to + i * runs.to_pitch + row * kSize);
      }
    });
  } else if (std::min(rows, columns) >= kSide) {
    if constexpr (kVectorBytes >= 32) {
      if (rows >= 2 * kSide) return TransposeSquares<T, kSide, 2>(runs, columns);
    }
    TransposeSquares<T, kSide, 1>(runs, columns);
  } else if (std::min(rows, columns) >= kSide / 2) {
    TransposeSquares<T, kSide / 2, 1>(runs, columns);
  } else if (std::min(rows, columns) >= 4) {
    TransposeSquares<T, 4, 1>(runs, columns);
  } else if (std::min(rows, columns) >= 2) {
    TransposeSquares<T, 2, 1>(runs, columns);
  } else {
    TransposeSquares<T, 1, 1>(runs, columns);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> LoadFlipped(D tag, const std::byte* from, int8_t flip) {
  return LoadAt(tag, from) ^ hn::Set(tag, static_cast<InputByte>(flip));
}

// Stores a lane for each element of the vectors that `load(row)` gives.
template <Form kForm, class D>
HWY_INLINE void StoreLanes(D /*tag*/, auto load, std::byte* to) {
  constexpr int kBytes = hn::MaxLanes(D());
  constexpr int kWhole = std::max(kBytes, 16);
  const hn::FixedTag<InputByte, kWhole> whole;
  const auto row = [&](int index) HWY_ATTR WEFT_ALWAYS_INLINE {
    return TransposeLanes<kWhole / 16>(hn::ResizeBitCast(whole, load(index)));
  };
  hn::Vec<decltype(whole)> lanes[4];
  if constexpr (kForm == Form::kQuads) {
    InterleaveBlocks(row(0), row(1), row(2), row(3), lanes);
  } else {
    WidenBlocks(row(0), row(1), lanes);
  }
  const hn::FixedTag<InputByte, std::min(4 * kBytes, kWhole)> part;
  WEFT_UNROLL for (int i = 0; i * kWhole < 4 * kBytes; ++i)
      StoreAt(hn::ResizeBitCast(part, lanes[i]), part, to + i * kWhole);
}

HWY_INLINE hn::Vec<hn::ScalableTag<uint8_t>> LookUpVector(
    const uint8_t* table, hn::Vec<hn::ScalableTag<uint8_t>> indices) {
  const hn::ScalableTag<uint8_t> tag;
  // Sixteen entries at a time: an index outside them gets its top bit set, and gives zero. Of
  // the other bits x86 reads only the low four.
  auto result = hn::Zero(tag);
  WEFT_UNROLL for (int first = 0; first < 256; first += 16) {
    const auto within = hn::SaturatedAdd(indices, hn::Set(tag, 0x70));
#if HWY_ARCH_X86
    result |= hn::TableLookupBytesOr0(hn::LoadDup128(tag, table + first), within);
#else
    result |=
        hn::TableLookupBytesOr0(hn::LoadDup128(tag, table + first), within & hn::Set(tag, 0x8f));
#endif
    indices -= hn::Set(tag, 16);
  }
  return result;
}

}  // namespace

void CopyRunsOn(Runs runs) {
  if (runs.to_pitch == -runs.length) {
    const Runs last = After(runs, runs.count - 1);
    runs = {last.from, -runs.from_pitch, last.to, runs.length, runs.count, runs.length};
  }
  if (runs.from_pitch == -runs.length && runs.to_pitch == runs.length) runs = ShuffleRuns(runs);
  CoverRuns(runs, 1, [=](auto tag, int64_t from, int64_t to) HWY_ATTR {
    StoreAt(LoadAt(tag, runs.from + from), tag, runs.to + to);
  });
}

void SubsampleOn(Runs runs) {
  if (runs.to_pitch != runs.length) return CopyRunsOn(runs);
  if (runs.from_pitch == 2 * runs.length) {
    if (runs.length == 1) runs = TakeEven<uint8_t>(runs);
    if (runs.length == 2) runs = TakeEven<uint16_t>(runs);
    if (runs.length == 4) runs = TakeEven<uint32_t>(runs);
    if (runs.length == 8) runs = TakeEven<uint64_t>(runs);
  }
  CopyRunsOn(ShuffleRuns(runs));
}

void ReverseOn(Runs runs, int64_t element_size) {
  return element_size == 1 ? ReverseElements<uint8_t>(runs) : ReverseElements<uint32_t>(runs);
}

void TransposeOn(Runs runs, int64_t element_size) {
  return element_size == 1 ? TransposeElements<uint8_t>(runs) : TransposeElements<uint32_t>(runs);
}

void EncodeOn(Runs runs, Form form, int8_t flip) {
  if (form == Form::kFloat) return CopyRunsOn(runs);
  if (form == Form::kQuads) {
    CoverRuns(runs, 1, [=](auto tag, int64_t from, int64_t to) HWY_ATTR {
      StoreAt(LoadFlipped(tag, runs.from + from, flip), tag, runs.to + to);
    });
  } else {
    CoverRuns<kVectorBytes / 2>(runs, 2, [=](auto tag, int64_t from, int64_t to) HWY_ATTR {
      const hn::Rebind<int16_t, decltype(tag)> wide;
      StoreAt(hn::PromoteTo(wide, LoadFlipped(tag, runs.from + from, flip)), wide, runs.to + to);
    });
  }
}

void InterleaveOn(Runs runs, const LineSource& given, Form form, int64_t before, int64_t after) {
  const LineSource source = given;
  const auto zero = static_cast<InputByte>(static_cast<int8_t>(source.padding) ^ source.flip);
  const uint32_t lane = form == Form::kPairs ? static_cast<uint16_t>(zero) * 0x10001u
                                             : static_cast<uint8_t>(zero) * 0x1010101u;
  const auto pad = [&](int64_t first, int64_t count) HWY_ATTR {
    hn::Fill(hn::ScalableTag<uint32_t>(), lane, count * runs.to_pitch / kLaneBytes,
             reinterpret_cast<uint32_t*>(runs.to + first * runs.to_pitch));
  };
  pad(-before, before);
  pad(runs.count, after);

  const auto load = [=](auto tag, int row, int64_t from) HWY_ATTR {
    if (HWY_UNLIKELY(source.rows[row] == nullptr)) return hn::Set(tag, zero);
    return LoadFlipped(tag, source.rows[row] + from, source.flip);
  };
  WithForm(form, [&](auto constant) HWY_ATTR {
    if constexpr (constant() == Form::kFloat) {
      runs.from = source.rows[0];
      runs.from != nullptr ? CopyRunsOn(runs) : pad(0, runs.count);
    } else {
      CoverRuns(
          runs, kLaneBytes, [=](auto tag, int64_t from, int64_t to) HWY_ATTR WEFT_ALWAYS_INLINE {
            StoreLanes<decltype(constant)::value>(
                tag, [&](int row) HWY_ATTR WEFT_ALWAYS_INLINE { return load(tag, row, from); },
                runs.to + to);
          });
    }
  });
}

void LookUpOn(Runs runs, const uint8_t* table) {
  const hn::ScalableTag<uint8_t> tag;
  if (runs.to_pitch == runs.length) runs = {nullptr, 0, runs.to, 0, 1, runs.length * runs.count};
  for (int64_t run = 0; run < runs.count; ++run) {
    auto* bytes = reinterpret_cast<uint8_t*>(runs.to + run * runs.to_pitch);
    for (int64_t left = runs.length; left > 0; left -= kVectorBytes, bytes += kVectorBytes) {
      hn::StoreN(LookUpVector(table, hn::LoadN(tag, bytes, left)), tag, bytes, left);
    }
  }
}

}  // namespace weft::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::conv {

HWY_EXPORT(CopyRunsOn);
HWY_EXPORT(SubsampleOn);
HWY_EXPORT(ReverseOn);
HWY_EXPORT(TransposeOn);
HWY_EXPORT(EncodeOn);
HWY_EXPORT(InterleaveOn);
HWY_EXPORT(LookUpOn);

void CopyRuns(Runs runs) { HWY_DYNAMIC_DISPATCH(CopyRunsOn)(runs); }
void Subsample(Runs runs) { HWY_DYNAMIC_DISPATCH(SubsampleOn)(runs); }
void Reverse(Runs runs, int64_t element_size) {
  HWY_DYNAMIC_DISPATCH(ReverseOn)(runs, element_size);
}
void Transpose(Runs runs, int64_t element_size) {
  HWY_DYNAMIC_DISPATCH(TransposeOn)(runs, element_size);
}
void Encode(Runs runs, Form form, int8_t flip) { HWY_DYNAMIC_DISPATCH(EncodeOn)(runs, form, flip); }
void Interleave(Runs runs, const LineSource& source, Form form, int64_t before, int64_t after) {
  HWY_DYNAMIC_DISPATCH(InterleaveOn)(runs, source, form, before, after);
}
void LookUp(Runs runs, const uint8_t* table) { HWY_DYNAMIC_DISPATCH(LookUpOn)(runs, table); }

}  // namespace weft::conv
#endif
