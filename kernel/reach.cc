module;

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <utility>
#include <vector>

module weft.kernel.reach;

import weft.kernel.recycled;

namespace weft::kernel {
namespace {

// Past any 32-bit value, yet small enough to add and to multiply by a node count.
constexpr int64_t kHuge = int64_t{1} << 40;

int64_t HeldProduct(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::clamp<__int128>(__int128{a} * b, -kHuge, kHuge));
}

template <class Function>
Interval Corners(const Interval& a, const Interval& b, Function function) {
  const auto [first, last] = std::minmax({function(a.first, b.first), function(a.first, b.last),
                                          function(a.last, b.first), function(a.last, b.last)});
  return {first, last};
}

bool IsInteger(DataType type) { return type != kMaskType && !IsFloat(type); }

Interval Exactly(DataType type, uint32_t bits) {
  const Interval all = RangeOf(type);
  const int64_t value = bits > all.last ? bits - all.size() : bits;
  return {value, value};
}

}  // namespace

Interval RangeOf(DataType type) {
  if (!IsInteger(type)) return {-kHuge, kHuge};
  const int64_t count = int64_t{1} << (8 * SizeOf(type));
  return IsSigned(type) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Interval RangeOf(Op op, DataType type, const Interval& a, const Interval& b) {
  const int64_t size = std::max(std::abs(a.first), std::abs(a.last));
  const bool positive = a.first >= 0 && b.first >= 0;
  const Interval counts = Overlap(b, {0, 31});
  switch (op) {
    case Op::kAdd:
      return a + b;
    case Op::kSubtract:
      return a + Interval{-b.last, -b.first};
    case Op::kMultiply:
      return Corners(a, b, HeldProduct);
    case Op::kDivide:
      if (b.first <= 0) return {positive ? 0 : -size, size};
      return Corners(a, b, [](int64_t x, int64_t y) { return x / y; });
    case Op::kRemainder: {
      const Interval no_larger = Hull(a, {0, 0});
      return b.first > 0 ? Overlap(no_larger, {1 - b.last, b.last - 1}) : no_larger;
    }
    case Op::kMin:
      return {std::min(a.first, b.first), std::min(a.last, b.last)};
    case Op::kMax:
      return {std::max(a.first, b.first), std::max(a.last, b.last)};
    case Op::kAnd:
      if (a.first < 0 && b.first < 0) break;
      return {0, std::min(a.first < 0 ? kHuge : a.last, b.first < 0 ? kHuge : b.last)};
    case Op::kOr:
    case Op::kXor:
      if (!positive) break;
      return Interval::Below(
          static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(a.last, b.last) + 1)));
    case Op::kShiftLeft:
      if (counts.empty()) break;
      return Corners(a, counts,
                     [](int64_t x, int64_t y) { return HeldProduct(x, int64_t{1} << y); });
    case Op::kShiftRight:
      if (counts.empty()) break;
      return Corners(a, counts, [](int64_t x, int64_t y) { return x >> y; });
    case Op::kSelect:
      return Hull(a, b);
    case Op::kConvert:
    case Op::kBitCast:
      return a;
    default:
      break;
  }
  return RangeOf(type);
}

Analysis::Analysis(Trace trace) : trace_(std::move(trace)) {
  if (!trace_.status.ok()) return;
  const std::vector<Node>& nodes = trace_.nodes;
  const auto constant = [&](NodeId id) {
    return nodes[id].op == Op::kConstant ? Exactly(nodes[id].type, nodes[id].detail)
                                         : Interval::Empty();
  };

  std::vector<bool> steers(nodes.size());
  std::vector<int32_t> open_loops;
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    const Node& node = nodes[id];
    if (node.op == Op::kLoopIndex) {
      open_loops.resize(trace_.loops[node.slot].depth);
      outer_loops_.push_back(open_loops.empty() ? -1 : open_loops.back());
      loop_sizes_.push_back(0);
      open_loops.push_back(node.slot);
      steers[id] = true;
    }
    if (node.loops != 0) ++loop_sizes_[open_loops[std::bit_width(node.loops) - 1]];
    if (node.op != Op::kTap && node.op != Op::kLookup) continue;

    if (node.slot >= std::ssize(constant_reaches_)) constant_reaches_.resize(node.slot + 1);
    Reach& reach = constant_reaches_[node.slot];
    const NodeId x = node.operands[0];
    const NodeId y = node.operands[1];
    if (node.op == Op::kLookup) {
      reach.least_size = std::max(reach.least_size, constant(x).last + 1);
    } else if (constant(x).empty() || constant(y).empty()) {
      moving_taps_.push_back(id);
      steers[x] = steers[y] = true;
    } else {
      reach.taps = {Hull(reach.taps[0], constant(x)), Hull(reach.taps[1], constant(y))};
    }
  }

  for (NodeId id = static_cast<NodeId>(nodes.size()) - 1; id >= 0; --id) {
    if (!steers[id]) continue;
    steering_.push_back(id);
    for (const NodeId operand : nodes[id].operands) {
      if (operand != kNoNode) steers[operand] = true;
    }
  }
  std::ranges::reverse(steering_);
}

const std::vector<Interval>& Analysis::Ranges(std::span<const uint32_t> uniforms,
                                              std::vector<Interval>& ranges) const {
  if (ranges.size() < trace_.nodes.size()) ranges.resize(trace_.nodes.size());
  for (const NodeId id : steering_) {
    const Node& node = trace_.nodes[id];
    const auto operand = [&](int which) {
      const NodeId from = node.operands[which + (node.op == Op::kSelect)];
      return from == kNoNode ? Interval{} : ranges[from];
    };
    const Interval all = RangeOf(node.type);
    Interval range;
    if (!IsInteger(node.type)) {
      range = all;
    } else if (node.op == Op::kConstant) {
      range = Exactly(node.type, node.detail);
    } else if (node.op == Op::kParameter || node.op == Op::kTableSize) {
      range = Exactly(node.type, uniforms[node.slot]);
    } else if (operand(0).empty() || operand(1).empty()) {
      range = Interval::Empty();  // It is within a loop that never runs.
    } else if (node.op == Op::kLoopIndex) {
      range = Interval::Below(std::max<int64_t>(operand(0).last, 0));
    } else {
      range = RangeOf(node.op, node.type, operand(0), operand(1));
    }
    ranges[id] = all.Contains(range) ? range : all;
  }
  return ranges;
}

int64_t Analysis::Trips(int32_t loop, const std::vector<Interval>& ranges) const {
  if (loop < 0) return 1;
  return HeldProduct(ranges[trace_.loops[loop].index].size(), Trips(outer_loops_[loop], ranges));
}

int64_t Analysis::Measure(std::span<const uint32_t> uniforms, std::span<Reach> reaches) const {
  std::ranges::fill(std::ranges::copy(constant_reaches_, reaches.begin()).out, reaches.end(),
                    Reach{});
  int64_t operations = std::ssize(trace_.nodes);
  if (steering_.empty()) return operations;

  const Recycled<std::vector<Interval>> room;
  const std::vector<Interval>& ranges = Ranges(uniforms, *room);
  for (const NodeId id : moving_taps_) {
    const Node& tap = trace_.nodes[id];
    if (ranges[tap.operands[0]].empty() || ranges[tap.operands[1]].empty()) continue;
    Box& taps = reaches[tap.slot].taps;
    taps = {Hull(taps[0], ranges[tap.operands[0]]), Hull(taps[1], ranges[tap.operands[1]])};
  }
  for (int32_t loop = 0; loop < std::ssize(loop_sizes_); ++loop) {
    operations += loop_sizes_[loop] * (Trips(loop, ranges) - 1);
  }
  return operations;
}

int64_t Analysis::Iterations(std::span<const uint32_t> uniforms) const {
  const Recycled<std::vector<Interval>> room;
  const std::vector<Interval>& ranges = Ranges(uniforms, *room);
  int64_t iterations = 0;
  for (int32_t loop = 0; loop < std::ssize(loop_sizes_); ++loop) iterations += Trips(loop, ranges);
  return iterations;
}

}  // namespace weft::kernel
