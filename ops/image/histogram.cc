module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <vector>

#include "tensor/status_macros.h"

module weft.ops.image.statistics;

import weft.iterate.executor;
import weft.ops.image.channel_totals;
import weft.tensor.out_of_memory;

namespace weft {
namespace {

using image_ops::Tiles;

constexpr int64_t kLeastBytesInTask = 1 << 15;

// Neighbours are often equal, and a counter takes several cycles to update. So each of a few
// consecutive elements has a table of its own. They are padded, or all would share cache sets.
using Table = std::array<uint32_t, 256 + 16>;

template <int kTables>
void CountRow(const uint8_t* elements, int64_t count, int64_t step, Table* tables) {
  for (; count >= kTables; count -= kTables, elements += kTables * step) {
#pragma unroll
    for (int table = 0; table < kTables; ++table) ++tables[table][elements[table * step]];
  }
  for (int table = 0; table < count; ++table) ++tables[table][elements[table * step]];
}

// Counts `together` of the channels of these tiles, from `skipped` on. It divides kTables.
template <int kTables>
void Count(const Tiles& tiles, int64_t index, int64_t end, int64_t skipped, int64_t together,
           std::vector<ByteCounts>& counts, std::mutex& mutex) {
  // Counters are 32 bits, so they are emptied after so many tiles.
  constexpr int64_t kMostTiles = UINT32_MAX / image_ops::kMostPixelsInTile;
  while (index < end) {
    std::array<Table, kTables> tables = {};
    const int64_t channel = tiles[index].channel;
    for (const int64_t stop = std::min(end, index + kMostTiles); index < stop; ++index) {
      const Tiles::Tile tile = tiles[index];
      if (tile.channel != channel) break;
      for (int64_t row = 0; row < tile.height; ++row) {
        const auto* const first =
            reinterpret_cast<const uint8_t*>(tile.first) + row * tiles.row_bytes() + skipped;
        tiles.pixel_bytes() == together
            ? CountRow<kTables>(first, tile.width * together, 1, tables.data())
            : CountRow<kTables>(first, tile.width, tiles.pixel_bytes(), tables.data());
      }
    }
    const std::scoped_lock lock(mutex);
    for (int64_t which = 0; which < together; ++which) {
      Table& sum = tables[which];
      for (int64_t table = which + together; table < kTables; table += together) {
        for (int value = 0; value < 256; ++value) sum[value] += tables[table][value];
      }
      ByteCounts& total = counts[channel + skipped + which];
      for (int value = 0; value < 256; ++value) total[value] += sum[value];
    }
  }
}

}  // namespace

absl::StatusOr<std::vector<ByteCounts>> Histogram(const AnyView& image) {
  WEFT_ASSIGN_OR_RETURN(const Tiles tiles, Tiles::Of(image));
  WEFT_RETURN_IF_ERROR(image.ExpectType("image", DataType::kU8));
  std::vector<ByteCounts> counts;
  WEFT_RETURN_IF_ERROR(UnlessOutOfMemory("each channel's counts", [&] {
    counts.resize(image.geometry().feature_shape().channels);
    return absl::OkStatus();
  }));
  const int64_t channels = tiles.channels();
  const int64_t tasks = tiles.TaskCount(kLeastBytesInTask / channels);
  std::mutex mutex;
  ParallelFor(tasks, [&](int64_t task) {
    const int64_t first = SplitPoint(tiles.size(), tasks, task);
    const int64_t end = SplitPoint(tiles.size(), tasks, task + 1);
    const bool has_gaps = tiles.pixel_bytes() != channels;
    if (channels == 3 && !has_gaps) return Count<12>(tiles, first, end, 0, channels, counts, mutex);
    const int64_t together = 8 % channels == 0 && !has_gaps ? channels : 1;
    for (int64_t skipped = 0; skipped < channels; skipped += together) {
      Count<8>(tiles, first, end, skipped, together, counts, mutex);
    }
  });
  return counts;
}

}  // namespace weft
