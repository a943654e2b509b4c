// Reading an image at computed coordinates, on lanes.
module;

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernel/inline.h"

export module weft.kernel.simd_samples;

import weft.kernel.cast;
import weft.kernel.code;
import weft.kernel.lane_memory;

namespace weft::kernel {

// Being pure, it does not make a row loop read its job again after each call.
[[gnu::pure, gnu::noinline]] uint32_t ReadThroughBorder(const Sampler& image, int32_t x, int32_t y,
                                                        int32_t channel) noexcept {
  return image.read(image, x, y, channel);
}

}  // namespace weft::kernel

export namespace weft::kernel {

// `kChannels` is as in Samples. Elements stay in the low bits of a word until the ways of reading
// them have met, as most kernels widen them again.
template <class T, int kChannels, class F>
class SimdSamples {
  static constexpr int kLanes = F::kCount;
  static constexpr int kCount = kChannels == 0 ? 1 : kChannels;
  static constexpr int kPixelBytes = kCount * sizeof(T);
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t,
                                  std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>;
  using Index = Value<int32_t, F>;
  using Word = Value<uint32_t, F>;
  using Words = std::array<Word, kCount>;
  using Pixel = std::array<Value<T, F>, kCount>;

 public:
  // `own_channels` has the channel of each lane, and is read only if kChannels is 0.
  WEFT_INLINE SimdSamples(const Sampler& image, const int32_t* own_channels)
      : original_(image), image_(image) {
    if constexpr (kChannels == 0) channel_ = {F{}, LoadPixels<int32_t, kLanes, 1>(own_channels)[0]};
  }

  WEFT_INLINE Pixel At(const Index& x, const Index& y) const { return Narrowed(WordsAt(x, y)); }

  // The pixels at (x, y), (x + 1, y), (x, y + 1) and (x + 1, y + 1).
  WEFT_INLINE std::array<Pixel, 4> Square(const Index& x, const Index& y) const {
    const auto [a, b, c, d] = WordsOfSquare(x, y);
    return {Narrowed(a), Narrowed(b), Narrowed(c), Narrowed(d)};
  }

 private:
  WEFT_INLINE static bool All(const Value<bool, F>& mask) {
    return __builtin_reduce_and(mask.rep().lanes) != 0;
  }

  WEFT_INLINE static Pixel Narrowed(const Words& words) {
    Pixel pixel;
#pragma unroll
    for (int which = 0; which < kCount; ++which)
      pixel[which] = BitCast<T>(Cast<Bits>(words[which]));
    return pixel;
  }

  WEFT_INLINE Words WordsAt(const Index& x, const Index& y) const {
    const Index column = Clamp(x, image_.first[0], image_.last[0]);
    const Index line = Clamp(y, image_.first[1], image_.last[1]);
    const auto inside = column == x && line == y;
    const bool all_inside = All(inside);
    if (image_.reach <= (all_inside ? Sampler::kNowhere : Sampler::kInside)) [[unlikely]] {
      return ThroughBorder(x, y);
    }
    Words words = GatherPixel(OffsetsOf(column, line), image_.origin);
    if (all_inside || image_.reach != Sampler::kConstantBeyond) return words;
#pragma unroll
    for (Word& word : words) word = Select(inside, word, image_.constant);
    return words;
  }

  WEFT_INLINE std::array<Words, 4> WordsOfSquare(const Index& x, const Index& y) const {
    if (image_.reach == Sampler::kNowhere || !All(Within(x, y, 0))) [[unlikely]] {
      if (image_.reach == Sampler::kConstantBeyond && All(!Within(x, y, 1))) {
        Words constant;
#pragma unroll
        for (Word& word : constant) word = image_.constant;
        return {constant, constant, constant, constant};
      }
      std::array<Words, 4> corners;
#pragma nounroll
      for (int corner = 0; corner < 4; ++corner) {
        corners[corner] = WordsAt(x + corner % 2, y + corner / 2);
      }
      return {corners[0], corners[1], corners[2], corners[3]};
    }

    const Offsets<kLanes> offsets = OffsetsOf(x, y);
    const std::byte* const above = image_.origin;
    const std::byte* const below = image_.origin + image_.stride[1];
    if (image_.stride[0] == kPixelBytes && (kCount == 1 || image_.channel_stride == sizeof(T))) {
      const auto [a, b] = GatherPair(offsets, above);
      const auto [c, d] = GatherPair(offsets, below);
      return {a, b, c, d};
    }
    return {GatherPixel(offsets, above), GatherPixel(offsets, above + image_.stride[0]),
            GatherPixel(offsets, below), GatherPixel(offsets, below + image_.stride[0])};
  }

  // Whether the square at (x, y) overhangs the image by at most `overhang`.
  WEFT_INLINE auto Within(const Index& x, const Index& y, int overhang) const {
    return x >= image_.first[0] - overhang && x < image_.last[0] + overhang &&
           y >= image_.first[1] - overhang && y < image_.last[1] + overhang;
  }

  WEFT_INLINE Offsets<kLanes> OffsetsOf(const Index& x, const Index& y) const {
    return Offsets<kLanes>(
        (y * image_.stride[1] + x * image_.stride[0] + channel_ * image_.channel_stride).rep());
  }

  WEFT_INLINE Words ThroughBorder(const Index& x, const Index& y) const {
    std::array<Register<uint32_t, kLanes>, kCount> found = {};
#pragma nounroll
    for (int lane = 0; lane < kLanes; ++lane) {
#pragma unroll
      for (int which = 0; which < kCount; ++which) {
        found[which].lanes[lane] =
            ReadThroughBorder(original_, x.rep().lanes[lane], y.rep().lanes[lane],
                              channel_.rep().lanes[lane] + which);
      }
    }
    Words words;
#pragma unroll
    for (int which = 0; which < kCount; ++which) words[which] = {F{}, found[which]};
    return words;
  }

  template <class Element>
  WEFT_INLINE static Word Gather(const Offsets<kLanes>& offsets, const std::byte* origin) {
    return Widen<uint32_t>(Value<Element, F>(F{}, offsets.template Gather<Element>(origin)));
  }

  WEFT_INLINE Words GatherPixel(const Offsets<kLanes>& offsets, const std::byte* origin) const {
    Words words;
#pragma unroll
    for (int which = 0; which < kCount; ++which) {
      words[which] = Gather<Bits>(offsets, origin + int64_t{which} * image_.channel_stride);
    }
    return words;
  }

  // The pixel that starts `first_byte` into a record.
  template <size_t kWords>
  WEFT_INLINE static Words PixelIn(const std::array<Register<uint32_t, kLanes>, kWords>& record,
                                   int first_byte) {
    Words words;
#pragma unroll
    for (int which = 0; which < kCount; ++which) {
      const int byte = first_byte + which * static_cast<int>(sizeof(T));
      words[which] = Word(F{}, record[byte / 4]) >> byte % 4 * 8;
    }
    return words;
  }

  // Two packed pixels, in as few loads as reach no byte beyond them.
  WEFT_INLINE static std::array<Words, 2> GatherPair(const Offsets<kLanes>& offsets,
                                                     const std::byte* origin) {
    if constexpr (kPixelBytes == 1) {
      const Word both = Gather<uint16_t>(offsets, origin);
      return {Words{both}, Words{both >> 8}};
    } else if constexpr (kPixelBytes == 2 || kPixelBytes == 4 || kPixelBytes == 8) {
      const auto both = offsets.template GatherWords<kPixelBytes / 2>(origin);
      return {PixelIn(both, 0), PixelIn(both, kPixelBytes)};
    } else {
      constexpr int kWords = std::bit_ceil(unsigned{kPixelBytes}) / 4;
      constexpr int kSpare = 4 * kWords - kPixelBytes;
      return {PixelIn(offsets.template GatherWords<kWords>(origin), 0),
              PixelIn(offsets.template GatherWords<kWords>(origin + kPixelBytes - kSpare), kSpare)};
    }
  }

  const Sampler& original_;
  // A copy is read before any branch, and so once for all vectors.
  const Sampler image_;
  Index channel_;
};

}  // namespace weft::kernel
