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
  const auto difference = [&](int side) {
    return kAxis == 0 ? SignedTap(in, 1, side) - SignedTap(in, -1, side)
                      : SignedTap(in, side, 1) - SignedTap(in, side, -1);
  };
  return (difference(-1) + difference(1)) * kOuter + difference(0) * kInner;
}

}  // namespace weft::image_ops
