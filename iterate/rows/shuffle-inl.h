// Copies that reorder elements, compiled once for each instruction set. A last partial vector is
// handled by moving it back over its neighbour, so no byte outside the planes is touched. Each
// function returns false, having done nothing, if the plane is too small for that.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"
#include "iterate/rows/channel_orders.h"

HWY_BEFORE_NAMESPACE();
namespace weft::rows::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Rows of T, `pitch` bytes apart.
template <class T>
struct Rows {
  HWY_INLINE T* operator[](int64_t row) const { return reinterpret_cast<T*>(origin + row * pitch); }
  HWY_INLINE Rows From(int64_t row, int64_t column) const {
    return {origin + row * pitch + column * int64_t{sizeof(T)}, pitch};
  }

  std::byte* origin;
  int64_t pitch;
};

// Calls `step(d, i)` for whole vectors at i that together cover [0, count).
template <class T, class Step>
HWY_INLINE bool ForEachVector(int64_t count, Step step) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  if (count < kLanes) return false;
  for (int64_t i = 0; i < count - kLanes; i += kLanes) step(d, i);
  step(d, count - kLanes);
  return true;
}

// A vector of one block or two, each with an address of its own.
template <class D, class T>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const T* lower, [[maybe_unused]] const T* upper) {
  if constexpr (D().MaxBytes() == kBlockBytes) {
    return hn::LoadU(d, lower);
  } else {
    return hn::Combine(d, hn::LoadU(hn::Half<D>(), upper), hn::LoadU(hn::Half<D>(), lower));
  }
}

template <class D, class T>
HWY_INLINE void StoreBlocks(hn::Vec<D> v, D d, T* lower, [[maybe_unused]] T* upper) {
  if constexpr (D().MaxBytes() == kBlockBytes) {
    hn::StoreU(v, d, lower);
  } else {
    const hn::Half<D> half;
    hn::StoreU(hn::LowerHalf(half, v), half, lower);
    hn::StoreU(hn::UpperHalf(half, v), half, upper);
  }
}

template <int kChannels, class T>
bool Interleave(Rows<T> planes, T* pixels, int64_t count) {
  return ForEachVector<T>(count, [=](auto d, int64_t i) HWY_ATTR {
    const auto load = [&](int channel) HWY_ATTR { return hn::LoadU(d, planes[channel] + i); };
    T* const to = pixels + i * kChannels;
    if constexpr (kChannels == 2) hn::StoreInterleaved2(load(0), load(1), d, to);
    if constexpr (kChannels == 3) hn::StoreInterleaved3(load(0), load(1), load(2), d, to);
    if constexpr (kChannels == 4) hn::StoreInterleaved4(load(0), load(1), load(2), load(3), d, to);
  });
}

template <int kChannels, class T>
bool Deinterleave(const T* pixels, Rows<T> planes, int64_t count) {
  return ForEachVector<T>(count, [=](auto d, int64_t i) HWY_ATTR {
    hn::Vec<decltype(d)> v[kChannels];
    const T* const from = pixels + i * kChannels;
    if constexpr (kChannels == 2) hn::LoadInterleaved2(d, from, v[0], v[1]);
    if constexpr (kChannels == 3) hn::LoadInterleaved3(d, from, v[0], v[1], v[2]);
    if constexpr (kChannels == 4) hn::LoadInterleaved4(d, from, v[0], v[1], v[2], v[3]);
    for (int channel = 0; channel < kChannels; ++channel) {
      hn::StoreU(v[channel], d, planes[channel] + i);
    }
  });
}

// Interleave or Deinterleave for more channels. Each half of a wide vector has pixels of its own.
template <int kChannels, bool kToPixels, class T>
bool ShuffleChannels(Rows<T> planes, T* pixels, int64_t count) {
  const hn::CappedTag<uint8_t, 2 * kBlockBytes> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  constexpr int kHalf = kChannels * kBlockBytes;
  const auto& orders = kChannelOrders<kChannels, sizeof(T), kToPixels>;
  const Rows<uint8_t> rows{planes.origin, planes.pitch};
  const int64_t last = count * int64_t{sizeof(T)} - kLanes;
  // SSE2 has no shuffle of bytes.
  if (HWY_TARGET == HWY_SSE2 || last < 0) return false;
  for (int64_t next = 0; next < last + kLanes; next += kLanes) {
    const int64_t at = std::min(next, last);
    uint8_t* const packed = reinterpret_cast<uint8_t*>(pixels) + at * kChannels;
    hn::Vec<decltype(d)> from[kChannels];
#pragma unroll
    for (int64_t i = 0; i < kChannels; ++i) {
      from[i] = kToPixels
                    ? hn::LoadU(d, rows[i] + at)
                    : LoadBlocks(d, packed + i * kBlockBytes, packed + i * kBlockBytes + kHalf);
    }
#pragma nounroll
    for (int64_t to = 0; to < kChannels; ++to) {
      auto result = hn::Zero(d);
#pragma unroll
      for (int i = 0; i < kChannels; ++i) {
        result |= hn::TableLookupBytesOr0(from[i], hn::LoadDup128(d, orders[to][i].data()));
      }
      if constexpr (kToPixels) {
        StoreBlocks(result, d, packed + to * kBlockBytes, packed + to * kBlockBytes + kHalf);
      } else {
        hn::StoreU(result, d, rows[to] + at);
      }
    }
  }
  return true;
}

// For any number of channels from 5 that is less than a block.
template <bool kToPixels, class T, int kChannels = 5>
bool ShuffleAnyChannels(int64_t channels, Rows<T> planes, T* pixels, int64_t count) {
  if constexpr (kChannels * sizeof(T) >= kBlockBytes) {
    return false;
  } else if (channels == kChannels) {
    return ShuffleChannels<kChannels, kToPixels>(planes, pixels, count);
  } else {
    return ShuffleAnyChannels<kToPixels, T, kChannels + 1>(channels, planes, pixels, count);
  }
}

// Writes a vector to each of 16 bytes' worth of rows. Each 16-byte block of the
// vectors holds a square of its own, which rounds of perfect shuffles transpose.
template <class D, class T>
HWY_INLINE void TransposeBlock(D d, Rows<T> from, Rows<T> to) {
  constexpr int kSide = kBlockBytes / sizeof(T);
  constexpr int kUpper = hn::MaxLanes(d) - kSide;
  hn::Vec<D> v[kSide];
#pragma unroll
  for (int i = 0; i < kSide; ++i) v[i] = LoadBlocks(d, from[i], from[kUpper + i]);
#pragma unroll
  for (int round = 1; round < kSide; round *= 2) {
    hn::Vec<D> shuffled[kSide];
#pragma unroll
    for (int i = 0; i < kSide / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(d, v[i], v[i + kSide / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + kSide / 2]);
    }
#pragma unroll
    for (int i = 0; i < kSide; ++i) v[i] = shuffled[i];
  }
#pragma unroll
  for (int i = 0; i < kSide; ++i) hn::StoreU(v[i], d, to[i]);
}

// Transposes the blocks that cover `length` elements, down a column of `to` or along a row of it.
template <class D, class T>
HWY_NOINLINE void TransposeStrip(D d, Rows<T> from, Rows<T> to, int64_t length, bool down) {
  const int64_t block = down ? kBlockBytes / sizeof(T) : hn::MaxLanes(d);
  const int64_t from_step = down ? sizeof(T) : from.pitch;
  const int64_t to_step = down ? to.pitch : sizeof(T);
  for (int64_t left = length - block;;) {
    TransposeBlock(d, from, to);
    if (left == 0) return;
    const int64_t step = std::min(block, left);
    left -= step;
    from.origin += step * from_step;
    to.origin += step * to_step;
  }
}

// One side has few, long rows. Strips take four cache lines from each of those in turn, so the
// other side is read or written in order.
template <class D, class T>
bool TransposeInBlocks(D d, Rows<T> from, Rows<T> to, int64_t width, int64_t height) {
  constexpr int64_t kWidth = hn::MaxLanes(d);
  constexpr int64_t kHeight = kBlockBytes / sizeof(T);
  constexpr int64_t kStripBytes = 256;
  if (width < kWidth || height < kHeight) return false;
  const bool down = height > width;
  const int64_t length = down ? height : width;
  const int64_t breadth = down ? width : height;
  const int64_t rows = down ? kWidth : kHeight;
  const int64_t strip = std::min<int64_t>(kStripBytes / sizeof(T), length);
  const Rows<T> long_rows = down ? from : to;

  // The hardware does not follow so many streams, which matters once they come from memory.
  const bool prefetch = width * height * int64_t{sizeof(T)} > 2 << 20;
  // Rows at such a pitch share a set of the cache, and more than 8 would evict one another.
  const bool buffered = rows > 8 && long_rows.pitch % 2048 == 0 && strip * sizeof(T) == kStripBytes;
  HWY_ALIGN_MAX std::byte memory[kWidth * kStripBytes];
  const Rows<T> buffer{memory, kStripBytes};
  const auto copy = [&](Rows<T> source, Rows<T> destination) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      hwy::CopyBytes<kStripBytes>(source[row], destination[row]);
    }
  };

  for (int64_t next = 0; next < length; next += strip) {
    const int64_t along = std::min(next, length - strip);
    for (int64_t row = 0; row < breadth; row += rows) {
      const int64_t across = std::min(row, breadth - rows);
      const Rows<T> part = long_rows.From(across, along);
      const Rows<T> near = buffered ? buffer : part;
      const Rows<T> other = (down ? to : from).From(along, across);
      if (buffered && down) copy(part, buffer);
      TransposeStrip(d, down ? near : other, down ? other : near, strip, down);
      if (buffered && !down) copy(buffer, part);
      if (!prefetch || along + 2 * strip > length) continue;
      for (int64_t line = 0; line < rows * 4; ++line) {
        __builtin_prefetch(part[line / 4] + strip + line % 4 * (64 / sizeof(T)), 0, 2);
      }
    }
  }
  return true;
}

// to[y][x] = from[x][y].
template <class T>
bool TransposeAs(Rows<T> from, Rows<T> to, int64_t width, int64_t height) {
  if (to.pitch == width * int64_t{sizeof(T)}) {
    if (width == 2) return Interleave<2>(from, to[0], height);
    if (width == 3) return Interleave<3>(from, to[0], height);
    if (width == 4 && Interleave<4>(from, to[0], height)) return true;
    if (ShuffleAnyChannels</*kToPixels=*/true>(width, from, to[0], height)) return true;
  }
  if (from.pitch == height * int64_t{sizeof(T)}) {
    if (height == 2) return Deinterleave<2>(from[0], to, width);
    if (height == 3) return Deinterleave<3>(from[0], to, width);
    if (height == 4) return Deinterleave<4>(from[0], to, width);
    if (ShuffleAnyChannels</*kToPixels=*/false>(height, to, from[0], width)) return true;
  }
  return TransposeInBlocks(hn::CappedTag<T, 32 / sizeof(T)>(), from, to, width, height) ||
         TransposeInBlocks(hn::Full128<T>(), from, to, width, height);
}

// Calls `function` with both sides as rows of an unsigned integer of `size` bytes, if there is one
// and they are aligned for it. A pixel of several channels need not be.
template <class Function>
HWY_INLINE bool WithLanes(Rows<uint8_t> from, Rows<uint8_t> to, int64_t size, Function function) {
  const auto as = [&]<class T>(T) HWY_ATTR {
    const auto bits = reinterpret_cast<intptr_t>(from.origin) | from.pitch |
                      reinterpret_cast<intptr_t>(to.origin) | to.pitch;
    return size == sizeof(T) && bits % sizeof(T) == 0 &&
           function(Rows<T>{from.origin, from.pitch}, Rows<T>{to.origin, to.pitch});
  };
  return as(uint8_t{}) || as(uint16_t{}) || as(uint32_t{}) || as(uint64_t{});
}

inline bool Transpose(std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch,
                      int64_t width, int64_t height, int64_t size) {
  return WithLanes({from, from_pitch}, {to, to_pitch}, size,
                   [=](auto source, auto target)
                       HWY_ATTR { return TransposeAs(source, target, width, height); });
}

// to[x] = from[x * direction] in each row, where the direction is -1 or 0.
template <class T>
bool ReverseOrRepeatLanes(Rows<T> from, Rows<T> to, int64_t width, int64_t height, bool reverse) {
  bool done = true;
  for (int64_t y = 0; y < height && done; ++y) {
    T first;
    hwy::CopyBytes<sizeof(T)>(from[y], &first);
    done = ForEachVector<T>(width, [=](auto d, int64_t x) HWY_ATTR {
      const int64_t last = x + hn::MaxLanes(d) - 1;
      hn::StoreU(reverse ? hn::Reverse(d, hn::LoadU(d, from[y] - last)) : hn::Set(d, first), d,
                 to[y] + x);
    });
  }
  return done;
}

// The same for elements of any size under a block. What a store has beyond its whole elements is
// overwritten by the next, so the last few columns are left out. Returns how many are done.
inline int64_t ReverseOrRepeatBytes(Rows<uint8_t> from, Rows<uint8_t> to, int64_t width,
                                    int64_t height, int size, bool reverse) {
  const hn::Full128<uint8_t> d;
  if (HWY_TARGET == HWY_SSE2) return 0;
  HWY_ALIGN uint8_t picks[kBlockBytes] = {};
  int whole = 0;
  for (; whole + size <= kBlockBytes; whole += size) {
    for (int i = 0; i < size; ++i) picks[whole + i] = reverse ? kBlockBytes - size - whole + i : i;
  }
  const auto order = hn::Load(d, picks);
  const int64_t last = width * size - kBlockBytes;
  int64_t at = 0;
  for (int64_t y = 0; y < height; ++y) {
    const uint8_t* const source = from[y];
    uint8_t* const row = to[y];
    if (reverse) {
#pragma unroll 4
      for (at = 0; at <= last; at += whole) {
        hn::StoreU(hn::TableLookupBytes(hn::LoadU(d, source + size - kBlockBytes - at), order), d,
                   row + at);
      }
    } else {
      const auto repeated = hn::TableLookupBytes(hn::LoadN(d, source, size), order);
      for (at = 0; at <= last; at += whole) hn::StoreU(repeated, d, row + at);
    }
  }
  return at / size;
}

// Either of those, for elements of `size` bytes. Returns how many columns are done.
inline int64_t ReverseOrRepeat(std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch,
                               int64_t width, int64_t height, int64_t size, bool reverse) {
  const auto in_lanes = [=](auto source, auto target) HWY_ATTR {
    return ReverseOrRepeatLanes(source, target, width, height, reverse);
  };
  if (WithLanes({from, from_pitch}, {to, to_pitch}, size, in_lanes)) return width;
  if (size >= kBlockBytes || width * size < kBlockBytes) return 0;
  return ReverseOrRepeatBytes({from, from_pitch}, {to, to_pitch}, width, height,
                              static_cast<int>(size), reverse);
}

// Copies rows too short to repay a call of memcpy each.
inline bool CopyShortRows(std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch,
                          int64_t bytes, int64_t height) {
  bool done = true;
  for (int64_t y = 0; y < height && done; ++y) {
    const uint8_t* const source = Rows<uint8_t>{from, from_pitch}[y];
    uint8_t* const row = Rows<uint8_t>{to, to_pitch}[y];
    done = ForEachVector<uint8_t>(bytes, [=](auto d, int64_t x) HWY_ATTR {
      hn::StoreU(hn::LoadU(d, source + x), d, row + x);
    });
  }
  return done;
}

}  // namespace weft::rows::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
