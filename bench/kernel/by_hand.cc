#include "bench/kernel/by_hand.h"

#include <algorithm>
#include <cstdint>

#include "iterate/hwy_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/kernel/by_hand.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace weft::bench::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class V>
HWY_INLINE V Binomial(V a, V b, V c, V d, V e) {
  return a + e + hn::ShiftLeft<2>(b + c + d) + c + c;
}

void Gaussian5(const uint8_t* in, uint8_t* out, int64_t width, int64_t height, uint16_t* row) {
  const hn::ScalableTag<uint16_t> words;
  const hn::Rebind<uint8_t, decltype(words)> half;
  const hn::ScalableTag<uint8_t> bytes;
  const auto lanes = static_cast<int64_t>(hn::Lanes(words));
  for (int64_t y = 0; y < height; ++y) {
    const uint8_t* rows[5];
    for (int i = 0; i < 5; ++i)
      rows[i] = in + std::clamp<int64_t>(y + i - 2, 0, height - 1) * width;
    for (int64_t next = 0; next < width; next += lanes) {
      const int64_t x = std::min(next, width - lanes);
      const auto at = [&](int i)
                          HWY_ATTR { return hn::PromoteTo(words, hn::LoadU(half, rows[i] + x)); };
      hn::StoreU(Binomial(at(0), at(1), at(2), at(3), at(4)), words, row + 2 + x);
    }
    row[0] = row[1] = row[2];
    row[width + 3] = row[width + 2] = row[width + 1];
    for (int64_t next = 0; next < width; next += 2 * lanes) {
      const int64_t x = std::min(next, width - 2 * lanes);
      const auto mean = [&](int64_t first) HWY_ATTR {
        const auto at = [&](int i) HWY_ATTR { return hn::LoadU(words, row + first + i); };
        const auto sum = Binomial(at(0), at(1), at(2), at(3), at(4)) + hn::Set(words, 128);
        return hn::BitCast(hn::RebindToSigned<decltype(words)>(), hn::ShiftRight<8>(sum));
      };
      hn::StoreU(hn::OrderedDemote2To(bytes, mean(x), mean(x + lanes)), bytes, out + y * width + x);
    }
  }
}

template <class V>
HWY_INLINE V Middle(V a, V b, V c) {
  return hn::Max(hn::Min(a, b), hn::Min(hn::Max(a, b), c));
}

template <class D>
HWY_INLINE void MedianAt(D tag, const uint8_t* const (&rows)[3], const int64_t (&columns)[3],
                         uint8_t* out) {
  hn::Vec<D> low[3];
  hn::Vec<D> middle[3];
  hn::Vec<D> high[3];
  for (int i = 0; i < 3; ++i) {
    const auto a = hn::LoadU(tag, rows[0] + columns[i]);
    const auto b = hn::LoadU(tag, rows[1] + columns[i]);
    const auto c = hn::LoadU(tag, rows[2] + columns[i]);
    low[i] = hn::Min(hn::Min(a, b), c);
    middle[i] = Middle(a, b, c);
    high[i] = hn::Max(hn::Max(a, b), c);
  }
  hn::StoreU(
      Middle(hn::Max(hn::Max(low[0], low[1]), low[2]), Middle(middle[0], middle[1], middle[2]),
             hn::Min(hn::Min(high[0], high[1]), high[2])),
      tag, out + columns[1]);
}

void Median3(const uint8_t* in, uint8_t* out, int64_t width, int64_t height) {
  const hn::ScalableTag<uint8_t> bytes;
  const hn::CappedTag<uint8_t, 1> one;
  const auto lanes = static_cast<int64_t>(hn::Lanes(bytes));
  for (int64_t y = 0; y < height; ++y, out += width) {
    const uint8_t* const rows[3] = {in + std::max<int64_t>(y - 1, 0) * width, in + y * width,
                                    in + std::min(y + 1, height - 1) * width};
    MedianAt(one, rows, {0, 0, 1}, out);
    for (int64_t next = 1; next < width - 1; next += lanes) {
      const int64_t x = std::min(next, width - 1 - lanes);
      MedianAt(bytes, rows, {x - 1, x, x + 1}, out);
    }
    MedianAt(one, rows, {width - 2, width - 1, width - 1}, out);
  }
}

void Blend(const float* a, const float* b, float gain, float* out, int64_t count) {
  const hn::ScalableTag<float> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const auto one = [&](int64_t i) HWY_ATTR {
    hn::StoreU(hn::Max(hn::MulAdd(hn::LoadU(tag, a + i), hn::Set(tag, gain), hn::LoadU(tag, b + i)),
                       hn::Zero(tag)),
               tag, out + i);
  };
  for (int64_t i = 0; i + lanes < count; i += lanes) one(i);
  one(count - lanes);
}

}  // namespace weft::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::bench {

HWY_EXPORT(Gaussian5);
HWY_EXPORT(Median3);
HWY_EXPORT(Blend);

void Gaussian5ByHand(const uint8_t* in, uint8_t* out, int64_t width, int64_t height,
                     uint16_t* row) {
  HWY_DYNAMIC_DISPATCH(Gaussian5)(in, out, width, height, row);
}
void Median3ByHand(const uint8_t* in, uint8_t* out, int64_t width, int64_t height) {
  HWY_DYNAMIC_DISPATCH(Median3)(in, out, width, height);
}
void BlendByHand(const float* a, const float* b, float gain, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(Blend)(a, b, gain, out, count);
}

}  // namespace weft::bench
#endif
