module;

#include "iterate/hwy_targets.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#define HWY_TARGET_INCLUDE "iterate/rows/shuffle-inl.h"
#include "hwy/foreach_target.h"

#include "iterate/rows/shuffle-inl.h"

module weft.iterate.rows.plane;

namespace weft::rows {
namespace {

HWY_EXPORT(CopyShortRows);
HWY_EXPORT(ReverseOrRepeat);
HWY_EXPORT(Transpose);

constexpr int64_t kShortRowBytes = 512;

// Copies elements of kChunk to 2 * kChunk bytes, as one chunk or two that overlap.
template <int64_t kChunk>
void CopyInChunks(Plane from, Plane to, int64_t width, int64_t height, int64_t size) {
  const int64_t second = size - kChunk;
  for (int64_t y = 0; y < height; ++y) {
#pragma unroll 4
    for (int64_t x = 0; x < width; ++x) {
      std::memcpy(to.At(x, y), from.At(x, y), kChunk);
      if (second != 0) std::memcpy(to.At(x, y) + second, from.At(x, y) + second, kChunk);
    }
  }
}

void CopyElements(Plane from, Plane to, int64_t width, int64_t height, int64_t size) {
  if (width < 8 && height > width) {
    // The long axis goes inside, a cacheful at a time.
    constexpr int64_t kRun = 128;
    for (int64_t y = 0; y < height; y += kRun) {
      CopyElements(from.From(0, y).Transposed(), to.From(0, y).Transposed(),
                   std::min(kRun, height - y), width, size);
    }
    return;
  }
  if (size < 2) return CopyInChunks<1>(from, to, width, height, size);
  if (size < 4) return CopyInChunks<2>(from, to, width, height, size);
  if (size < 8) return CopyInChunks<4>(from, to, width, height, size);
  if (size < 16) return CopyInChunks<8>(from, to, width, height, size);
  if (size < 32) return CopyInChunks<16>(from, to, width, height, size);
  if (size < 64) return CopyInChunks<32>(from, to, width, height, size);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) std::memcpy(to.At(x, y), from.At(x, y), size);
  }
}

// Transposes elements of 3 to 15 bytes with one load and one store each, of the next power of two.
// The excess comes from the element below and goes to the one on the right, which is written later.
// The last row and column have no such neighbours.
void TransposeOddElements(Plane from, Plane to, int64_t width, int64_t height, int64_t size) {
  constexpr int64_t kStrip = 128;  // Its lines of `from` stay in the first-level cache.
  const auto wide = size < 4 ? CopyInChunks<4> : size < 8 ? CopyInChunks<8> : CopyInChunks<16>;
  for (int64_t x = 0; x < width - 1; x += kStrip) {
    wide(from.From(x, 0), to.From(x, 0), std::min(kStrip, width - 1 - x), height - 1,
         static_cast<int64_t>(std::bit_ceil<uint64_t>(size)));
  }
  CopyElements(from.From(width - 1, 0), to.From(width - 1, 0), 1, height - 1, size);
  CopyElements(from.From(0, height - 1), to.From(0, height - 1), width, 1, size);
}

}  // namespace

void CopyPlane(Plane from, Plane to, int64_t width, int64_t height, int64_t size) {
  if (width == 1 || (height > 1 && to.x_stride != size && to.y_stride == size)) {
    from = from.Transposed();
    to = to.Transposed();
    std::swap(width, height);
  }
  if (to.x_stride < 0) {
    from = {from.At(width - 1, 0), -from.x_stride, from.y_stride};
    to = {to.At(width - 1, 0), -to.x_stride, to.y_stride};
  }
  if (to.x_stride == size) {
    if (from.x_stride == size) {
      const int64_t bytes = width * size;
      if (bytes >= 32 && bytes <= kShortRowBytes && height > 1 &&
          HWY_DYNAMIC_DISPATCH(CopyShortRows)(from.origin, from.y_stride, to.origin, to.y_stride,
                                              bytes, height)) {
        return;
      }
      // Short rows are the pixels of one long one, which may be reversed or repeated.
      const auto copy = height > 1 && bytes < 32 ? CopyPlane : CopyElements;
      return copy(from.Transposed(), to.Transposed(), height, 1, bytes);
    }
    if (from.x_stride == 0 || from.x_stride == -size) {
      const int64_t done =
          HWY_DYNAMIC_DISPATCH(ReverseOrRepeat)(from.origin, from.y_stride, to.origin, to.y_stride,
                                                width, height, size, from.x_stride != 0);
      if (done == width) return;
      return CopyElements(from.From(done, 0), to.From(done, 0), width - done, height, size);
    }
    if (from.y_stride == size &&
        HWY_DYNAMIC_DISPATCH(Transpose)(from.origin, from.x_stride, to.origin, to.y_stride, width,
                                        height, size)) {
      return;
    }
    if (from.y_stride == size && size < 16 && !std::has_single_bit<uint64_t>(size) && height > 1) {
      return TransposeOddElements(from, to, width, height, size);
    }
  }
  CopyElements(from, to, width, height, size);
}

}  // namespace weft::rows
