module;

#include <cstdint>

module weft.ops.image.binomial;

namespace weft::image_ops {
namespace {

constexpr auto kDown = Stencil<0, 2>([](auto in) {
                         return Binomial<5>([&](int dy) { return in(0, dy); });
                       }).WithRows<4>();

}  // namespace

Image<uint16_t> BinomialColumns(const Image<uint8_t>& in, int stride) {
  return kDown(in.Strided(1, stride)).WithBorder(BorderAfter(in, 16));
}

Image<float> BinomialColumns(const Image<float>& in, int stride) {
  return kDown(in.Strided(1, stride)).WithBorder(in.border());
}

}  // namespace weft::image_ops
