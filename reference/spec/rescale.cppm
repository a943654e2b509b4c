// The one requantising rule: the exact product of a 32-bit accumulator and a float scale is rounded
// once, to the nearest integer, with ties to even.
module;

#include <bit>
#include <cstdint>

export module weft.reference.spec.rescale;

export namespace weft {

// Scales must lie in [0, kMaxRescale).
inline constexpr float kMaxRescale = 1 << 19;

// The rule for one scale, in 32-bit integers, as a shader computes it. A CPU with a fused
// multiply-add gets the same result from `fma(accumulator, scale, 1.5 * 2^23)`, as long as the
// accumulator is exact as a float and the product is under 2^22.
struct Rescaler {
  // scale = multiplier * 2^(left - right - 32), exactly.
  static constexpr Rescaler Of(float scale) {
    const auto bits = std::bit_cast<int32_t>(scale);
    const int32_t shift = 125 - (bits >> 23);
    if (shift > 31) return {};  // Every product is under one half.
    return {.multiplier = ((bits & 0x7fffff) | 0x800000) << 7,
            .left = shift < 1 ? 1 - shift : 0,
            .right = shift < 1 ? 1 : shift};
  }

  // Exact up to 2^27 in magnitude. A larger product gives some number beyond that, of its sign.
  constexpr int32_t operator()(int32_t accumulator) const {
    const int32_t limit = INT32_MAX >> left;
    const int32_t bounded =
        accumulator > limit ? limit : (accumulator < ~limit ? ~limit : accumulator);
    const int64_t product = int64_t{bounded << left} * multiplier;
    const auto high = static_cast<int32_t>(product >> 32);
    const bool tie_goes_down = static_cast<uint32_t>(product) == 0 && ((high >> right) & 1) == 0;
    return (high + (1 << (right - 1)) - (tie_goes_down ? 1 : 0)) >> right;
  }

  int32_t multiplier = 0;
  int32_t left = 0;
  int32_t right = 1;
};

}  // namespace weft
