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

// The bytes that one instruction can pick from, and those that one Shuffle gives.
inline constexpr int64_t kWindowBytes = 16;
inline constexpr int64_t kGroupBytes = 2 * kWindowBytes;

// Each half picks bytes from the window at its `from`, or is 0 where `order` has its top bit set. A
// group of output is a few of these or-ed together.
struct Shuffle {
  std::array<uint8_t, kGroupBytes> order;
  std::array<int64_t, 2> from;
};

// Appends the shuffles that put the pixels which start at the byte offsets `sources` side by side,
// and returns how many each group has. The pixels fill whole groups. Every window is within
// `readable`.
int64_t PlanShuffles(std::span<const int64_t> sources, int64_t pixel_bytes,
                     const Interval& readable, std::vector<Shuffle>& shuffles);

// Writes `groups` groups to each of the rows `targets`, from the same row of `sources`.
void ApplyShuffles(const Shuffle* shuffles, int64_t groups, int64_t per_group,
                   const std::byte* const* sources, std::byte* const* targets, int64_t rows);

// Makes stores that went around the caches visible to other threads.
void FinishStreaming();

}  // namespace weft::kernel
