// A project's own module, with an accessor, a kernel and a layer built on weft.
module;

#include <cstdint>

export module downstream.filters;

export import weft.kernel;
export import weft.ops.conv;
export import weft.tensor;

export namespace downstream {

// An image with no memory behind it. These three members make it a weft::ReadableAccessor.
struct Checkerboard {
  using value_type = float;

  weft::Shape shape() const { return size; }
  float operator[](const weft::Coordinates& at) const { return (at[0] + at[1]) % 2 == 0 ? 0 : 80; }

  weft::Shape size;
};

// Written once, for the reference, SIMD and GLES alike.
inline constexpr auto kSharpen = weft::Stencil<1>([](auto in) {
  auto at = [&](int dx, int dy) { return weft::Widen<int16_t>(in(dx, dy)); };
  return weft::Saturate<uint8_t>(at(0, 0) * 5 - at(-1, 0) - at(1, 0) - at(0, -1) - at(0, 1));
});

// Blurs one channel, and then makes two of it: half of it, and its negative.
weft::Separable BlurAndMix() {
  static constexpr float kTaps[] = {0.0625, 0.125,  0.0625, 0.125, 0.25,
                                    0.125,  0.0625, 0.125,  0.0625};
  static constexpr float kMix[] = {0.5, -1};
  return {.depthwise = {.weights = {weft::View<const float>(kTaps, {1, 3, 3})}},
          .pointwise = {.weights = {weft::View<const float>(kMix, {1, 2})}}};
}

}  // namespace downstream
