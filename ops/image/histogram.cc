module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "tensor/status_macros.h"

module weft.ops.image.statistics;

import weft.iterate.executor;
import weft.kernel.surface;

namespace weft {
namespace {

constexpr int64_t kLeastPixelsPerTask = 1 << 15;

// Neighbours are often equal, and a counter takes several cycles to update. So they use different
// ones.
constexpr int kTables = 4;
using Tables = std::array<std::array<uint32_t, 256>, kTables>;

void CountRow(const uint8_t* pixels, int64_t count, int64_t stride, Tables& tables) {
  for (; count >= kTables; count -= kTables, pixels += kTables * stride) {
#pragma unroll
    for (int table = 0; table < kTables; ++table) ++tables[table][pixels[table * stride]];
  }
  for (; count > 0; --count, pixels += stride) ++tables[0][*pixels];
}

}  // namespace

absl::StatusOr<std::vector<ByteCounts>> Histogram(const AnyView& image) {
  WEFT_RETURN_IF_ERROR(image.ValidateInput("image"));
  WEFT_RETURN_IF_ERROR(image.ExpectType("image", DataType::kU8));
  const FeatureShape size = image.geometry().feature_shape();
  if (image.shape().significant_rank() > 4 ||
      std::max(size.width, size.channels) > kMaxImageExtent) {
    return absl::InvalidArgumentError(absl::StrCat("image has shape ", image.shape(),
                                                   "; expected at most 4 axes, and extents up to ",
                                                   kMaxImageExtent));
  }
  std::vector<ByteCounts> counts(size.channels);
  if (image.shape().empty()) return counts;

  const kernel::Surface surface = kernel::Surface::Of(image);
  const int64_t rows = size.height * size.batches;
  const int64_t pixels = rows * size.width;
  // A task has few enough pixels for its counters to be 32 bits.
  const int64_t tasks = std::clamp<int64_t>(
      std::min<int64_t>(pixels / kLeastPixelsPerTask, Concurrency()), (pixels >> 31) + 1, rows);
  std::mutex mutex;
  ParallelFor(tasks * size.channels, [&](int64_t index) {
    const int64_t task = index / size.channels;
    const int64_t channel = index % size.channels;
    Tables tables = {};
    for (int64_t row = SplitPoint(rows, tasks, task); row < SplitPoint(rows, tasks, task + 1);
         ++row) {
      const std::byte* const first = surface.At(0, row % size.height, channel, row / size.height);
      CountRow(reinterpret_cast<const uint8_t*>(first), size.width, surface.x, tables);
    }
    const std::scoped_lock lock(mutex);
    for (int value = 0; value < 256; ++value) {
      counts[channel][value] +=
          tables[0][value] + tables[1][value] + tables[2][value] + tables[3][value];
    }
  });
  return counts;
}

}  // namespace weft
