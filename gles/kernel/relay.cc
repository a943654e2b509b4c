// Stores by way of shared memory.
module;

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/strings/substitute.h"

module weft.gles.kernel.memory;

import weft.gles.kernel.grid;

namespace weft::gles::internal {
namespace {

// For image $0, with $1 bytes in a pixel and blocks of $2 x $3. A row of the relay has $4 words, of
// which the first four are spare. $5 is the buffer's words, and $6 says whether rows may start
// within one, in which case $7 stores the two ends of a group's row.
constexpr std::string_view kRelay =
    R"(void Relay$0(int origin, int pitch, ivec2 block, ivec4 interior) {
  const int kLanes = int(gl_WorkGroupSize.x);
  ivec2 self = ivec2(gl_LocalInvocationID.xy);
  int left = (block.x - self.x) * $2;
  int begin = max(interior.x - left, 0) * $1, end = min(interior.z - left, kLanes * $2) * $1;
  for (int row = 0; row < $3; ++row) {
    int y = block.y * $3 + row;
    if (y < interior.y || y >= interior.w) continue;
    int start = origin + y * pitch + left * $1;
    int lead = $6 ? start & 3 : 0;
    for (int i = 0; i < $1 * $2 / 4 + int($6); ++i) {
      int first = 4 * (self.x + i * kLanes) - lead;
      if (first + 4 <= begin || first >= end) continue;
      int at = (self.y * $3 + row) * $4 + 4 + self.x + i * kLanes;
      uint bits = relay$0[at];
      if ($6) bits = bits << 8 * lead | relay$0[at - 1] >> 1 >> (31 - 8 * lead);
      if (!$6 || (first >= begin && first + 4 <= end)) {
        $5[(start + first) >> 2] = bits;
      } else {
        $7(start + first, bits, ~0u << 8 * max(begin - first, 0) & ~0u >> 8 * max(first + 4 - end, 0));
      }
    }
  }
}
)";

// For each word: a store to shared memory, a load from there, and its own tests and store.
constexpr int kRelayCost = 12;

}  // namespace

std::string Memory::RelayBlock(const Stored& image, const Point& corner,
                               std::span<const Term> words, std::array<int, 2> group) {
  const std::array block = {static_cast<int>(corner[0].step), static_cast<int>(corner[1].step)};
  const int count = static_cast<int>(words.size()) / block[1];
  const int pitch = RelayPitch(image, block, group);
  writer_.Declare(absl::StrCat("shared uint relay", image.image, "[",
                               RelayBytes(image, block, group) / 4, "];\n"));
  const std::string merge = Merge(image);
  writer_.Declare(absl::Substitute(kRelay, image.image, image.PixelBytes(), block[0], block[1],
                                   pitch, Array(image, 4), SizeOf(image.type) < 4, merge));

  const Term mine = writer_.Let("int", Cat("int(gl_LocalInvocationID.y) * ", block[1] * pitch,
                                           " + int(gl_LocalInvocationID.x) * ", count));
  std::string text;
  for (int index = 0; const Term& word : words) {
    text += Cat("relay", image.image, "[", mine, " + ", index / count * pitch + 4 + index % count,
                "] = ", word, ";\n")
                .text;
    ++index;
  }
  AddStore(text, kRelayCost * std::ssize(words));

  const auto edge = [&](Grid::Word word) { return writer_.Uniform(Word::kGrid, word); };
  return Cat("Relay", image.image, "(", Origin(image), ", ",
             writer_.Uniform(Word::kStrideY, image.image), ", ivec2(x, y), ivec4(",
             edge(Grid::kInteriorLeft), ", ", edge(Grid::kInteriorTop), ", ",
             edge(Grid::kInteriorRight), ", ", edge(Grid::kInteriorBottom), "));")
      .text;
}

}  // namespace weft::gles::internal
