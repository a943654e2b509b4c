// The kernels of the README and of docs/tutorial.md. A test checks that those quote them as they
// are.
module;

#include <cstdint>
#include <tuple>

export module weft.examples.tutorial;

export import weft.kernel;
export import weft.ops.image.gaussian;

export namespace tutorial {

inline constexpr auto kSharpen = weft::Stencil<1>([](auto in) {
  auto at = [&](int dx, int dy) { return weft::Widen<int16_t>(in(dx, dy)); };
  auto around = at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1);
  return weft::Saturate<uint8_t>(at(0, 0) * 5 - around);
});

inline constexpr auto kBrighten =
    weft::Elementwise([](auto pixel, auto amount) { return weft::SaturatingAdd(pixel, amount); });

inline constexpr auto kSlopes = weft::Stencil<1>([](auto in) {
  return std::tuple{weft::AbsDiff(in(-1, 0), in(1, 0)), weft::AbsDiff(in(0, -1), in(0, 1))};
});

inline constexpr auto kInk = weft::Elementwise([](auto pixel, auto dx, auto dy, auto level) {
  return weft::Select(weft::Max(dx, dy) > level, 0, pixel);
});

inline weft::Image<uint8_t> Outline(weft::Image<uint8_t> image) {
  auto smooth = weft::GaussianBlur{5}(image);
  auto [dx, dy] = kSlopes(smooth);
  return kInk(image, dx, dy, uint8_t{20});
}

}  // namespace tutorial
