module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernel/cpu/shuffle-inl.h"

module weft.kernel.cpu.shuffle;

namespace weft::kernel {

static_assert(sizeof(Shuffle) == sizeof(HWY_NAMESPACE::Step));
HWY_EXPORT(ShuffleRows);

namespace {

struct Window {
  int64_t from;
  std::array<uint8_t, kWindowBytes> order;
};

// Walks through the output, half a group at a time.
class Halves {
 public:
  Halves(std::span<const int64_t> sources, int64_t pixel_bytes, const Interval& readable)
      : pixel_(sources.data()),
        pixel_bytes_(pixel_bytes),
        last_from_(readable.last + 1 - kWindowBytes) {}

  // The windows that hold the next half's bytes.
  std::span<const Window> Next() {
    size_t count = 0;
    for (int64_t filled = 0; filled < kWindowBytes;) {
      const int64_t source = *pixel_ + taken_;
      if (count == 0 || source < windows_[count - 1].from ||
          source >= windows_[count - 1].from + kWindowBytes) {
        // An enlarged pixel is read again from its start, so a window begins there if it can.
        const int64_t start = 2 * pixel_bytes_ <= kWindowBytes ? *pixel_ : source;
        windows_[count].from = std::min(start, last_from_);
        windows_[count++].order.fill(0x80);
      }
      Window& window = windows_[count - 1];
      const int64_t start = source - window.from;
      const int64_t bytes =
          std::min({pixel_bytes_ - taken_, kWindowBytes - filled, kWindowBytes - start});
#pragma clang loop vectorize(disable) unroll(disable)
      for (int64_t byte = 0; byte < bytes; ++byte) window.order[filled++] = start + byte;
      taken_ += bytes;
      if (taken_ == pixel_bytes_) {
        taken_ = 0;
        ++pixel_;
      }
    }
    return {windows_.data(), count};
  }

 private:
  const int64_t* pixel_;
  int64_t taken_ = 0;
  int64_t pixel_bytes_;
  int64_t last_from_;
  std::array<Window, kWindowBytes> windows_;
};

}  // namespace

int64_t PlanShuffles(std::span<const int64_t> sources, int64_t pixel_bytes,
                     const Interval& readable, std::vector<Shuffle>& shuffles) {
  const size_t groups = sources.size() * pixel_bytes / kGroupBytes;
  size_t per_group = 1;
  Halves counting(sources, pixel_bytes, readable);
  for (size_t half = 0; half < 2 * groups; ++half)
    per_group = std::max(per_group, counting.Next().size());

  Shuffle nothing{};
  nothing.order.fill(0x80);
  const size_t first = shuffles.size();
  shuffles.resize(first + groups * per_group, nothing);
  Halves halves(sources, pixel_bytes, readable);
  for (size_t half = 0; half < 2 * groups; ++half) {
    Shuffle* shuffle = &shuffles[first + half / 2 * per_group];
    for (const Window& window : halves.Next()) {
      std::ranges::copy(window.order, &shuffle->order[half % 2 * kWindowBytes]);
      shuffle++->from[half % 2] = window.from;
    }
  }
  return static_cast<int64_t>(per_group);
}

void ApplyShuffles(const Shuffle* shuffles, int64_t groups, int64_t per_group,
                   const std::byte* const* sources, std::byte* const* targets, int64_t rows) {
  HWY_DYNAMIC_DISPATCH(ShuffleRows)(shuffles, groups, per_group, sources, targets, rows);
}

void FinishStreaming() { hwy::FlushStream(); }

}  // namespace weft::kernel
