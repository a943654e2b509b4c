// Kernels whose machine code row_loops_test.sh reads.

#include <array>
#include <cstdint>
#include <span>

import weft.kernel;
import weft.tensor;

namespace weft {

constexpr auto kSharpen = Stencil<1>([](auto in) {
  auto at = [&](int dx, int dy) { return Widen<int16_t>(in(dx, dy)); };
  return Saturate<uint8_t>(at(0, 0) * 5 - at(-1, 0) - at(1, 0) - at(0, -1) - at(0, 1));
});

constexpr auto kMaths = Kernel<Point{.channels = 3}>([](auto v) {
  return std::array{Exp(v[0]) / Sqrt(v[1]), Floor(v[2]) + Widen<float>(Saturate<Float16>(v[0]))};
});

constexpr auto kLoop = Stencil<9, 0>([](auto in, auto weights, auto divisor) {
  const auto sum = Fold(weights.size(), 0,
                        [&](auto i, auto s) { return s + Widen<int32_t>(in(i, 0)) * weights[i]; });
  return Saturate<uint8_t>(sum / divisor);
});

constexpr auto kTable = Elementwise([](auto v, auto table) { return table[v]; });

bool RunAll(View<uint8_t> a, View<uint8_t> b, View<float> c, View<float> d,
            std::span<const int32_t> weights, const std::array<uint8_t, 256>& table) {
  return Run(kSharpen, a, b).ok() && Run(kMaths, c, d).ok() &&
         Run(kLoop, Inputs(a, weights, 9), b).ok() && Run(kTable, Inputs(a, table), b).ok();
}

}  // namespace weft
