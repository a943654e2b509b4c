module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <vector>

module weft.gles.kernel.fusion;

namespace weft::gles::internal {
namespace {

using kernel::ImageId;

// What is known of an image's readers.
struct Use {
  static constexpr int kNobody = -1;
  static constexpr int kMemory = -2;  // They are in several groups, or one needs it stored.

  int group = kNobody;
  std::array<bool, 2> moved = {};  // Along each axis, between the group's root and this image.

  void Add(const Use& other) {
    if (other.group == kNobody) return;
    group = group == kNobody || group == other.group ? other.group : kMemory;
    moved = {moved[0] || other.moved[0], moved[1] || other.moved[1]};
  }
};

void AddOnce(std::vector<ImageId>& images, ImageId image) {
  if (std::ranges::count(images, image) == 0) images.push_back(image);
}

bool HasOnlyConstantTaps(const kernel::Trace& trace) {
  return std::ranges::all_of(trace.nodes, [&](const kernel::Node& node) {
    const auto is_constant = [&](int which) {
      return trace.nodes[node.operands[which]].op == kernel::Op::kConstant;
    };
    return node.op != kernel::Op::kTap || (is_constant(0) && is_constant(1));
  });
}

}  // namespace

std::vector<Group> Fuse(const kernel::Graph& graph, int storage_blocks) {
  std::vector<Use> uses(graph.images().size());
  for (const ImageId output : graph.outputs()) uses[output].group = Use::kMemory;

  std::vector<Group> groups;
  for (auto index = static_cast<int32_t>(graph.stages().size()) - 1; index >= 0; --index) {
    const kernel::Stage& stage = graph.stages()[index];
    const kernel::Trace& trace = stage.code->analysis().trace();
    Use use;
    std::vector<ImageId> results;
    for (ImageId image = stage.first_output;
         image < stage.first_output + std::ssize(stage.code->outputs); ++image) {
      use.Add(uses[image]);
      if (uses[image].group != Use::kNobody) results.push_back(image);
    }
    if (results.empty()) continue;

    bool fuses = use.group >= 0 && trace.loops.empty();
    std::vector<ImageId> reads;
    if (fuses) {
      std::ranges::copy_if(groups[use.group].reads, std::back_inserter(reads),
                           [&](ImageId image) { return graph.images()[image].stage != index; });
    }
    std::vector<ImageId> own_reads;
    for (size_t slot = 0; const kernel::Operand& operand : graph.operands(stage)) {
      const bool by_taps = stage.code->arguments[slot++].kind == kernel::ArgumentKind::kTaps;
      if (operand.image == kernel::kNoImage) continue;
      AddOnce(reads, operand.image);
      AddOnce(own_reads, operand.image);
      for (int axis = 0; axis < 2; ++axis) {
        fuses &= !use.moved[axis] || (by_taps && graph.ReadsInPlace(operand, axis));
      }
    }
    if (fuses && std::ssize(reads) + std::ssize(groups[use.group].writes) <= storage_blocks) {
      groups[use.group].reads = reads;
    } else {
      use = {static_cast<int>(groups.size())};
      groups.push_back({index, results, own_reads});
    }
    groups[use.group].operations += std::ssize(trace.nodes);

    const bool constant_taps = HasOnlyConstantTaps(trace);
    for (size_t slot = 0; const kernel::Operand& operand : graph.operands(stage)) {
      const bool by_taps = stage.code->arguments[slot++].kind == kernel::ArgumentKind::kTaps;
      if (operand.image == kernel::kNoImage) continue;
      uses[operand.image].Add({by_taps && constant_taps ? use.group : Use::kMemory,
                               {use.moved[0] || !graph.ReadsInPlace(operand, 0),
                                use.moved[1] || !graph.ReadsInPlace(operand, 1)}});
    }
  }

  // A stage with too many outputs runs once for each few of them.
  std::vector<Group> in_order;
  for (size_t index = groups.size(); index-- > 0;) {
    const Group& group = groups[index];
    const ptrdiff_t most = std::max<ptrdiff_t>(storage_blocks - std::ssize(group.reads), 1);
    for (auto first = group.writes.begin(); first != group.writes.end();) {
      const auto last = first + std::min(most, group.writes.end() - first);
      in_order.emplace_back(group).writes.assign(first, last);
      first = last;
    }
  }
  return in_order;
}

}  // namespace weft::gles::internal
