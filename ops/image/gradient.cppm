// The 3x3 derivatives within a kernel, for kernels that do more with them.
module;

#include <cstdint>
#include <type_traits>

#include "kernel/inline.h"

export module weft.ops.image.gradient;

export import weft.kernel;

export namespace weft::image_ops {

// A tap as s16 if the image is u8, and as f32 otherwise.
template <class In>
WEFT_INLINE auto SignedTap(const In& in, int dx, int dy) {
  return Widen<std::conditional_t<std::is_same_v<TypeOf<In>, uint8_t>, int16_t, float>>(in(dx, dy));
}

// The central difference along x (kAxis 0) or y, smoothed along the other by kOuter, kInner,
// kOuter.
template <int kAxis, int kOuter = 1, int kInner = 2, class In>
WEFT_INLINE auto Gradient(const In& in) {
  // Along x first, as neighbouring rows then share half of the work.
  const auto smooth = [](auto at) { return (at(-1) + at(1)) * kOuter + at(0) * kInner; };
  const auto slope = [](auto at) { return at(1) - at(-1); };
  const auto row = [&](int dy) {
    const auto tap = [&](int dx) { return SignedTap(in, dx, dy); };
    return kAxis == 0 ? slope(tap) : smooth(tap);
  };
  return kAxis == 0 ? smooth(row) : slope(row);
}

}  // namespace weft::image_ops
