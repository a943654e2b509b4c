module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

module weft.kernel.cpu.row_copy;

import weft.iterate.rows.plane;

namespace weft::kernel {
namespace {

// From this many on, reversing or transposing a row's pixels with vectors is worth setting up.
constexpr int64_t kLeastPixelsToRearrange = 16;

// Calls `visit` with a constant for the sizes that are worth it, as a copy of a size that is
// unknown when compiling is a call.
template <class Visitor>
void WithSize(int64_t size, Visitor visit) {
  const auto known = [&]<int64_t... kSizes>() {
    return ((size == kSizes && (visit(std::integral_constant<int64_t, kSizes>{}), true)) || ...);
  };
  if (!known.template operator()<1, 2, 3, 4, 6, 8, 12, 16>()) visit(size);
}

// Fills `count` items with one, 16 bytes at a time. False if there are too few for that.
template <int64_t kBytes>
bool Repeat(const std::byte* item, std::byte* to, int64_t count) {
  constexpr int64_t kStore = 16;
  constexpr int64_t kItems = kStore / kBytes;
  const int64_t total = count * kBytes;
  if (total < kStore) return false;
  using Bytes [[gnu::vector_size(kStore)]] = uint8_t;
  Bytes own = {};
  std::memcpy(&own, item, kBytes);
  // What a store has beyond its whole items is the start of the next, or the end of the last.
  const auto repeated = [&]<int kPhase, int... kLane>(std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(own, own, (kLane + kPhase) % kBytes...);
  };
  const Bytes first = repeated.template operator()<0>(std::make_integer_sequence<int, kStore>{});
  const Bytes last = repeated.template operator()<kBytes - kStore % kBytes>(
      std::make_integer_sequence<int, kStore>{});
#pragma clang loop vectorize(disable) unroll(disable)
  for (int64_t at = 0; at + kStore < total; at += kItems * kBytes)
    std::memcpy(to + at, &first, kStore);
  std::memcpy(to + total - kStore, &last, kStore);
  return true;
}

// Copies `count` items of `size` bytes in each row, which start at these offsets and steps.
void CopyItems(const Rows& from, int64_t from_offset, int64_t from_step, const Rows& to,
               int64_t to_offset, int64_t rows, int64_t count, int64_t size) {
  std::byte* const* const sources = from.pointers;
  std::byte* const* const targets = to.pointers;
  const int64_t to_step = to.x;
  const auto down = [=](int64_t source, int64_t target, auto bytes) {
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(targets[row] + target, sources[row] + source, bytes);
  };
  // The rows of an edge tile are so short that two copies which overlap beat one call.
  if (constexpr std::integral_constant<int64_t, 32> kHalf;
      count == 1 && size >= kHalf && size <= 2 * kHalf) {
    down(from_offset, to_offset, kHalf);
    if (size > kHalf) down(from_offset + size - kHalf, to_offset + size - kHalf, kHalf);
    return;
  }
  WithSize(size, [=](auto bytes) {
    if (count <= 4) {
      for (int64_t item = 0; item < count; ++item)
        down(from_offset + item * from_step, to_offset + item * to_step, bytes);
      return;
    }
    for (int64_t row = 0; row < rows; ++row) {
      const std::byte* const source = sources[row] + from_offset;
      std::byte* const target = targets[row] + to_offset;
      if constexpr (!std::is_integral_v<decltype(bytes)>) {
        if (from_step == 0 && to_step == bytes &&
            Repeat<decltype(bytes)::value>(source, target, count))
          continue;
      }
#pragma clang loop vectorize(disable)
      for (int64_t item = 0; item < count; ++item)
        std::memcpy(target + item * to_step, source + item * from_step, bytes);
    }
  });
}

// Copies whole pixels, as many rows at once as are evenly spaced on both sides. A transposed image
// needs that to use vectors.
void Rearrange(const Rows& from, int64_t source, const Rows& to, int64_t target, int64_t rows,
               int64_t count, int64_t bytes) {
  for (int64_t first = 0, end = 0; first < rows; first = end) {
    const auto pitch = [&](const Rows& side, int64_t row) -> int64_t {
      return row < rows ? side.pointers[row] - side.pointers[row - 1] : 0;
    };
    const int64_t from_pitch = pitch(from, first + 1);
    const int64_t to_pitch = pitch(to, first + 1);
    end = first + 1;
    while (end < rows && pitch(from, end) == from_pitch && pitch(to, end) == to_pitch) ++end;
    weft::rows::CopyPlane({from.pointers[first] + source, from.x, from_pitch},
                          {to.pointers[first] + target, to.x, to_pitch}, count, end - first, bytes);
  }
}

// `count` pixels to `to_column` onwards, from `from_column` onwards in steps of `step`.
void CopyPixels(const Rows& from, int64_t from_column, int64_t step, const Rows& to,
                int64_t to_column, int64_t rows, int64_t count, const PixelFormat& format) {
  const int64_t source = from.OffsetOf(from_column);
  const int64_t target = to.OffsetOf(to_column);
  const int64_t size = format.element_size;
  const bool is_apart = format.channels > 1 && (from.channel != size || to.channel != size);
  const bool is_run = !is_apart && step * from.x == format.bytes() && to.x == format.bytes();
  if (step == 1 && !is_run && count >= kLeastPixelsToRearrange) {
    if (!is_apart) return Rearrange(from, source, to, target, rows, count, format.bytes());
    for (int64_t row = 0; row < rows; ++row) {
      weft::rows::CopyPlane({from.pointers[row] + source, from.x, from.channel},
                            {to.pointers[row] + target, to.x, to.channel}, count, format.channels,
                            size);
    }
  } else if (is_apart) {
    for (int64_t channel = 0; channel < format.channels; ++channel) {
      CopyItems(from, source + channel * from.channel, step * from.x, to,
                target + channel * to.channel, rows, count, size);
    }
  } else if (is_run) {
    CopyItems(from, source, 0, to, target, rows, 1, count * format.bytes());
  } else {
    CopyItems(from, source, step * from.x, to, target, rows, count, format.bytes());
  }
}

}  // namespace

void CopyColumns(const Rows& from, const Rows& to, int64_t rows, const Interval& columns,
                 const PixelFormat& format) {
  if (columns.empty()) return;
  CopyPixels(from, columns.first, 1, to, columns.first, rows, columns.size(), format);
}

void FillElements(std::byte* to, int64_t count, int64_t element_size, uint32_t bits) {
  if (element_size == 1) std::memset(to, static_cast<int>(bits), count);
  if (element_size == 2) std::fill_n(reinterpret_cast<uint16_t*>(to), count, bits);
  if (element_size == 4) std::fill_n(reinterpret_cast<uint32_t*>(to), count, bits);
}

void ExtendColumns(const Rows& from, const Rows& to, int64_t rows, const Interval& columns,
                   const Extension& sides, const PixelFormat& format) {
  const auto& [domain, mode, constant] = sides;
  for (const Interval side : {Interval{columns.first, std::min(columns.last, domain.first - 1)},
                              Interval{std::max(columns.first, domain.last + 1), columns.last}}) {
    // A border is made of runs of evenly spaced pixels.
    for (int64_t column = side.first, count = 0; column <= side.last; column += count) {
      int64_t source = column;
      if (!Resolve(mode, domain, source)) {
        for (int64_t row = 0; row < rows; ++row) {
          FillElements(to.pointers[row] + to.OffsetOf(column), side.size() * format.channels,
                       format.element_size, constant);
        }
        break;
      }
      int64_t step = column + 1;
      Resolve(mode, domain, step);
      step -= source;
      count = side.last - column + 1;
      if (step > 0) count = std::min(count, (domain.last - source) / step + 1);
      if (step < 0) count = std::min(count, (source - domain.first) / -step + 1);
      if (step == 0 && mode != BorderMode::kReplicate) count = 1;
      CopyPixels(from, source, step, to, column, rows, count, format);
    }
  }
}

}  // namespace weft::kernel
