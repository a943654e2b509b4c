// Rearranging the pixels of rows by a list that is worked out once for all of them. This is how a
// kernel's mapped reads become plain vector loads, for any map, type and number of channels.
module;

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

export module weft.kernel.cpu.shuffle;

export import weft.kernel.reach;

export namespace weft::kernel {

inline constexpr int64_t kShuffleBytes = 16;

// Loads 16 bytes at `from`, permutes them, and stores 16 at `to`. The next shuffle overwrites any
// that were not meant.
struct Shuffle {
  std::array<uint8_t, kShuffleBytes> order;
  int64_t from;
  int64_t to;
};

// Appends shuffles that put the pixels which start at the byte offsets `sources` side by side from
// offset `to`. They read only within `readable`, which is at least kShuffleBytes long, and write up to
// kShuffleBytes beyond the last pixel.
void PlanShuffles(std::span<const int64_t> sources, int64_t pixel_bytes, const Interval& readable,
                  int64_t to, std::vector<Shuffle>& shuffles);

void ApplyShuffles(std::span<const Shuffle> shuffles, const std::byte* const* sources,
                   std::byte* const* targets, int64_t rows);

}  // namespace weft::kernel
