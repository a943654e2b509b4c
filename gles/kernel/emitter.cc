module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

module weft.gles.kernel.emitter;

import weft.gles.kernel.evaluator;
import weft.gles.kernel.grid;
import weft.gles.kernel.pairs;

namespace weft::gles::internal {
namespace {

using Block = std::array<int, 2>;

// What it takes an invocation to find its block, in instructions.
constexpr int64_t kStartCost = 30;

// So many instructions take no longer than moving one byte, even one that is in the cache.
constexpr double kHiddenPerByte = 3.5;

// Invocations that move less than this end faster than a GPU can start them.
constexpr int kLeastBlockBytes = 48;

// The most that a pixel of a larger block may cost, as a share of what it did in the smaller one.
constexpr double kWiderBlockCost = 1.05;
constexpr double kTallerBlockCost = 0.95;
// One that takes most of the registers must save this much more.
constexpr double kCrowdedBlockCost = 0.1;

struct Draft {
  Block block = {};
  Path path = {};
  Preamble preamble = {};
  std::string relays = {};

  double CostPerPixel() const {
    return static_cast<double>(path.work + kStartCost) / (block[0] * block[1]);
  }
};

class Emitter {
 public:
  Emitter(const Pipeline& pipeline, const Group& group, const Target& target)
      : pipeline_(pipeline), group_(group), target_(target) {
    const int bindings = target.storage_blocks - target.tables_in_buffer;
    for (const auto* list : {&group.writes, &group.reads}) {
      for (const kernel::ImageId id : *list) {
        images_.push_back({id, pipeline.graph.images()[id].type, pipeline.ChannelsOf(id),
                           std::min(static_cast<int>(images_.size()), bindings - 1),
                           list == &group.writes});
      }
    }
    // Samples may run in any direction, so a squarer group shares more of them.
    if (group.samples && group_size_[0] % 2 == 0 && group_size_[0] >= 8 * group_size_[1])
      group_size_ = {group_size_[0] / 2, group_size_[1] * 2};
    aliases_ = bindings / static_cast<int>(images_.size());
    for (const Stored& image : written())
      word_columns_ = std::max(word_columns_, 4 / std::gcd(4, image.PixelBytes()));
    // Temporary images are aligned, and a gather's narrow blocks of floats are stored well enough.
    const auto needs_relay = [&](const Stored& image) {
      return std::ranges::count(pipeline.graph.outputs(), image.image) > 0 &&
             !(group.gathers && image.channels == 1 && SizeOf(image.type) == 4);
    };
    relays_ = target.unaligned && std::ranges::any_of(written(), needs_relay) &&
              RelayFits({word_columns_, 1});
  }

  Shader Emit() const {
    const Draft frame = Write({}, {});
    const Draft blocks = BestBlocks(frame);
    Writer writer(blocks.preamble);
    std::string source = Assemble(writer, frame.path.text, blocks);
    return {.source = std::move(source),
            .words = writer.preamble().words,
            .images = images_,
            .has_tables = writer.preamble().indexes_tables,
            .relays = relays_,
            .block = blocks.block,
            .word_columns = word_columns_,
            .group_size = group_size_};
  }

 private:
  std::span<const Stored> written() const { return std::span(images_).first(group_.writes.size()); }

  bool RelayFits(const Block& block) const {
    int bytes = 0;
    for (const Stored& image : written()) bytes += RelayBytes(image, block, group_size_);
    return bytes <= target_.tiling.relay_bytes;
  }

  // The path for one block, or with none for one pixel of the frame.
  Draft Write(const Block& block, const Preamble& preamble) const {
    const bool in_block = block[0] > 0;
    Writer writer(preamble);
    Arithmetic arithmetic(writer, target_.precise);
    Memory memory(writer, arithmetic, aliases_, target_.unaligned);
    Evaluator evaluator(pipeline_, std::span(images_).subspan(group_.writes.size()),
                        {in_block, target_.tables_in_buffer}, writer, arithmetic, memory);
    const Point corner = {Place{{"x", kPrologue, true}, std::max(block[0], 1)},
                          Place{{"y", kPrologue, true}, std::max(block[1], 1)}};
    std::vector<Point> pixels;
    for (Point at = corner; at[1].offset < at[1].step; ++at[1].offset) {
      for (at[0].offset = 0; at[0].offset < at[0].step; ++at[0].offset) pixels.push_back(at);
    }
    for (const int32_t stage : group_.stages) evaluator.WriteLoops(stage, pixels);

    Pairs pairs(writer, arithmetic);
    std::string relays;
    for (const Stored& image : written()) {
      std::vector<Number> elements;
      for (const Point& pixel : pixels) {
        for (int channel = 0; channel < image.channels; ++channel)
          elements.push_back(evaluator.Computed(image.image, pixel, channel));
      }
      if (!in_block) {
        memory.StorePixel(image, corner, elements);
        continue;
      }
      const std::vector<Term> words = WordsOf(image, elements, block, pairs, writer);
      if (relays_) {
        relays += " " + memory.RelayBlock(image, corner, words, group_size_);
      } else {
        memory.StoreBlock(image, corner, words);
      }
    }
    memory.Finish();
    return {block, writer.Finish(), writer.preamble(), relays};
  }

  std::vector<Term> WordsOf(const Stored& image, std::span<const Number> elements,
                            const Block& block, Pairs& pairs, Writer& writer) const {
    // Twins half a block apart have no tap in common, so neighbouring pairs share as pixels do.
    // With no taps to share, the nearest twins are the cheapest to load.
    const size_t apart =
        image.channels * (group_.reads_across ? block[0] / 2 : std::min(2, block[0] / 2));
    for (size_t index = 0; index < elements.size() && apart > 0; ++index) {
      if (index / apart % 2 == 0) pairs.Join(elements[index], elements[index + apart]);
    }
    std::vector<Term> words;
    const size_t per_word = 4 / SizeOf(image.type);
    for (size_t index = 0; index < elements.size(); index += per_word)
      words.push_back(pairs.WordOf(elements.subspan(index, per_word)));
    // Down each column in turn, since a block is wider than it is tall.
    const size_t across = words.size() / block[1];
    for (size_t index = 0; index < words.size(); ++index)
      writer.Need(words[index % block[1] * across + index / block[1]].text);
    return words;
  }

  // Blocks grow wider and then taller, for as long as that saves work that counts. A smaller one
  // keeps more invocations in flight.
  Draft BestBlocks(const Draft& frame) const {
    const Tiling& tiling = target_.tiling;
    int element_bytes = 1;
    for (const Stored& image : written())
      element_bytes = std::max(element_bytes, std::gcd(image.PixelBytes(), tiling.block_bytes));
    // Neighbouring invocations should touch neighbouring bytes, most of all where they gather.
    const int most_columns = group_.gathers ? std::min(8 / element_bytes, 4)
                                            : std::min(tiling.block_bytes / element_bytes, 8);
    const int most_rows = group_.loops_by_row ? 1 : tiling.block_rows;
    int pixel_bytes = 0;
    for (const Stored& image : images_) pixel_bytes += image.PixelBytes();

    Draft best{.preamble = frame.preamble};
    const auto improves = [&](const Block& block, double factor) {
      if (relays_ && !RelayFits(block)) return false;
      // No block shares so much of a huge kernel that this is worth finding out.
      if (frame.path.cost * block[0] * block[1] > 64 * int64_t{tiling.statements}) return false;
      Draft draft = Write(block, frame.preamble);
      if (draft.path.cost > tiling.statements) return false;
      if (4 * draft.path.registers > 3 * int64_t{tiling.registers}) factor -= kCrowdedBlockCost;
      if (best.block[0] > 0 && (draft.path.registers > tiling.registers ||
                                draft.CostPerPixel() > factor * best.CostPerPixel())) {
        return false;
      }
      best = std::move(draft);
      return true;
    };
    if (!improves({word_columns_, 1}, 1)) return best;
    while (best.block[0] < most_columns) {
      if (!improves({2 * best.block[0], 1}, kWiderBlockCost)) break;
    }
    while (best.block[1] < most_rows) {
      const auto [columns, rows] = best.block;
      const bool is_enough = best.CostPerPixel() <= kHiddenPerByte * pixel_bytes &&
                             columns * rows * pixel_bytes >= kLeastBlockBytes;
      if (is_enough || !improves({columns, 2 * rows}, kTallerBlockCost)) break;
    }
    return best;
  }

  std::string Assemble(Writer& writer, const std::string& frame, const Draft& blocks) const {
    const auto [group_x, group_y] = group_size_;
    const Preamble& preamble = writer.preamble();
    std::string main = "void main() {\n";
    if (preamble.shares_tables) {
      absl::StrAppend(&main, "  for (int i = int(gl_LocalInvocationIndex); i < ",
                      writer.Uniform(Word::kTableWords).text, "; i += ", group_x * group_y,
                      ") tables[i] = TableWord(i);\n  memoryBarrierShared();\n  barrier();\n");
    }
    absl::StrAppend(&main, "  int batch = int(gl_WorkGroupID.z) + ",
                    writer.Uniform(Word::kGrid, Grid::kFirstGroupZ).text, ";\n");
    if (pipeline_.planar) {
      const std::string planes = writer.Uniform(Word::kPlanes).text;
      absl::StrAppend(&main, "  int plane = batch % ", planes, ";\n  batch /= ", planes, ";\n");
    } else {
      main += "  const int plane = 0;\n";
    }
    main += CoverGrid(writer, frame, blocks.path.text, blocks.relays, blocks.block) + "}\n";

    const size_t fixed = (preamble.words.size() + 3) / 4;
    const bool in_uniform = preamble.indexes_tables && !target_.tables_in_buffer;
    std::string text = "#version 310 es\n";
    if (target_.precise) text += "#extension GL_EXT_gpu_shader5 : require\n";
    absl::StrAppend(&text,
                    "precision highp float;\nprecision highp int;\nlayout(local_size_x = ", group_x,
                    ", local_size_y = ", group_y, ") in;\nuniform ivec4 u[",
                    fixed + (in_uniform ? kUniformTableWords / 4 : 0), "];\n");
    if (in_uniform) {
      absl::StrAppend(&text, "uint TableWord(int i) { return uint(u[", fixed,
                      " + (i >> 2)][i & 3]); }\n");
    } else if (preamble.indexes_tables) {
      absl::StrAppend(&text, "layout(std430, binding = ", images_.back().binding + 1,
                      ") readonly buffer Tables { uint tables[]; };\n");
    }
    if (preamble.shares_tables)
      absl::StrAppend(&text, "shared uint tables[", kUniformTableWords, "];\n");
    return absl::StrCat(text, preamble.declarations, main);
  }

  const Pipeline& pipeline_;
  const Group& group_;
  const Target& target_;
  std::vector<Stored> images_;
  std::array<int, 2> group_size_ = target_.tiling.group;
  int aliases_;
  int word_columns_ = 1;
  bool relays_;
};

}  // namespace

Shader Emit(const Pipeline& pipeline, const Group& group, const Target& target) {
  return Emitter(pipeline, group, target).Emit();
}

}  // namespace weft::gles::internal
