// A kernel as a graph of operations, got by running its lambda on values that record what is done
// to them. It knows nothing of any target language.
module;

#include <array>
#include <concepts>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

export module weft.kernel.trace;

export import weft.kernel.op;
export import weft.tensor.status;

export namespace weft::kernel {

// Loops with host bounds unroll into nodes, so this limits them. Fold has no such limit.
inline constexpr int kMaxTraceNodes = 1 << 16;
inline constexpr int kMaxLoopDepth = 8;

// An index into Trace::nodes.
using NodeId = int32_t;
inline constexpr NodeId kNoNode = -1;

// Masks have no storage, and so no DataType of their own.
inline constexpr DataType kMaskType = DataType::kUnknown;

// The type of a node that holds a T.
template <class T>
inline constexpr DataType kTypeOf = kDataTypeOf<T>;
template <>
inline constexpr DataType kTypeOf<bool> = kMaskType;

// One value, computed from earlier ones. Equal nodes are shared.
//
//   op            slot        detail          operands
//   kConstant     -           ToBits(value)   -
//   kParameter    argument    -               -
//   kTableSize    argument    -               -
//   kLookup       argument    -               index, of any integer type; clamped to the table
//   kTap          argument    channel         dx, dy; both the same for a whole image
//   kSample       argument    channel         x, y
//   kCoordinate   -           a Coordinate    -
//   kLoopIndex    loop        -               count
//   kLoopCarried  loop        which           its value before the first iteration
//   kLoopResult   loop        which           -
//
// `channel` counts only for an argument that is read as whole pixels; otherwise the read is of the
// channel being computed.
struct Node {
  Op op;
  DataType type;
  std::array<NodeId, 3> operands = {kNoNode, kNoNode, kNoNode};
  int32_t slot = 0;
  uint32_t detail = 0;
  // Bit d is set if the value changes with the enclosing loop of depth d.
  uint8_t loops = 0;

  friend auto operator<=>(const Node&, const Node&) = default;
};

// for (index = 0; index < count; ++index) carried = next, all at once.
struct Loop {
  int depth;
  NodeId index;
  std::vector<NodeId> carried;
  std::vector<NodeId> next;
};

// What a kernel computes, with each node after its operands.
struct Trace {
  std::vector<Node> nodes;
  std::vector<Loop> loops;
  // Every channel of the first output, then of the second, and so on.
  std::vector<NodeId> results;
  // What was wrong with the kernel. If it is not OK, the rest means nothing.
  absl::Status status;
};

// Runs `body`, during which traced values of this thread record into the trace that is returned.
Trace Record(absl::FunctionRef<void()> body);

// These act on the trace being recorded.
NodeId AddNode(Node node);
void AddResult(NodeId result);
void FailTrace(std::string_view message);
// Returns the index. Carry gives the value at the top of an iteration, and EndLoop replaces each
// of `values`, the carried values at the bottom, with its value after the loop.
NodeId BeginLoop(NodeId count);
NodeId Carry(NodeId initial);
void EndLoop(std::span<NodeId> values);

// The form whose values are nodes.
struct Traced {
  template <class T>
  using Rep = NodeId;

  static constexpr bool kConvertsHalves = false;

  template <class T, class Host>
  static NodeId Constant(Host value) {
    if constexpr (KernelInteger<T>) CheckFits(kTypeOf<T>, +value, std::in_range<T>(+value));
    return AddNode(
        {.op = Op::kConstant, .type = kTypeOf<T>, .detail = ToBits(static_cast<T>(value))});
  }

  template <Op kOp, class T>
  static NodeId Binary(NodeId a, NodeId b) {
    return Apply(kOp, kTypeOf<T>, a, b);
  }
  template <Op kOp, class T>
  static NodeId Compare(NodeId a, NodeId b) {
    return Apply(kOp, kMaskType, a, b);
  }
  template <Op kOp>
  static NodeId Unary(NodeId a) {
    return Apply(kOp, DataType::kF32, a);
  }
  static NodeId MulAdd(NodeId a, NodeId b, NodeId c) {
    return Apply(Op::kMulAdd, DataType::kF32, a, b, c);
  }
  template <class T>
  static NodeId Select(NodeId mask, NodeId a, NodeId b) {
    return Apply(Op::kSelect, kTypeOf<T>, mask, a, b);
  }
  template <class To, class From>
  static NodeId Convert(NodeId a) {
    return Apply(Op::kConvert, kTypeOf<To>, a);
  }
  template <class To, class From>
  static NodeId BitCast(NodeId a) {
    return Apply(Op::kBitCast, kTypeOf<To>, a);
  }

 private:
  static NodeId Apply(Op op, DataType type, NodeId a, NodeId b = kNoNode, NodeId c = kNoNode);
  static void CheckFits(DataType type, int64_t value, bool fits);
};

}  // namespace weft::kernel
