// How a dispatch covers its output.
//
// The interior is where no tap of any stage meets a border. There an invocation computes a block of
// pixels, with no code for borders at all. In the frame around it an invocation computes one pixel,
// with every border and at any strides. The first rows of groups are the frame's.
module;

#include <array>
#include <cstdint>
#include <string>

export module weft.gles.kernel.grid;

export import weft.gles.kernel.writer;
export import weft.kernel.graph;

export namespace weft::gles::internal {

struct Grid {
  // Right and bottom are one past the last.
  enum Word : uint8_t {
    kLeft,
    kTop,
    kWidth,
    kInteriorLeft,
    kInteriorTop,
    kInteriorRight,
    kInteriorBottom,
    kPixelsAbove,
    kPixelsAboveAndBelow,
    kFramePixels,
    kFirstBlockX,
    kFirstBlockY,
    kFrameGroupRows,
    kGroupColumns,
    // The first group of this dispatch, if the grid takes several.
    kFirstGroupX,
    kFirstGroupY,
    kFirstGroupZ,
    kWordCount,
  };

  // `interior` is within `box`, or empty.
  Grid(const kernel::Box& box, kernel::Box interior, std::array<int, 2> block,
       std::array<int, 2> group);

  std::array<int64_t, kWordCount> words = {};
  std::array<int64_t, 2> groups;
};

// The rest of main, from the two paths. In `frame`, x and y are a pixel; in `blocks`, which may be
// empty, they count blocks from pixel (0, 0). A group of blocks runs any `relays` after a barrier.
std::string CoverGrid(Writer& writer, const std::string& frame, const std::string& blocks,
                      const std::string& relays, std::array<int, 2> block);

}  // namespace weft::gles::internal
