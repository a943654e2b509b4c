module;

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

module weft.gles.kernel.grid;

import weft.gles.glsl;

namespace weft::gles::internal {
namespace {

// With no interior to give the grid a width.
constexpr int64_t kMostFrameGroupColumns = 64;

}  // namespace

Grid::Grid(const kernel::Box& box, kernel::Box interior, std::array<int, 2> block,
           std::array<int, 2> group) {
  const auto& [x, y] = box;
  const bool has_interior = !interior[0].empty() && !interior[1].empty();
  if (!has_interior) interior = {kernel::Interval{x.first, x.first - 1}, {y.last + 1, y.last}};
  const auto& [inner_x, inner_y] = interior;
  words[kLeft] = x.first;
  words[kTop] = y.first;
  words[kWidth] = x.size();
  words[kInteriorLeft] = inner_x.first;
  words[kInteriorTop] = inner_y.first;
  words[kInteriorRight] = inner_x.last + 1;
  words[kInteriorBottom] = inner_y.last + 1;
  words[kPixelsAbove] = x.size() * (inner_y.first - y.first);
  words[kPixelsAboveAndBelow] = x.size() * (y.size() - inner_y.size());
  words[kFramePixels] = x.size() * y.size() - inner_x.size() * inner_y.size();

  const int64_t frame_groups = CeilDivide(words[kFramePixels], int64_t{group[0]} * group[1]);
  groups = {std::min(frame_groups, kMostFrameGroupColumns), 0};
  for (int axis = 0; axis < 2 && has_interior; ++axis) {
    const kernel::Interval blocks = AxisMap{.divisor = block[axis]}(interior[axis]);
    words[kFirstBlockX + axis] = blocks.first;
    groups[axis] = CeilDivide(blocks.size(), group[axis]);
  }
  words[kGroupColumns] = groups[0];
  words[kFrameGroupRows] = CeilDivide(frame_groups, groups[0]);
  groups[1] += words[kFrameGroupRows];
}

std::string CoverGrid(Writer& writer, const std::string& frame, const std::string& blocks,
                      const std::string& relays, std::array<int, 2> block) {
  std::string text;
  const auto line = [&](const auto&... parts) { absl::StrAppend(&text, parts..., "\n"); };
  std::array<std::string, Grid::kWordCount> u;
  for (int word = 0; word < Grid::kWordCount; ++word)
    u[word] = writer.Uniform(Word::kGrid, word).text;
  using enum Grid::Word;

  line("  ivec2 group = ivec2(gl_WorkGroupID.xy) + ivec2(", u[kFirstGroupX], ", ", u[kFirstGroupY],
       ");");
  if (!blocks.empty()) {
    line("  if (group.y >= ", u[kFrameGroupRows], ") {");
    line("    int x = group.x * int(gl_WorkGroupSize.x) + int(gl_LocalInvocationID.x) + ",
         u[kFirstBlockX], ";");
    line("    int y = (group.y - ", u[kFrameGroupRows],
         ") * int(gl_WorkGroupSize.y) + int(gl_LocalInvocationID.y) + ", u[kFirstBlockY], ";");
    line("    if (x * ", block[0], " < ", u[kInteriorRight], " && y * ", block[1], " < ",
         u[kInteriorBottom], ") {");
    line(blocks, "    }");
    if (!relays.empty()) line("    memoryBarrierShared();\n    barrier();\n   ", relays);
    text += "  } else ";
  }
  // The frame is numbered through the rows above the interior, those below, and then its sides.
  line(blocks.empty() ? "  {" : "{");
  line("    uint item = uint(group.y * ", u[kGroupColumns],
       " + group.x) * (gl_WorkGroupSize.x * gl_WorkGroupSize.y) + gl_LocalInvocationIndex;");
  line("    if (item >= uint(", u[kFramePixels], ")) return;");
  line("    bool beside = int(item) >= ", u[kPixelsAboveAndBelow], ";");
  line("    bool below = int(item) >= ", u[kPixelsAbove], ";");
  line("    int gap = beside ? ", u[kInteriorRight], " - ", u[kInteriorLeft], " : 0;");
  line("    uint width = uint(", u[kWidth], " - gap);");
  line("    item -= uint(beside ? ", u[kPixelsAboveAndBelow], " : below ? ", u[kPixelsAbove],
       " : 0);");
  line("    uint row = item / width;");
  line("    int x = int(item - row * width) + ", u[kLeft], ";");
  line("    x += x >= ", u[kInteriorLeft], " ? gap : 0;");
  line("    int y = int(row) + (beside ? ", u[kInteriorTop], " : below ? ", u[kInteriorBottom],
       " : ", u[kTop], ");");
  return absl::StrCat(text, frame, "  }\n");
}

}  // namespace weft::gles::internal
