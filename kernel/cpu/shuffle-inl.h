// Compiled once for each Highway target: see shuffle.cc.

#include "iterate/hwy_targets.h"

#include <cstddef>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/cpu/shuffle-inl.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace weft::kernel::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The layout of a Shuffle, which a header cannot import.
struct Step {
  uint8_t order[16];
  int64_t from;
  int64_t to;
};

// Rows share the loads of each step.
template <int kRows>
HWY_INLINE void ShuffleSome(const Step* steps, size_t count, const std::byte* const* sources,
                            std::byte* const* targets) {
  const hn::Full128<uint8_t> tag;
  const uint8_t* from[kRows];
  uint8_t* to[kRows];
  for (int row = 0; row < kRows; ++row) {
    from[row] = reinterpret_cast<const uint8_t*>(sources[row]);
    to[row] = reinterpret_cast<uint8_t*>(targets[row]);
  }
  for (const Step* step = steps; step != steps + count; ++step) {
    const auto order = hn::LoadU(tag, step->order);
    const int64_t source = step->from;
    const int64_t target = step->to;
    for (int row = 0; row < kRows; ++row) {
      hn::StoreU(hn::TableLookupBytes(hn::LoadU(tag, from[row] + source), order), tag,
                 to[row] + target);
    }
  }
}

inline void ShuffleRows(const void* shuffles, size_t count, const std::byte* const* sources,
                        std::byte* const* targets, int64_t rows) {
  const auto* const steps = static_cast<const Step*>(shuffles);
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) ShuffleSome<4>(steps, count, sources + row, targets + row);
  for (; row + 2 <= rows; row += 2) ShuffleSome<2>(steps, count, sources + row, targets + row);
  if (row < rows) ShuffleSome<1>(steps, count, sources + row, targets + row);
}

}  // namespace weft::kernel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
