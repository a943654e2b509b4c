// Copies that reorder elements, compiled once for each instruction set. A last partial vector is
// handled by moving it back over its neighbour, so no byte outside the planes is touched. Each
// function returns false, having done nothing, if the plane is too small for that.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"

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

// Writes a vector to each of 16 bytes' worth of rows. Each 16-byte block of the
// vectors holds a square of its own, which rounds of perfect shuffles transpose.
template <class D, class T>
HWY_INLINE void TransposeBlock(D d, Rows<T> from, Rows<T> to) {
  constexpr int kSide = 16 / sizeof(T);
  const hn::Full128<T> block;
  hn::Vec<D> v[kSide];
#pragma unroll
  for (int i = 0; i < kSide; ++i) {
    if constexpr (hn::MaxLanes(d) == kSide) {
      v[i] = hn::LoadU(d, from[i]);
    } else {
      v[i] = hn::Combine(d, hn::LoadU(block, from[kSide + i]), hn::LoadU(block, from[i]));
    }
  }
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
  const int64_t block = down ? 16 / sizeof(T) : hn::MaxLanes(d);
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
  constexpr int64_t kHeight = 16 / sizeof(T);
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
  }
  if (from.pitch == height * int64_t{sizeof(T)}) {
    if (height == 2) return Deinterleave<2>(from[0], to, width);
    if (height == 3) return Deinterleave<3>(from[0], to, width);
    if (height == 4) return Deinterleave<4>(from[0], to, width);
  }
  return TransposeInBlocks(hn::CappedTag<T, 32 / sizeof(T)>(), from, to, width, height) ||
         TransposeInBlocks(hn::Full128<T>(), from, to, width, height);
}

// Calls `function` with an unsigned integer of `size` bytes, if there is one.
template <class Function>
HWY_INLINE bool WithLane(int64_t size, Function function) {
  if (size == 1) return function(uint8_t{});
  if (size == 2) return function(uint16_t{});
  if (size == 4) return function(uint32_t{});
  return size == 8 && function(uint64_t{});
}

inline bool Transpose(std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch,
                      int64_t width, int64_t height, int64_t size) {
  return WithLane(size, [&]<class T>(T) HWY_ATTR {
    return TransposeAs(Rows<T>{from, from_pitch}, Rows<T>{to, to_pitch}, width, height);
  });
}

// to[x] = from[x * direction] for pixels of kChannels values, where the direction is -1 or 0.
template <int kChannels, class T>
bool ReverseOrRepeatRow(const std::byte* from, std::byte* to, int64_t width, bool reverse) {
  T first[kChannels];
  hwy::CopyBytes<sizeof(first)>(from, first);
  return ForEachVector<T>(width, [=](auto d, int64_t x) HWY_ATTR {
    constexpr int64_t kPixel = kChannels * sizeof(T);
    hn::Vec<decltype(d)> v[kChannels];
    if (reverse) {
      const int64_t last = x + hn::MaxLanes(d) - 1;
      const T* const source = reinterpret_cast<const T*>(from - last * kPixel);
      if constexpr (kChannels == 1) v[0] = hn::LoadU(d, source);
      if constexpr (kChannels == 3) hn::LoadInterleaved3(d, source, v[0], v[1], v[2]);
    }
    for (int c = 0; c < kChannels; ++c)
      v[c] = reverse ? hn::Reverse(d, v[c]) : hn::Set(d, first[c]);
    T* const pixels = reinterpret_cast<T*>(to + x * kPixel);
    if constexpr (kChannels == 1) hn::StoreU(v[0], d, pixels);
    if constexpr (kChannels == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, pixels);
  });
}

// The same for each row of a plane, whose elements have `size` bytes.
inline bool ReverseOrRepeat(std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch,
                            int64_t width, int64_t height, int64_t size, bool reverse) {
  const auto each_row = [&](auto row) HWY_ATTR {
    bool done = true;
    for (int64_t y = 0; y < height && done; ++y) {
      done = row(from + y * from_pitch, to + y * to_pitch, width, reverse);
    }
    return done;
  };
  if (size == 3) return each_row(ReverseOrRepeatRow<3, uint8_t>);
  return WithLane(size, [&]<class T>(T) HWY_ATTR { return each_row(ReverseOrRepeatRow<1, T>); });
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
