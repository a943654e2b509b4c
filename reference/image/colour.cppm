// Oracles for colour conversion.
module;

#include <algorithm>
#include <cstdint>

export module weft.reference.image.colour;

export import weft.reference.image.pixels;

export namespace weft::reference {

// Studio-range BT.601, from its defining weights. `u` and `v` may be narrower and shorter than `y`,
// by half rounded up.
template <ReadableAccessor In, WritableAccessor Out>
void YuvToRgb(const In& y, const In& u, const In& v, Out&& rgb) {
  constexpr double kRed = 0.299;
  constexpr double kBlue = 0.114;
  const int across = SizeOfImage(u).width < SizeOfImage(y).width ? 2 : 1;
  const int down = SizeOfImage(u).height < SizeOfImage(y).height ? 2 : 1;
  Generate(rgb, [&](int64_t column, int64_t row, int64_t channel, int64_t batch) {
    const auto chroma = [&](const In& plane) {
      return (Plane<In>{plane, {}, 0, batch}(column / across, row / down) - 128) / 224;
    };
    const double luma = std::max(Plane<In>{y, {}, 0, batch}(column, row) - 16, 0.0) / 219;
    const double red = luma + 2 * (1 - kRed) * chroma(v);
    const double blue = luma + 2 * (1 - kBlue) * chroma(u);
    const double green = (luma - kRed * red - kBlue * blue) / (1 - kRed - kBlue);
    return 255 * std::clamp(channel == 0 ? red : channel == 1 ? green : blue, 0.0, 1.0);
  });
}

// BT.601's luma, at full range.
template <ReadableAccessor In, WritableAccessor Out>
void RgbToGrey(const In& rgb, Out&& grey) {
  Generate(grey, [&](int64_t x, int64_t y, int64_t, int64_t batch) {
    const auto channel = [&](int64_t which) { return Plane<In>{rgb, {}, which, batch}(x, y); };
    return 0.299 * channel(0) + 0.587 * channel(1) + 0.114 * channel(2);
  });
}

}  // namespace weft::reference
