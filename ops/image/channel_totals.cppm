// Reducing each channel of an image on the CPU.
//
// Interleaved channels are never taken apart. Rows are folded, element by element, into a short row
// of totals that is a whole number of pixels long, and only that is then folded down to one pixel.
module;

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "kernel/inline.h"
#include "tensor/status_macros.h"

export module weft.ops.image.channel_totals;

export import weft.kernel.surface;
import weft.iterate.executor;
import weft.iterate.rows.map;
import weft.iterate.rows.plane;
import weft.iterate.scratch;

export namespace weft::image_ops {

// The most pixels whose totals are ever held in a reducer's Total.
inline constexpr int64_t kMostPixelsInTile = 256000;

// Rows are read four at a time, as memory serves several streams faster than one.
inline constexpr int kRowsAtOnce = 4;

// An image's pixels in tiles that depend only on its geometry, and so not on the thread count.
class Tiles {
 public:
  struct Tile {
    const std::byte* first;
    int64_t width;
    int64_t height;
    int64_t channel;  // Of its first element.
  };

  // Refuses an invalid view, and one with more than four axes.
  static absl::StatusOr<Tiles> Of(const AnyView& image);

  Tile operator[](int64_t index) const;
  int64_t size() const { return (down_ * across_ + (rest_ > 0)) * planes_ * batches_; }

  // Into how many tasks to deal the tiles, if each should have `least_pixels`.
  int64_t TaskCount(int64_t least_pixels) const;

  // A tile's pixel has this many elements, side by side: all the channels, or one. There may be
  // a gap before the next pixel.
  int64_t channels() const { return channels_; }
  int64_t pixel_bytes() const { return surface_.x; }
  int64_t row_bytes() const { return surface_.y; }

 private:
  kernel::Surface surface_;
  int64_t channels_;
  int64_t planes_;
  int64_t batches_;
  int64_t width_;
  int64_t height_;
  int64_t rest_ = 0;  // Pixels after the last row.
  int64_t tile_width_;
  int64_t tile_height_;
  int64_t across_;
  int64_t down_;
};

}  // namespace weft::image_ops

namespace weft::image_ops {

template <class Reducer>
class RowOfTotals {
  using T = typename Reducer::Element;
  using Total = typename Reducer::Total;

 public:
  // Its memory is two rows of totals, one of pivots, and room to pack the pixels being added.
  static constexpr int kParts = 3 + kRowsAtOnce;

  static int64_t LengthFor(int64_t channels) {
    constexpr int64_t kBytes = 2048;
    return channels *
           std::bit_floor<uint64_t>(std::max<int64_t>(kBytes / sizeof(Total) / channels, 1));
  }

  RowOfTotals(const Tiles& tiles, Total* memory)
      : tiles_(tiles), length_(LengthFor(tiles.channels())), memory_(memory) {}

  // Writes the two totals of each of the tile's channels. `pivots` has one for each of those.
  WEFT_INLINE void Reduce(const Tiles::Tile& tile, const Total* pivots,
                          std::array<Total, 2>* out) const {
    const int64_t channels = tiles_.channels();
    std::fill_n(part(0), length_, Reducer::kStart[0]);
    std::fill_n(part(1), length_, Reducer::kStart[1]);
    if constexpr (Reducer::kHasPivot) {
      for (int64_t at = 0; at < length_; at += channels)
        std::copy_n(pivots, channels, part(2) + at);
    }
    int64_t row = 0;
    for (; row + kRowsAtOnce <= tile.height; row += kRowsAtOnce) AddRows<kRowsAtOnce>(tile, row);
    for (; row < tile.height; ++row) AddRows<1>(tile, row);

    for (int64_t half = length_ / 2; half >= channels; half /= 2) {
      for (int which = 0; which < 2; ++which) {
        Total* const totals = part(which);
#pragma clang loop vectorize(assume_safety)
        for (int64_t i = 0; i < half; ++i)
          totals[i] = Reducer::Merge(which, totals[i], totals[half + i]);
      }
    }
    for (int64_t i = 0; i < channels; ++i) out[i] = {part(0)[i], part(1)[i]};
  }

 private:
  WEFT_INLINE Total* part(int which) const { return memory_ + which * length_; }

  template <int kRows>
  WEFT_INLINE void AddRows(const Tiles::Tile& tile, int64_t row) const {
    constexpr int kLanes = 32 / sizeof(T);
    const int64_t channels = tiles_.channels();
    const int64_t bytes = channels * int64_t{sizeof(T)};
    const int64_t pixels = length_ / channels;
    const rows::Plane image{const_cast<std::byte*>(tile.first), tiles_.pixel_bytes(),
                            tiles_.row_bytes()};
    const rows::Plane packed{reinterpret_cast<std::byte*>(part(3)), bytes, pixels * bytes};
    for (int64_t x = 0; x < tile.width; x += pixels) {
      const int64_t width = std::min(pixels, tile.width - x);
      rows::Plane piece = image.From(x, row);
      if (piece.x_stride != bytes) {
        rows::CopyPlane(piece, packed, width, kRows, bytes);
        piece = packed;
      }
      const int64_t whole = width * channels / kLanes * kLanes;
      Add<kRows, kLanes>(piece, 0, whole, part(0), part(1), part(2));
      Add<kRows, kLanes / 4>(piece, whole, width * channels, part(0), part(1), part(2));
    }
  }

  template <int kRows, int kLanes>
  WEFT_INLINE static void Add(rows::Plane piece, int64_t first, int64_t end, Total* a, Total* b,
                              const Total* pivots) {
#pragma clang loop vectorize(assume_safety) vectorize_width(kLanes) interleave_count(1)
    for (int64_t i = first; i < end; ++i) {
      std::array<T, kRows> column;
#pragma unroll
      for (int row = 0; row < kRows; ++row) column[row] = piece.Row<const T>(row)[i];
      Total one = a[i];
      Total other = b[i];
      Reducer::Add(column, Reducer::kHasPivot ? pivots[i] : Total{}, one, other);
      a[i] = one;
      b[i] = other;
    }
  }

  const Tiles& tiles_;
  int64_t length_;
  Total* memory_;
};

}  // namespace weft::image_ops

export namespace weft::image_ops {

// Two totals for each channel of an image that is not empty. A Reducer has:
//
//   Element, Total, Whole          the image's type, a tile's total, and the image's
//   kStart[2]                      the totals of no pixels
//   kHasPivot                      whether Add needs `pivots`, which has an entry for each channel
//   Add(column, pivot, a, b)       adds a std::array of elements to the two totals
//   Merge(which, total, other)     for Totals and for Wholes
template <class Reducer, class Whole = typename Reducer::Whole,
          class Total = typename Reducer::Total>
absl::StatusOr<std::vector<std::array<Whole, 2>>> TotalsOf(const AnyView& image,
                                                           const Total* pivots = nullptr) {
  constexpr int64_t kLeastBytesInTask = 1 << 17;
  WEFT_ASSIGN_OR_RETURN(const Tiles tiles, Tiles::Of(image));
  const int64_t channels = tiles.channels();
  const int64_t count = tiles.size();
  const int64_t tasks = tiles.TaskCount(kLeastBytesInTask / (channels * SizeOf(image.type())));
  using Row = RowOfTotals<Reducer>;
  const int64_t own = __builtin_align_up(Row::kParts * Row::LengthFor(channels), 128);
  WEFT_ASSIGN_OR_RETURN(const Scratch scratch,
                        Scratch::Borrow((tasks * own + 2 * count * channels) * sizeof(Total)));
  auto* const memory = reinterpret_cast<Total*>(scratch.data());
  auto* const of_tiles = reinterpret_cast<std::array<Total, 2>*>(memory + tasks * own);
  ParallelFor(tasks, [&](int64_t task) {
    const Row totals(tiles, memory + task * own);
    for (int64_t index = SplitPoint(count, tasks, task); index < SplitPoint(count, tasks, task + 1);
         ++index) {
      const Tiles::Tile tile = tiles[index];
      rows::Vectorized([&] {
        totals.Reduce(tile, Reducer::kHasPivot ? pivots + tile.channel : nullptr,
                      of_tiles + index * channels);
      });
    }
  });

  std::vector<std::array<Whole, 2>> all(image.geometry().feature_shape().channels,
                                        {Reducer::kStart[0], Reducer::kStart[1]});
  for (int64_t index = 0; index < count; ++index) {
    auto* whole = &all[tiles[index].channel];
    for (int64_t i = 0; i < channels; ++i, ++whole) {
      for (int which = 0; which < 2; ++which) {
        (*whole)[which] =
            Reducer::Merge(which, (*whole)[which], Whole{of_tiles[index * channels + i][which]});
      }
    }
  }
  return all;
}

}  // namespace weft::image_ops
