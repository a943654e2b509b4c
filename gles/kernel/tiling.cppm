// How a kernel's outputs are shared among invocations. Every such choice is made here.
module;

#include <array>

export module weft.gles.kernel.tiling;

export import weft.gles.context;

export namespace weft::gles {

// Upper bounds. A heavy kernel gets a smaller block, so that its shader stays small.
struct Tiling {
  // One invocation computes a block: this many bytes of a row (4, 8 or 16), in this many rows.
  int block_bytes = 16;
  int block_rows = 2;
  // The most statements in a shader whose block is more than one pixel.
  int statements = 4000;
  std::array<int, 2> group = {32, 4};

  friend bool operator==(const Tiling&, const Tiling&) = default;
};

// Large blocks share the most loads, but need registers. The best sign of a GPU that has them is
// that it allows large groups. llvmpipe's compile time grows with the square of a shader's loads.
inline Tiling DefaultTiling(const DeviceInfo& device) {
  if (device.software)
    return {.block_bytes = 4, .block_rows = 1, .statements = 250, .group = {16, 4}};
  if (device.limits.group_invocations < 1024) {
    return {.block_bytes = 8, .block_rows = 2, .statements = 1200, .group = {16, 4}};
  }
  return {};
}

}  // namespace weft::gles
