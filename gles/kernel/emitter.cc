module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module weft.gles.kernel.emitter;

namespace weft::gles::internal {
namespace {

using kernel::ImageId;
using kernel::Node;
using kernel::NodeId;
using kernel::Op;

// BorderIndex for the `count` positions from `first`, where `mode` is a BorderMode. Constant and
// undefined borders clamp, which gives an address that can be read. No % has a negative operand.
constexpr std::string_view kResolve = R"(int Resolve(int at, int first, int count, int mode) {
  int index = at - first;
  if (uint(index) < uint(count)) return at;
  if (mode <= 2 || count == 1) return at < first ? first : first + count - 1;
  uint folded = at < first ? ~uint(index) : uint(index);
  if (mode == 5) {
    int phase = int(folded % uint(count));
    return first + (at < first ? count - 1 - phase : phase);
  }
  int skip = mode - 3;
  int period = 2 * (count - skip);
  int phase = int((folded + uint(at < first ? skip : 0)) % uint(period));
  return first + (phase < count ? phase : period - 1 + skip - phase);
}
)";
static_assert(static_cast<int>(BorderMode::kReplicate) == 2 &&
              static_cast<int>(BorderMode::kWrap) == 5);

constexpr std::string_view kFloorDivide = R"(int FloorDivide(int a, int b) {
  return a < 0 ? ~int(uint(~a) / uint(b)) : int(uint(a) / uint(b));
}
)";

// A column or a row, as `offset` from `base`. The invocation reads `window` consecutive ones from
// `base`, if that is not 0. Once a stage has moved it, the border of that read applies to it.
struct Place {
  Term base;
  int64_t offset = 0;
  int64_t window = 0;
  bool aligned = false;  // `base` is a multiple of `window`.
  int32_t operand = -1;
  ImageId image = kernel::kNoImage;
};

// One element of a stage's output.
struct Site {
  std::array<Place, 2> at;
  int channel = 0;
  std::map<NodeId, Number> values = {};
};

class Emitter {
 public:
  Emitter(const kernel::Graph& graph, const Group& group, const Target& target)
      : graph_(graph),
        group_(group),
        target_(target),
        arithmetic_(writer_, target.precise),
        memory_(writer_, arithmetic_,
                2 * ImageCount() + target.tables_in_buffer <= target.storage_blocks) {}

  Shader Emit(int columns, int rows) {
    const int read_blocks =
        target_.storage_blocks - target_.tables_in_buffer - static_cast<int>(group_.writes.size());
    for (const ImageId image : group_.writes) Bind(image, static_cast<int>(images_.size()), true);
    for (int index = 0; const ImageId image : group_.reads) {
      Bind(image, static_cast<int>(group_.writes.size()) + std::min(index++, read_blocks - 1),
           false);
    }

    const kernel::Stage& root = graph_.stages()[group_.root];
    const Term x{"x", kPrologue, true};
    const Term y{"y", kPrologue, true};
    const int units = root.code->whole_pixels ? 1 : ChannelsOf(root.first_output);
    std::vector<Site*> sites;
    for (int index = 0; index < rows * columns * units; ++index) {
      const int pixel = index / units;
      sites.push_back(
          &SiteOf(group_.root,
                  {Place{x, pixel % columns, columns, true}, Place{y, pixel / columns, rows, true}},
                  index % units));
    }
    EmitLoops(root, sites, 0, 0);

    for (const Stored& image : std::span(images_).first(group_.writes.size())) {
      std::vector<Number> elements;
      for (const Site* site : sites) {
        for (int part = 0; part < image.channels / units; ++part) {
          elements.push_back(Computed(image.image, site->at, site->channel + part));
        }
      }
      memory_.Store(image, x, y, columns, elements);
    }
    memory_.FinishPrologue();
    std::string source = Assemble(columns, rows);
    return {std::move(source), writer_.words(), images_, {columns, rows}, has_tables_};
  }

 private:
  int ImageCount() const { return static_cast<int>(group_.reads.size() + group_.writes.size()); }

  int ChannelsOf(ImageId image) const {
    return target_.planar ? 1 : static_cast<int>(graph_.images()[image].size.channels);
  }

  void Bind(ImageId image, int binding, bool written) {
    images_.push_back({image, graph_.images()[image].type, ChannelsOf(image), binding, written});
    memory_.Declare(images_.back());
  }

  Term Unresolved(const Place& place) const {
    return place.offset == 0 ? place.base : Cat("(", place.base, " + ", place.offset, ")");
  }

  // `place` moved into `image`, which is being read. One that no stage has moved can be outside
  // only in a part of the block that is not stored.
  Term ResolvedIn(const Place& place, int axis, ImageId image) {
    const bool moved = place.operand >= 0;
    const Term first = writer_.Uniform(Word::kFirstX, moved ? place.image : image, axis);
    const Term count = writer_.Uniform(Word::kCountX, moved ? place.image : image, axis);
    if (!moved)
      return Cat("clamp(", Unresolved(place), ", ", first, ", ", first, " + ", count, " - 1)");
    writer_.Declare(kResolve);
    return Cat("Resolve(", Unresolved(place), ", ", first, ", ", count, ", ",
               writer_.Uniform(Word::kBorderMode, place.operand), ")");
  }

  // Whether the `count` positions from `first` are all within `image`.
  Term Inside(const Term& first, int64_t count, int axis, ImageId image) {
    const Term begin = writer_.Uniform(Word::kFirstX, image, axis);
    return writer_.Let("bool", Cat(first, " >= ", begin, " && ", first, " <= ", begin, " + ",
                                   writer_.Uniform(Word::kCountX, image, axis), " - ", count));
  }

  Site& SiteOf(int32_t stage, const std::array<Place, 2>& at, int channel) {
    Term key = Cat(stage, " ", channel);
    for (const Place& place : at)
      key = Cat(key, " ", place.base, "+", place.offset, " ", place.operand);
    return sites_.try_emplace(key.text, Site{at, channel}).first->second;
  }

  Number Computed(ImageId image, const std::array<Place, 2>& at, int channel) {
    const kernel::ImageNode& node = graph_.images()[image];
    const kernel::Stage& stage = graph_.stages()[node.stage];
    int result = stage.code->whole_pixels ? channel : 0;
    for (const kernel::OutputSpec& earlier : stage.code->outputs.first(node.index)) {
      result += std::max(earlier.channels, 1);
    }
    return Evaluate(stage, stage.code->analysis().trace().results[result],
                    SiteOf(node.stage, at, stage.code->whole_pixels ? 0 : channel));
  }

  Number Read(ImageId image, const std::array<Place, 2>& at, int channel) {
    const auto stored = std::ranges::find(images_, image, &Stored::image);
    if (stored == images_.end()) return Computed(image, at, channel);
    const Term row = memory_.RowAddress(*stored, writer_.Let("int", ResolvedIn(at[1], 1, image)));
    Place column = at[0];
    const int64_t index = column.offset;
    if (index < 0 || index >= column.window ||
        column.window * stored->channels * SizeOf(stored->type) % 4 != 0) {
      return memory_.Load(*stored, row, writer_.Let("int", ResolvedIn(column, 0, image)), channel);
    }
    Window window{column.base,
                  Inside(column.base, column.window, 0, column.operand >= 0 ? column.image : image),
                  {}};
    for (column.offset = 0; column.offset < column.window; ++column.offset) {
      window.columns.push_back(ResolvedIn(column, 0, image));
    }
    return memory_.Load(*stored, row, window, static_cast<int>(index), channel);
  }

  // Where `map` takes `place`.
  Place Mapped(Place place, const AxisMap& map, int32_t operand, int axis) {
    const auto uniform = [&](Word::Kind kind) { return writer_.Uniform(kind, operand, axis); };
    if (map.fixed && place.aligned && place.window * map.scale % map.divisor == 0) {
      if (!map.is_shift()) {
        place.base = writer_.Let("int", Cat(place.base, " / ", place.window, " * ",
                                            place.window * map.scale / map.divisor));
      }
      place.offset = map(place.offset);
      place.window = place.window * map.scale / map.divisor;
    } else if (map.is_shift()) {
      if (map.offset != 0)
        place.base = writer_.Let("int", Cat(place.base, " + ", uniform(Word::kShiftX)));
    } else {
      writer_.Declare(kFloorDivide);
      place = {writer_.Let(
          "int", Cat("FloorDivide(", Unresolved(place), " * ", uniform(Word::kScaleX), " + ",
                     uniform(Word::kShiftX), ", ", uniform(Word::kDivisorX), ")"))};
    }
    place.aligned = false;
    return place;
  }

  Number ReadOperand(const kernel::Stage& stage, const Node& node, const Site& site,
                     std::span<const Number> where) {
    const kernel::Operand& operand = graph_.operands(stage)[node.slot];
    const kernel::ArgumentKind kind = stage.code->arguments[node.slot].kind;
    const int32_t index = stage.first_operand + node.slot;
    std::array<Place, 2> at = site.at;
    Term inside{"true"};
    for (int axis = 0; axis < 2; ++axis) {
      Place& place = at[axis];
      if (node.op == Op::kSample) {
        place = {where[axis]};
      } else if (graph_.ReadsInPlace(operand, axis)) {
        continue;
      } else {
        place = Mapped(place, operand.maps[axis], index, axis);
        if (where[axis].range.size() == 1) {
          place.offset += where[axis].range.first;
        } else {
          place.base = writer_.Let("int", Cat(place.base, " + ", where[axis]));
        }
      }
      place.operand = index;
      place.image = operand.image;
      if (SelectsBorder(operand.border, kind))
        inside = Cat(inside, " && ", Inside(Unresolved(place), 1, axis, operand.image));
    }
    Number value = Read(operand.image, at, site.channel + static_cast<int>(node.detail));
    if (inside.text == "true") return value;
    const Number operands[] = {arithmetic_.Let(kernel::kMaskType, inside), value,
                               FromUniform(node.type, Word::kBorderBits, index)};
    return arithmetic_.Apply(Op::kSelect, node.type, operands);
  }

  Number FromUniform(DataType type, Word::Kind kind, int32_t index) {
    return arithmetic_.Extract(type, Cat("uint(", writer_.Uniform(kind, index), ")"), Cat("0"));
  }

  Number LookUp(DataType type, int32_t operand, const Number& index) {
    has_tables_ = true;
    const Term last = Cat(writer_.Uniform(Word::kBits, operand), " - 1");
    const Term entry = index.range.first >= 0 ? Cat("int(min(uint(", index, "), uint(", last, ")))")
                                              : Cat("clamp(", index, ", 0, ", last, ")");
    const Term byte = writer_.Let(
        "int", Cat(writer_.Uniform(Word::kTableStart, operand), " + ", entry, " * ", SizeOf(type)));
    // Invocations that read different parts of a uniform take turns, so they read a shared copy.
    shares_tables_ |= index.varies && !target_.tables_in_buffer;
    const Term word = target_.tables_in_buffer || index.varies ? Cat("tables[", byte, " >> 2]")
                                                               : Cat("TableWord(", byte, " >> 2)");
    return arithmetic_.Extract(type, word, Cat("(", byte, " & 3) * 8"));
  }

  Term CoordinateOf(kernel::Coordinate which, const kernel::Stage& stage, const Site& site) {
    const auto position = [&](int axis) {
      const Place& place = site.at[axis];
      return place.operand < 0 ? Unresolved(place) : ResolvedIn(place, axis, place.image);
    };
    using enum kernel::Coordinate;
    if (which == kX || which == kY) return position(which == kY);
    if (which == kChannel) return Cat("plane + ", site.channel);
    if (which == kBatch) return Cat("batch");
    return writer_.Uniform(Word::kWidth, stage.first_output, which == kHeight);
  }

  // Operands are visited with a stack of its own, since a trace can be a chain of thousands of
  // nodes.
  const Number& Evaluate(const kernel::Stage& stage, NodeId goal, Site& site) {
    const std::vector<Node>& nodes = stage.code->analysis().trace().nodes;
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
      if (!site.values.contains(id)) site.values.emplace(id, Compute(stage, nodes[id], site));
      pending.pop_back();
    }
    return site.values.at(goal);
  }

  Number Compute(const kernel::Stage& stage, const Node& node, const Site& site) {
    std::vector<Number> operands;
    for (const NodeId id : node.operands) {
      if (id != kernel::kNoNode) operands.push_back(site.values.at(id));
    }
    const int32_t operand = stage.first_operand + node.slot;
    switch (node.op) {
      case Op::kConstant:
        return Arithmetic::Constant(node.type, node.detail);
      case Op::kParameter:
      case Op::kTableSize:
        return FromUniform(node.type, Word::kBits, operand);
      case Op::kLookup:
        return LookUp(node.type, operand, arithmetic_.Wrapped(operands[0]));
      case Op::kTap:
      case Op::kSample:
        return ReadOperand(stage, node, site, operands);
      case Op::kCoordinate:
        return arithmetic_.Let(
            node.type, CoordinateOf(static_cast<kernel::Coordinate>(node.detail), stage, site));
      default:
        return arithmetic_.Apply(node.op, node.type, operands);
    }
  }

  // Writes the loops of `depth` from `slot` on, each once for the whole block. Returns the first
  // that is shallower.
  size_t EmitLoops(const kernel::Stage& stage, std::span<Site* const> sites, size_t slot,
                   int depth) {
    const kernel::Trace& trace = stage.code->analysis().trace();
    while (slot < trace.loops.size() && trace.loops[slot].depth == depth) {
      const kernel::Loop& loop = trace.loops[slot];
      const int outer = writer_.level();
      const Number count = Evaluate(stage, trace.nodes[loop.index].operands[0], *sites[0]);
      const std::string index = writer_.NewName("i");
      for (Site* const site : sites) {
        site->values.emplace(
            loop.index,
            Number{{index, outer + 1, count.varies}, DataType::kS32, {0, INT32_MAX - 1}});
        for (const NodeId id : loop.carried) {
          Number state = Evaluate(stage, trace.nodes[id].operands[0], *site);
          const std::string name = writer_.NewName("s");
          writer_.Line(outer, absl::StrCat(Arithmetic::TypeName(state.type), " ", name, " = ",
                                           state.text, ";"));
          const DataType held =
              Arithmetic::TypeName(state.type) == "int" ? DataType::kS32 : state.type;
          site->values.emplace(id,
                               Number{{name, outer + 1, true}, state.type, kernel::RangeOf(held)});
        }
      }

      writer_.OpenLoop();
      const size_t next_slot = EmitLoops(stage, sites, slot + 1, depth + 1);
      std::vector<std::string> updates;
      for (Site* const site : sites) {
        for (size_t which = 0; which < loop.carried.size(); ++which) {
          // Each goes through a copy, as it may be another state that is about to change.
          const Number& next = Evaluate(stage, loop.next[which], *site);
          updates.push_back(absl::StrCat(site->values.at(loop.carried[which]).text, " = ",
                                         arithmetic_.Let(next.type, next).text, ";"));
        }
      }
      for (const std::string& update : updates) writer_.Line(outer + 1, update);
      writer_.CloseLoop(
          Cat("for (int ", index, " = 0; ", index, " < ", count, "; ++", index, ")").text);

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

  std::string Assemble(int columns, int rows) {
    const auto uniform = [&](Word::Kind kind) { return writer_.Uniform(kind); };
    const auto [group_x, group_y] = target_.tiling.group;
    Term start;
    if (shares_tables_) {
      start = Cat("  for (int i = int(gl_LocalInvocationIndex); i < ", uniform(Word::kTableWords),
                  "; i += ", group_x * group_y,
                  ") tables[i] = TableWord(i);\n  memoryBarrierShared();\n  barrier();\n");
    }
    start = Cat(start, "  int x = (int(gl_GlobalInvocationID.x) + ", uniform(Word::kBlockX), ") * ",
                columns, ";\n");
    start = Cat(start, "  int y = (int(gl_GlobalInvocationID.y) + ", uniform(Word::kBlockY), ") * ",
                rows, ";\n");
    start = Cat(start, "  int batch = int(gl_WorkGroupID.z) + ", uniform(Word::kPlane), ";\n");
    start = Cat(start, "  if (x >= ", uniform(Word::kEndX), " || y >= ", uniform(Word::kEndY),
                ") return;\n");
    start = target_.planar ? Cat(start, "  int plane = batch % ", uniform(Word::kPlanes),
                                 ";\n  batch /= ", uniform(Word::kPlanes), ";\n")
                           : Cat(start, "  const int plane = 0;\n");

    const size_t fixed = (writer_.words().size() + 3) / 4;
    const bool in_uniform = has_tables_ && !target_.tables_in_buffer;
    std::string text = "#version 310 es\n";
    if (target_.precise) text += "#extension GL_EXT_gpu_shader5 : require\n";
    absl::StrAppend(&text,
                    "precision highp float;\nprecision highp int;\nlayout(local_size_x = ", group_x,
                    ", local_size_y = ", group_y, ") in;\nuniform ivec4 u[",
                    fixed + (in_uniform ? kUniformTableWords / 4 : 0), "];\n");
    if (in_uniform) {
      absl::StrAppend(&text, "uint TableWord(int i) { return uint(u[", fixed,
                      " + (i >> 2)][i & 3]); }\n");
    } else if (has_tables_) {
      absl::StrAppend(&text, "layout(std430, binding = ", images_.back().binding + 1,
                      ") readonly buffer Tables { uint tables[]; };\n");
    }
    if (shares_tables_) absl::StrAppend(&text, "shared uint tables[", kUniformTableWords, "];\n");
    return absl::StrCat(text, writer_.declarations(), "void main() {\n", start.text, writer_.body(),
                        "}\n");
  }

  const kernel::Graph& graph_;
  const Group& group_;
  const Target& target_;
  Writer writer_;
  Arithmetic arithmetic_;
  Memory memory_;
  std::vector<Stored> images_;  // Those written come first.
  std::map<std::string, Site> sites_;
  bool has_tables_ = false;
  bool shares_tables_ = false;
};

}  // namespace

Shader Emit(const kernel::Graph& graph, const Group& group, const Target& target) {
  const Tiling& tiling = target.tiling;
  int columns = 1;
  int widest = 1;
  for (const auto* images : {&group.reads, &group.writes}) {
    for (const ImageId id : *images) {
      const kernel::ImageNode& image = graph.images()[id];
      const int bytes =
          SizeOf(image.type) * (target.planar ? 1 : static_cast<int>(image.size.channels));
      columns = std::max(columns, tiling.block_bytes / std::gcd(tiling.block_bytes, bytes));
      widest = std::max(widest, bytes);
    }
  }
  while (columns > 1 && columns * widest > 4 * tiling.block_bytes) columns /= 2;
  // A block has one copy of each loop, whose count may depend on the row.
  const kernel::Code& root = *graph.stages()[group.root].code;
  int rows = root.takes_position && !root.analysis().trace().loops.empty() ? 1 : tiling.block_rows;

  const auto shrink = [&] { (rows == 1 || columns > std::max(2 * rows, 4) ? columns : rows) /= 2; };
  while (columns * rows > 1 && group.operations * columns * rows > tiling.statements) shrink();
  for (;; shrink()) {
    Shader shader = Emitter(graph, group, target).Emit(columns, rows);
    if (columns * rows == 1 || std::ranges::count(shader.source, ';') <= tiling.statements)
      return shader;
  }
}

}  // namespace weft::gles::internal
