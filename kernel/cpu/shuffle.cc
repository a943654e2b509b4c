module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernel/cpu/shuffle-inl.h"

module weft.kernel.cpu.shuffle;

namespace weft::kernel {

static_assert(sizeof(Shuffle) == sizeof(HWY_NAMESPACE::Step));
HWY_EXPORT(ShuffleRows);

void PlanShuffles(std::span<const int64_t> sources, int64_t pixel_bytes, const Interval& readable,
                  int64_t to, std::vector<Shuffle>& shuffles) {
  // One shuffle takes `bytes` from each of the pixels [first, end), starting `skip` bytes into them.
  const auto add = [&](size_t first, size_t end, int64_t lowest, int64_t skip, int64_t bytes) {
    Shuffle& shuffle = shuffles.emplace_back();
    shuffle.from = std::min(lowest + skip, readable.last + 1 - kShuffleBytes);
    shuffle.to = to;
    uint8_t* order = shuffle.order.data();
    for (size_t pixel = first; pixel < end; ++pixel) {
      const int64_t start = sources[pixel] + skip - shuffle.from;
#pragma clang loop vectorize(disable) unroll(disable)
      for (int64_t byte = 0; byte < bytes; ++byte) *order++ = start + byte;
    }
    to += order - shuffle.order.data();
  };

  const size_t most = kShuffleBytes / pixel_bytes;
  for (size_t first = 0, end = 0; first < sources.size(); first = end) {
    int64_t lowest = sources[first];
    int64_t highest = lowest;
    for (end = first + 1; end < sources.size() && end - first < most; ++end) {
      highest = std::max(highest, sources[end]);
      if (highest + pixel_bytes - std::min(lowest, sources[end]) > kShuffleBytes) break;
      lowest = std::min(lowest, sources[end]);
    }
    for (int64_t skip = 0; skip < pixel_bytes; skip += kShuffleBytes) {
      add(first, end, lowest, skip, std::min(pixel_bytes - skip, kShuffleBytes));
    }
  }
}

void ApplyShuffles(std::span<const Shuffle> shuffles, const std::byte* const* sources,
                   std::byte* const* targets, int64_t rows) {
  HWY_DYNAMIC_DISPATCH(ShuffleRows)(shuffles.data(), shuffles.size(), sources, targets, rows);
}

}  // namespace weft::kernel
