// Each feature of a kernel, on every back end against the scalar form, and against known values.

#include <array>
#include <cstdint>
#include <tuple>
#include <vector>

#include "tests/status_matchers.h"

import weft.kernel;
import weft.tensor;

namespace weft {
namespace {

constexpr auto kSharpen = Stencil<1>([](auto in) {
  auto at = [&](int dx, int dy) { return Widen<int16_t>(in(dx, dy)); };
  return Saturate<uint8_t>(at(0, 0) * 5 - at(-1, 0) - at(1, 0) - at(0, -1) - at(0, 1));
});

TEST(Kernel, Stencil) { EXPECT_THAT(kSharpen, Verifies<uint8_t>()); }

}  // namespace
}  // namespace weft
