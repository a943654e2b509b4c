module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

module weft.gles.kernel.evaluator;

namespace weft::gles::internal {
namespace {

using kernel::Node;
using kernel::NodeId;
using kernel::Op;

// Up to this many words of the uniform, an entry at a constant index gets one of its own.
constexpr size_t kMostWordsWithEntries = 256;

}  // namespace

Evaluator::Site& Evaluator::SiteOf(int32_t stage, const Point& at, int channel) {
  const Term key = Cat(stage, " ", channel, " ", at[0].Position(), " ", at[1].Position());
  return sites_.try_emplace(key.text, Site{stage, at, channel}).first->second;
}

Number Evaluator::Computed(kernel::ImageId image, const Point& at, int channel) {
  const kernel::ImageNode& node = graph_.images()[image];
  const kernel::Code& code = *graph_.stages()[node.stage].code;
  int result = code.whole_pixels ? channel : 0;
  for (const kernel::OutputSpec& earlier : code.outputs.first(node.index))
    result += std::max(earlier.channels, 1);
  return Evaluate(pipeline_.traces[node.stage].results[result],
                  SiteOf(node.stage, at, code.whole_pixels ? 0 : channel));
}

Number Evaluator::Read(const Node& node, const Site& site, std::span<const Number> where) {
  const kernel::Stage& stage = graph_.stages()[site.stage];
  const int32_t index = stage.first_operand + node.slot;
  const kernel::Operand& operand = graph_.operands()[index];
  const BorderCode border = options_.in_block && node.op == Op::kTap
                                ? BorderCode::kNone
                                : BorderCodeOf(graph_, stage, node.slot);
  Point at = site.at;
  Term inside{"true"};
  for (int axis = 0; axis < 2; ++axis) {
    Place& place = at[axis];
    const Reading reading = ReadingOf(graph_, stage, node.slot, axis);
    if (reading == Reading::kInPlace) continue;
    if (reading == Reading::kSampled) {
      place = {where[axis]};
    } else {
      place = Mapped(writer_, place, reading, operand.maps[axis], {index, axis});
      if (where[axis].range.size() == 1) {
        place.offset += where[axis].range.first;
      } else {
        place = {writer_.Let("int", Cat(place.Start(), " + ", where[axis])), 1, place.offset};
      }
    }
    if (border == BorderCode::kSelect)
      inside = Cat(inside, " && ", Inside(writer_, place, operand.image, axis));
    place = Resolved(writer_, place, border, operand.image, {index, axis});
  }

  const int channel = site.channel + static_cast<int>(node.detail);
  const auto stored = std::ranges::find(stored_, operand.image, &Stored::image);
  Number value = stored == stored_.end() ? Computed(operand.image, at, channel)
                 : options_.in_block     ? memory_.LoadInBlock(*stored, at, channel)
                                         : memory_.LoadElement(*stored, at, channel);
  if (border != BorderCode::kSelect) return value;
  const Number constant =
      arithmetic_.FromUniform(node.type, writer_.Uniform(Word::kBorderBits, index));
  return arithmetic_.Apply(Op::kSelect, node.type,
                           std::array{arithmetic_.Let(kernel::kMaskType, inside), value, constant});
}

Number Evaluator::LookUp(DataType type, int32_t operand, const Number& index) {
  Preamble& preamble = writer_.preamble();
  if (index.range.size() == 1 && preamble.words.size() < kMostWordsWithEntries) {
    const auto entry = static_cast<int32_t>(std::clamp<int64_t>(index.range.first, 0, INT32_MAX));
    return arithmetic_.FromUniform(type, writer_.Uniform(Word::kEntry, operand, 0, entry));
  }
  const Term last = Cat(writer_.Uniform(Word::kBits, operand), " - 1");
  const Term entry = index.range.first >= 0 ? Cat("int(min(uint(", index, "), uint(", last, ")))")
                                            : Cat("clamp(", index, ", 0, ", last, ")");
  const Term byte = writer_.Let(
      "int", Cat(writer_.Uniform(Word::kTableStart, operand), " + ", entry, " * ", SizeOf(type)));
  preamble.indexes_tables = true;
  // Invocations that read different parts of a uniform take turns, so they read a shared copy.
  preamble.shares_tables |= index.varies && !options_.tables_in_buffer;
  const Term word = options_.tables_in_buffer || index.varies ? Cat("tables[", byte, " >> 2]")
                                                              : Cat("TableWord(", byte, " >> 2)");
  return arithmetic_.Extract(type, word, Cat("(", byte, " & 3) * 8"));
}

Term Evaluator::CoordinateOf(kernel::Coordinate which, const Site& site) {
  using enum kernel::Coordinate;
  if (which == kX || which == kY) return site.at[which == kY].Position();
  if (which == kChannel) return Cat("plane + ", site.channel);
  if (which == kBatch) return Cat("batch");
  return writer_.Uniform(Word::kWidth, graph_.stages()[site.stage].first_output, which == kHeight);
}

// Operands are visited with a stack of its own, since a trace can be a chain of thousands of nodes.
const Number& Evaluator::Evaluate(NodeId goal, Site& site) {
  const std::vector<Node>& nodes = pipeline_.traces[site.stage].nodes;
  for (std::vector<NodeId> pending = {goal}; !pending.empty();) {
    const NodeId id = pending.back();
    const auto& ids = nodes[id].operands;
    const auto missing = std::ranges::find_if(ids, [&](NodeId operand) {
      return operand != kernel::kNoNode && !site.values.contains(operand);
    });
    if (!site.values.contains(id) && missing != ids.end()) {
      pending.push_back(*missing);
      continue;
    }
    if (!site.values.contains(id)) site.values.emplace(id, Compute(nodes[id], site));
    pending.pop_back();
  }
  return site.values.at(goal);
}

Number Evaluator::Compute(const Node& node, const Site& site) {
  std::vector<Number> operands;
  for (const NodeId id : node.operands) {
    if (id != kernel::kNoNode) operands.push_back(site.values.at(id));
  }
  const int32_t operand = graph_.stages()[site.stage].first_operand + node.slot;
  switch (node.op) {
    case Op::kConstant:
      return Arithmetic::Constant(node.type, node.detail);
    case Op::kParameter:
    case Op::kTableSize:
      return arithmetic_.FromUniform(node.type, writer_.Uniform(Word::kBits, operand));
    case Op::kLookup:
      return LookUp(node.type, operand, arithmetic_.Wrapped(operands[0]));
    case Op::kTap:
    case Op::kSample:
      return Read(node, site, operands);
    case Op::kCoordinate:
      return arithmetic_.Let(node.type,
                             CoordinateOf(static_cast<kernel::Coordinate>(node.detail), site));
    default:
      return arithmetic_.Apply(node.op, node.type, operands);
  }
}

void Evaluator::WriteLoops(int32_t stage, std::span<const Point> pixels) {
  if (pipeline_.traces[stage].loops.empty()) return;
  const kernel::Stage& looped = graph_.stages()[stage];
  const int units = looped.code->whole_pixels ? 1 : pipeline_.ChannelsOf(looped.first_output);
  std::vector<Site*> sites;
  for (const Point& pixel : pixels) {
    for (int unit = 0; unit < units; ++unit) sites.push_back(&SiteOf(stage, pixel, unit));
  }
  WriteLoops(sites, 0, 0);
}

// Writes the loops of `depth` from `slot` on. Returns the first that is shallower.
size_t Evaluator::WriteLoops(std::span<Site* const> sites, size_t slot, int depth) {
  const kernel::Trace& trace = pipeline_.traces[sites[0]->stage];
  while (slot < trace.loops.size() && trace.loops[slot].depth == depth) {
    const kernel::Loop& loop = trace.loops[slot];
    const int outer = writer_.level();
    const Number count = Evaluate(trace.nodes[loop.index].operands[0], *sites[0]);
    const std::string name = writer_.OpenLoop();
    const Term index{name + "_i", outer + 1, count.varies};
    std::string text;
    for (int states = 0; Site* const site : sites) {
      site->values.emplace(loop.index, Number{index, DataType::kS32, {0, INT32_MAX - 1}});
      for (const NodeId id : loop.carried) {
        const Number& initial = Evaluate(trace.nodes[id].operands[0], *site);
        const Term state{absl::StrCat(name, "_", states++), outer + 1, true};
        const auto type = Arithmetic::TypeName(initial.type);
        text += Cat(type, " ", state, " = ", initial, ";\n").text;
        const DataType held = type == "int" ? DataType::kS32 : initial.type;
        site->values.emplace(id, Number{state, initial.type, kernel::RangeOf(held)});
      }
    }
    text += Cat("for (int ", index, " = 0; ", index, " < ", count, "; ++", index, ") {\n",
                Writer::kLoopBody)
                .text;

    const size_t next_slot = WriteLoops(sites, slot + 1, depth + 1);
    for (Site* const site : sites) {
      for (size_t which = 0; which < loop.carried.size(); ++which) {
        // Each goes through a copy, as it may be another state that is about to change.
        const Number& next = Evaluate(loop.next[which], *site);
        text += Cat("  ", site->values.at(loop.carried[which]), " = ",
                    arithmetic_.Let(next.type, next), ";\n")
                    .text;
      }
    }
    writer_.CloseLoop();
    writer_.Define(name, text + "}\n", 3);

    for (NodeId id = 0; id < std::ssize(trace.nodes); ++id) {
      const Node& node = trace.nodes[id];
      if (node.op != Op::kLoopResult || std::cmp_not_equal(node.slot, slot)) continue;
      for (Site* const site : sites) {
        site->values.emplace(id, site->values.at(loop.carried[node.detail])).first->second.level =
            outer;
      }
    }
    slot = next_slot;
  }
  return slot;
}

}  // namespace weft::gles::internal
