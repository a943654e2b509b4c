// The byte shuffles between planes and interleaved pixels, for the numbers of channels that are too
// many for an instruction and too few to fill a transposition.
#ifndef WEFT_ITERATE_ROWS_CHANNEL_ORDERS_H_
#define WEFT_ITERATE_ROWS_CHANNEL_ORDERS_H_

#include <array>
#include <cstdint>

namespace weft::rows {

// A shuffle picks among the bytes of one block.
inline constexpr int kBlockBytes = 16;
using BlockOrder = std::array<uint8_t, kBlockBytes>;

// One block of each plane holds the same values as kChannels blocks of pixels. Entry [to][from]
// picks the bytes that block `to` of the result takes from block `from`, and gives 0 for the rest.
template <int kChannels, int kElementBytes, bool kToPixels>
inline constexpr auto kChannelOrders = [] {
  constexpr uint8_t kZero = 0x80;
  std::array<std::array<BlockOrder, kChannels>, kChannels> orders;
  for (auto& row : orders) {
    for (BlockOrder& order : row) order.fill(kZero);
  }
  for (int in_pixels = 0; in_pixels < kChannels * kBlockBytes; ++in_pixels) {
    const int element = in_pixels / kElementBytes;
    const int in_planes = element % kChannels * kBlockBytes + element / kChannels * kElementBytes +
                          in_pixels % kElementBytes;
    const int to = kToPixels ? in_pixels : in_planes;
    const int from = kToPixels ? in_planes : in_pixels;
    orders[to / kBlockBytes][from / kBlockBytes][to % kBlockBytes] = from % kBlockBytes;
  }
  return orders;
}();

}  // namespace weft::rows

#endif  // WEFT_ITERATE_ROWS_CHANNEL_ORDERS_H_
