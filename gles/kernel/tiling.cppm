// How a kernel's outputs are shared among invocations. Every such choice is made here.
module;

#include <array>
#include <cstdint>

export module weft.gles.kernel.tiling;

export import weft.gles.context;

export namespace weft::gles {

// Upper bounds. A heavy kernel gets a smaller block, and fewer stages fuse.
struct Tiling {
  // One invocation computes a block: up to 8 pixels of a row, which it stores this many bytes at
  // a time (4, 8 or 16), in this many rows.
  int block_bytes = 16;
  int block_rows = 4;
  // About how many instructions a block may take, and how many values it may hold at once.
  int statements = 4000;
  int registers = 128;
  std::array<int, 2> group = {32, 4};
  // Fewer pixels than this would leave the GPU idle if they were in blocks, so each then gets an
  // invocation of its own.
  int64_t least_pixels = 1 << 17;
  // Where an output's rows are not aligned, a group passes its results through at most this much
  // shared memory, so that neighbouring invocations store neighbouring words. 0 turns that off.
  int relay_bytes = 13 << 10;

  friend bool operator==(const Tiling&, const Tiling&) = default;
};

// What a context starts with. Large blocks share the most loads, but need registers. The best sign
// of a GPU that has them is that it allows large groups. llvmpipe's compile time grows with the
// square of a shader's loads.
inline Tiling DefaultTiling(const DeviceInfo& device) {
  if (device.software) return {4, 1, 500, 64, {16, 4}, 0, 0};
  if (device.limits.group_invocations < 1024) return {8, 2, 1200, 48, {16, 4}, 1 << 10, 0};
  return {};
}

}  // namespace weft::gles
