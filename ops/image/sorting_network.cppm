// Networks of Min and Max that are worked out while compiling. Whatever of one a kernel does not
// use is never computed.
module;

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernel/inline.h"

export module weft.ops.image.sorting_network;

export import weft.kernel.math;

namespace weft::image_ops {

// Each step leaves the lesser of two wires on `low`.
struct Network {
  struct Step {
    int low;
    int high;
  };

  std::array<Step, 192> steps = {};
  int size = 0;
  int result = 0;  // The wire on which a selection ends.
};

// Batcher's merge exchange. For up to eight wires, no network is smaller.
consteval Network SortOf(int wires) {
  Network network;
  const int top = static_cast<int>(std::bit_ceil<unsigned>(wires)) / 2;
  const auto pass = [&](int bit, int side, int distance) {
    for (int low = 0; low + distance < wires; ++low) {
      if ((low & bit) == side) network.steps[network.size++] = {low, low + distance};
    }
  };
  for (int bit = top; bit > 0; bit /= 2) {
    pass(bit, 0, bit);
    for (int span = top; span > bit; span /= 2) pass(bit, bit, span - bit);
  }
  return network;
}

// A wire's value in each of up to 384 trials.
using Trials = std::array<uint64_t, 6>;

// Sets a bit of `cells` for each square of 0s and 1s that is sorted both ways, from `row` on, and
// has `ones` 1s there. That row has at least `least`. Returns the next trial's number.
template <int kSize>
consteval int AddTrials(std::array<int, kSize> rows, int row, int least, int ones, int trial,
                        std::array<Trials, size_t{kSize} * kSize>& cells) {
  if (row == kSize) {
    for (int cell = 0; cell < kSize * kSize; ++cell) {
      const uint64_t is_one = cell % kSize >= kSize - rows[cell / kSize];
      cells[cell][trial / 64] |= is_one << trial % 64;
    }
    return trial + 1;
  }
  const int below = kSize - 1 - row;
  for (rows[row] = std::max(least, ones - below * kSize);
       rows[row] <= kSize && rows[row] * (below + 1) <= ones; ++rows[row]) {
    trial = AddTrials<kSize>(rows, row + 1, rows[row], ones - rows[row], trial, cells);
  }
  return trial;
}

// Selects the median of a square that is sorted both ways. A network does so if it does for 0s and
// 1s whose counts differ by one. So this sorts the cells that could be the median, and leaves out
// each step whose outcome is the same for all such squares.
template <int kSize>
consteval Network MedianOf() {
  constexpr int kHalf = kSize * kSize / 2;
  std::array<Trials, size_t{kSize} * kSize> cells = {};
  AddTrials<kSize>({}, 0, 0, kHalf + 1, AddTrials<kSize>({}, 0, 0, kHalf, 0, cells), cells);

  std::array<int, size_t{kSize} * kSize> wires;
  int count = 0;
  for (int diagonal = 0; diagonal < 2 * kSize - 1; ++diagonal) {
    for (int y = std::max(diagonal - kSize + 1, 0); y <= std::min(diagonal, kSize - 1); ++y) {
      const int x = diagonal - y;
      if (std::max((x + 1) * (y + 1), (kSize - x) * (kSize - y)) <= kHalf + 1) {
        wires[count++] = y * kSize + x;
      }
    }
  }

  Network network;
  const Network sort = SortOf(count);
  for (int index = 0; index < sort.size; ++index) {
    int& low = wires[sort.steps[index].low];
    int& high = wires[sort.steps[index].high];
    Trials least;
    Trials greatest;
    for (size_t word = 0; word < least.size(); ++word) {
      least[word] = cells[low][word] & cells[high][word];
      greatest[word] = cells[low][word] | cells[high][word];
    }
    if (least == cells[low]) continue;
    if (least == cells[high]) {
      std::swap(low, high);
      continue;
    }
    cells[low] = least;
    cells[high] = greatest;
    network.steps[network.size++] = {low, high};
  }
  network.result = wires[count / 2];
  return network;
}

template <const Network& kNetwork, class V, size_t kWires>
WEFT_INLINE void Apply(std::array<V, kWires>& wires) {
#pragma unroll
  for (int index = 0; index < kNetwork.size; ++index) {
    const auto [low, high] = kNetwork.steps[index];
    const V least = Min(wires[low], wires[high]);
    wires[high] = Max(wires[low], wires[high]);
    wires[low] = least;
  }
}

template <int kWires>
inline constexpr Network kSort = SortOf(kWires);
template <int kSize>
inline constexpr Network kMedian = MedianOf<kSize>();

}  // namespace weft::image_ops

export namespace weft::image_ops {

// `at(0)` to `at(kCount - 1)`, from the least to the greatest.
template <int kCount, class At>
WEFT_INLINE auto Sorted(const At& at) {
  std::array<decltype(at(0)), kCount> values;
#pragma unroll
  for (int index = 0; index < kCount; ++index) values[index] = at(index);
  Apply<kSort<kCount>>(values);
  return values;
}

// The median of a square of up to 7x7, given its rows, if those and its columns are all sorted.
template <class V, size_t kSize>
WEFT_INLINE V MedianOfSorted(const std::array<std::array<V, kSize>, kSize>& rows) {
  std::array<V, kSize * kSize> cells;
#pragma unroll
  for (size_t cell = 0; cell < cells.size(); ++cell) cells[cell] = rows[cell / kSize][cell % kSize];
  Apply<kMedian<kSize>>(cells);
  return cells[kMedian<kSize>.result];
}

}  // namespace weft::image_ops
