module;

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

module weft.kernel.trace;

namespace weft::kernel {
namespace {

struct Recording {
  Trace trace;
  std::map<Node, NodeId> known;
  std::vector<int32_t> open_loops;
  // For each node, the innermost loop with which it changes, or -1.
  std::vector<int32_t> owners;
};

thread_local Recording* recording = nullptr;

// The loops with which `id` changes. It must not be left over from one that has ended.
uint8_t LoopsOf(NodeId id) {
  if (id < 0 || id >= std::ssize(recording->owners)) {
    FailTrace("uses a value that was never set");
    return 0;
  }
  if (const int32_t owner = recording->owners[id]; owner >= 0) {
    const int depth = recording->trace.loops[owner].depth;
    if (depth >= std::ssize(recording->open_loops) || recording->open_loops[depth] != owner) {
      FailTrace("uses a value from within a Fold after it; return the value from the body instead");
      return 0;
    }
  }
  return recording->trace.nodes[id].loops;
}

uint8_t BitOf(const Loop& loop) { return loop.depth < kMaxLoopDepth ? 1 << loop.depth : 0; }

}  // namespace

Trace Record(absl::FunctionRef<void()> body) {
  Recording current;
  Recording* const outer = std::exchange(recording, &current);
  body();
  recording = outer;
  return std::move(current.trace);
}

void FailTrace(std::string_view message) {
  recording->trace.status.Update(absl::InvalidArgumentError(absl::StrCat("the kernel ", message)));
}

NodeId AddNode(Node node) {
  std::vector<Node>& nodes = recording->trace.nodes;
  if (nodes.size() >= kMaxTraceNodes) {
    FailTrace(
        absl::StrCat("has more than ", kMaxTraceNodes, " operations; use Fold for its loops"));
  }
  for (const NodeId operand : node.operands) {
    if (operand != kNoNode) node.loops |= LoopsOf(operand);
  }
  if (!recording->trace.status.ok()) return 0;

  const auto [entry, is_new] = recording->known.try_emplace(node, nodes.size());
  if (is_new) {
    nodes.push_back(node);
    recording->owners.push_back(
        node.loops == 0 ? -1 : recording->open_loops[31 - __builtin_clz(node.loops)]);
  }
  return entry->second;
}

void AddResult(NodeId result) {
  LoopsOf(result);
  recording->trace.results.push_back(result);
}

NodeId BeginLoop(NodeId count) {
  const int depth = static_cast<int>(recording->open_loops.size());
  if (depth >= kMaxLoopDepth) FailTrace(absl::StrCat("nests more than ", kMaxLoopDepth, " Folds"));
  const auto slot = static_cast<int32_t>(recording->trace.loops.size());
  recording->open_loops.push_back(slot);
  Loop& loop = recording->trace.loops.emplace_back(Loop{depth, kNoNode, {}, {}});
  return loop.index = AddNode({.op = Op::kLoopIndex,
                               .type = DataType::kS32,
                               .operands = {count, kNoNode, kNoNode},
                               .slot = slot,
                               .loops = BitOf(loop)});
}

NodeId Carry(NodeId initial) {
  LoopsOf(initial);
  if (!recording->trace.status.ok()) return 0;
  const int32_t slot = recording->open_loops.back();
  Loop& loop = recording->trace.loops[slot];
  return loop.carried.emplace_back(AddNode({.op = Op::kLoopCarried,
                                            .type = recording->trace.nodes[initial].type,
                                            .operands = {initial, kNoNode, kNoNode},
                                            .slot = slot,
                                            .detail = static_cast<uint32_t>(loop.carried.size()),
                                            .loops = BitOf(loop)}));
}

void EndLoop(std::span<NodeId> values) {
  const int32_t slot = recording->open_loops.back();
  Loop& loop = recording->trace.loops[slot];
  loop.next.assign(values.begin(), values.end());
  uint8_t loops = LoopsOf(loop.index);
  for (const NodeId id : loop.carried) loops |= LoopsOf(id);
  for (const NodeId id : loop.next) loops |= LoopsOf(id);
  recording->open_loops.pop_back();
  for (uint32_t which = 0; which < values.size() && recording->trace.status.ok(); ++which) {
    values[which] = AddNode({.op = Op::kLoopResult,
                             .type = recording->trace.nodes[values[which]].type,
                             .slot = slot,
                             .detail = which,
                             .loops = static_cast<uint8_t>(loops & ~BitOf(loop))});
  }
}

NodeId Traced::Apply(Op op, DataType type, NodeId a, NodeId b, NodeId c) {
  return AddNode({.op = op, .type = type, .operands = {a, b, c}});
}

void Traced::CheckFits(DataType type, int64_t value, bool fits) {
  if (!fits) FailTrace(absl::StrCat("uses the constant ", value, " with ", type, "; widen first"));
}

}  // namespace weft::kernel
