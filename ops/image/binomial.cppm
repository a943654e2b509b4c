// The Gaussians of size 3 and 5 within a kernel, for kernels that do more with them. Bytes are
// summed exactly in 16 bits over both axes, and rounded once. Floats hold the sums of 16-bit
// integers exactly, fused or not.
module;

#include <cstdint>
#include <type_traits>

#include "kernel/inline.h"

export module weft.ops.image.binomial;

export import weft.kernel;
import weft.ops.image.floats;

export namespace weft::image_ops {

// The weighted sum of `at(i)` along one axis: for floats the weights add up to 1, and for integers
// to 2^(kSize - 1).
template <int kSize, class At>
WEFT_INLINE auto Binomial(const At& at) {
  if constexpr (std::is_same_v<TypeOf<decltype(at(0))>, float>) {
    if constexpr (kSize == 3) return MulAdd(at(-1) + at(1), 0.25f, at(0) * 0.5f);
    return MulAdd(at(-2) + at(2), 0.0625f, MulAdd(at(-1) + at(1), 0.25f, at(0) * 0.375f));
  } else {
    const auto wide = [&](int i) __attribute__((always_inline)) { return Widen<uint16_t>(at(i)); };
    if constexpr (kSize == 3) return wide(-1) + wide(1) + wide(0) * 2;
    return wide(-2) + wide(2) + (wide(-1) + wide(1)) * 4 + wide(0) * 6;
  }
}

// The same along the second axis, as the image's own type.
template <int kSize, class At>
WEFT_INLINE auto BinomialMean(const At& at) {
  const auto sum = Binomial<kSize>(at);
  if constexpr (std::is_same_v<TypeOf<decltype(sum)>, float>) {
    return sum;
  } else {
    constexpr int kShift = 2 * (kSize - 1);
    return Cast<uint8_t>((sum + (1 << kShift) / 2) >> kShift);
  }
}

// The first axis of size 5, down every `stride`-th row, with the border that the second needs.
Image<uint16_t> BinomialColumns(const Image<uint8_t>& in, int stride = 1);
Image<float> BinomialColumns(const Image<float>& in, int stride = 1);

}  // namespace weft::image_ops
