module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

module weft.gles.kernel.unroll;

namespace weft::gles::internal {
namespace {

using kernel::Node;
using kernel::NodeId;
using kernel::Op;

constexpr int kMaxSteps = 20'000;

// Records a trace again, node by node. A loop's nodes lie between its index and its first result.
class Replay {
 public:
  Replay(const kernel::Trace& trace, std::span<const std::optional<uint32_t>> known)
      : trace_(trace), known_(known), copies_(trace.nodes.size()), moves_taps_(trace.nodes.size()) {
    for (NodeId id = End(); id-- > 0;) {
      const Node& node = trace.nodes[id];
      for (const NodeId operand : node.operands) {
        if (operand != kernel::kNoNode && (moves_taps_[id] || node.op == Op::kTap))
          moves_taps_[operand] = true;
      }
    }
  }

  void All() {
    Nodes(0, End());
    if (steps_ > kMaxSteps) return kernel::FailTrace("is too long to unroll");
    for (const NodeId result : trace_.results) kernel::AddResult(copies_[result]);
  }

 private:
  NodeId End() const { return static_cast<NodeId>(trace_.nodes.size()); }

  void Nodes(NodeId id, NodeId end) {
    while (id < end && ++steps_ <= kMaxSteps) {
      const Node& node = trace_.nodes[id];
      if (node.op == Op::kLoopIndex) {
        id = Loop(node.slot);
        continue;
      }
      if (node.op != Op::kLoopCarried) copies_[id] = Copy(node);
      ++id;
    }
  }

  NodeId Constant(DataType type, uint32_t bits) {
    const NodeId id = kernel::AddNode({.op = Op::kConstant, .type = type, .detail = bits});
    if (type == DataType::kS32) constants_[id] = static_cast<int32_t>(bits);
    return id;
  }

  NodeId Copy(Node node) {
    if (node.op == Op::kConstant) return Constant(node.type, node.detail);
    if (node.op == Op::kParameter || node.op == Op::kTableSize) {
      if (const std::optional<uint32_t>& bits = known_[node.slot])
        return Constant(node.type, *bits);
    }
    for (NodeId& operand : node.operands) {
      if (operand != kernel::kNoNode) operand = copies_[operand];
    }
    const auto a = constants_.find(node.operands[0]);
    const auto b = constants_.find(node.operands[1]);
    if (node.op <= Op::kShiftRight && a != constants_.end() && b != constants_.end()) {
      const kernel::Interval range =
          kernel::RangeOf(node.op, node.type, {a->second, a->second}, {b->second, b->second});
      if (range.size() == 1 && kernel::RangeOf(node.type).Contains(range))
        return Constant(node.type, static_cast<uint32_t>(range.first));
    }
    node.loops = 0;
    return kernel::AddNode(node);
  }

  // Returns the node after the loop's results.
  NodeId Loop(int32_t slot) {
    const kernel::Loop& loop = trace_.loops[slot];
    const auto is_result = [&](const Node& node) {
      return node.op == Op::kLoopResult && node.slot == slot;
    };
    const auto results =
        static_cast<NodeId>(std::ranges::find_if(trace_.nodes, is_result) - trace_.nodes.begin());
    std::vector<NodeId> state;
    state.reserve(loop.carried.size());
    for (const NodeId id : loop.carried) state.push_back(copies_[trace_.nodes[id].operands[0]]);
    const auto step = [&](NodeId index, std::vector<NodeId> values) {
      copies_[loop.index] = index;
      for (size_t i = 0; i < values.size(); ++i) copies_[loop.carried[i]] = values[i];
      Nodes(loop.index + 1, results);
      for (size_t i = 0; i < values.size(); ++i) values[i] = copies_[loop.next[i]];
      return values;
    };

    const NodeId count = copies_[trace_.nodes[loop.index].operands[0]];
    if (const auto known = constants_.find(count);
        known != constants_.end() && moves_taps_[loop.index]) {
      // Nodes that first came up within a loop may be used after it, even if it never runs.
      if (known->second <= 0) step(Constant(DataType::kS32, 0), state);
      for (int32_t i = 0; i < known->second && steps_ <= kMaxSteps; ++i)
        state = step(Constant(DataType::kS32, i), state);
    } else {
      const NodeId index = kernel::BeginLoop(count);
      for (NodeId& value : state) value = kernel::Carry(value);
      state = step(index, state);
      kernel::EndLoop(state);
    }
    std::ranges::copy(state, copies_.begin() + results);
    return results + static_cast<NodeId>(state.size());
  }

  const kernel::Trace& trace_;
  std::span<const std::optional<uint32_t>> known_;
  std::vector<NodeId> copies_;  // Each node's latest counterpart in the new trace.
  std::vector<bool> moves_taps_;
  std::map<NodeId, int32_t> constants_;  // Of the new trace.
  int steps_ = 0;
};

}  // namespace

kernel::Trace Unroll(const kernel::Trace& trace, std::span<const std::optional<uint32_t>> known) {
  return kernel::Record([&] { Replay(trace, known).All(); });
}

}  // namespace weft::gles::internal
