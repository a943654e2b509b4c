// Compiled once for each Highway target: see shuffle.cc.

#include "iterate/hwy_targets.h"

#include <cstddef>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/cpu/shuffle-inl.h"
#include "hwy/cache_control.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace weft::kernel::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The layout of a Shuffle, which a header cannot import.
struct Step {
  uint8_t order[32];
  int64_t from[2];
};

// Rows share the loads of each step. With 16-byte vectors, the halves of a group take turns.
template <int kRows>
HWY_INLINE void ShuffleSome(const Step* steps, int64_t groups, int64_t per_group,
                            const std::byte* const* sources, std::byte* const* targets) {
  const hn::CappedTag<uint8_t, 32> tag;
  const auto pick = [&](const Step& step, size_t half, const uint8_t* row) HWY_ATTR {
    const hn::Full128<uint8_t> window;
    const auto low = hn::LoadU(window, row + step.from[half]);
#if HWY_MAX_BYTES >= 32
    const auto bytes = hn::Combine(tag, hn::LoadU(window, row + step.from[1]), low);
#else
    const auto bytes = low;
#endif
    return hn::TableLookupBytesOr0(bytes, hn::LoadU(tag, step.order + 16 * half));
  };
  const uint8_t* from[kRows];
  uint8_t* to[kRows];
  for (int row = 0; row < kRows; ++row) {
    from[row] = reinterpret_cast<const uint8_t*>(sources[row]);
    to[row] = reinterpret_cast<uint8_t*>(targets[row]);
  }
  for (int64_t at = 0; at < 32 * groups; at += 32, steps += per_group) {
    for (size_t half = 0; half < 32 / hn::MaxLanes(tag); ++half) {
      hn::Vec<decltype(tag)> picked[kRows];
      for (int row = 0; row < kRows; ++row) picked[row] = pick(steps[0], half, from[row]);
#pragma nounroll
      for (int64_t step = 1; step < per_group; ++step) {
        for (int row = 0; row < kRows; ++row)
          picked[row] = hn::Or(picked[row], pick(steps[step], half, from[row]));
      }
      for (int row = 0; row < kRows; ++row) hn::StoreU(picked[row], tag, to[row] + at + 16 * half);
    }
  }
}

inline void ShuffleRows(const void* shuffles, int64_t groups, int64_t per_group,
                        const std::byte* const* sources, std::byte* const* targets, int64_t rows) {
  const auto* const steps = static_cast<const Step*>(shuffles);
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4)
    ShuffleSome<4>(steps, groups, per_group, sources + row, targets + row);
  for (; row + 2 <= rows; row += 2)
    ShuffleSome<2>(steps, groups, per_group, sources + row, targets + row);
  if (row < rows) ShuffleSome<1>(steps, groups, per_group, sources + row, targets + row);
}

}  // namespace weft::kernel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
