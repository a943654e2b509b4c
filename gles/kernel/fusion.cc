module;

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

module weft.gles.kernel.fusion;

namespace weft::gles::internal {
namespace {

using kernel::ImageId;
using kernel::Op;

// About how many instructions a GPU runs in the time that it takes to move a byte.
constexpr double kInstructionsPerByte = 6;

// In instructions for each pixel: a dispatch, and loading an element in a block and alone.
constexpr double kDispatchCost = 8;
constexpr double kLoadCost = 1.5;
constexpr double kElementLoadCost = 8;
constexpr double kTooMuch = 1e15;

// Columns and rows.
using Extent = std::array<double, 2>;
double AreaOf(const Extent& extent) { return extent[0] * extent[1]; }

constexpr Extent kUsualBlock = {8, 4};
constexpr Extent kLeastBlock = {4, 2};

// What is known of an image's readers.
struct Use {
  static constexpr int kNobody = -1;
  static constexpr int kMemory = -2;  // They are in several groups, or one needs it stored.

  int group = kNobody;
  bool moved = false;  // Between the group's last stage and this image.
  bool gathered = false;
  // How much of it they need for each of those blocks, and for a pixel of the frame.
  Extent usual = kUsualBlock;
  Extent least = kLeastBlock;
  Extent frame = {1, 1};
  // Whether the frame's places along an axis are no longer known to be neighbours.
  std::array<bool, 2> scattered = {};

  void Add(const Use& other) {
    if (other.group == kNobody) return;
    if (group == kNobody) {
      *this = other;
      return;
    }
    group = group == other.group ? group : kMemory;
    moved |= other.moved;
    gathered |= other.gathered;
    for (int axis = 0; axis < 2; ++axis) {
      usual[axis] = std::max(usual[axis], other.usual[axis]);
      least[axis] = std::max(least[axis], other.least[axis]);
      frame[axis] = std::max(frame[axis], other.frame[axis]);
      scattered[axis] |= other.scattered[axis];
    }
  }
};

// What the partition needs of a trace.
struct Summary {
  explicit Summary(const kernel::Trace& trace) : loops(!trace.loops.empty()) {
    std::vector<bool> by_row;
    for (const kernel::Node& node : trace.nodes) {
      const auto is_by_row = [&](kernel::NodeId id) { return id != kernel::kNoNode && by_row[id]; };
      by_row.push_back(node.op == Op::kCoordinate || node.op == Op::kLoopResult ||
                       node.op == Op::kLoopCarried ||
                       std::ranges::any_of(node.operands, is_by_row));
      loops_by_row |= node.op == Op::kLoopIndex && by_row.back();
      operations += node.op < Op::kConvert;
      if (node.op != Op::kTap) continue;
      for (int axis = 0; axis < 2; ++axis)
        constant_taps &= trace.nodes[node.operands[axis]].op == Op::kConstant;
    }
  }

  bool loops;
  bool loops_by_row = false;
  bool constant_taps = true;
  double operations = 0;
};

// A group with its costs so far.
struct Draft {
  Group group;
  bool loops = false;
  bool recomputes = false;  // A stage is fused into a reader that is not pointwise.
  double work = 0;          // For kUsualBlock.
  double frame = 0;         // For a pixel.
  std::vector<Use> loads = {};
};

void AddOnce(std::vector<ImageId>& images, ImageId image) {
  if (std::ranges::count(images, image) == 0) images.push_back(image);
}

// The groups that come of fusing every stage that can be, except those that are `kept` in memory.
class Partition {
 public:
  Partition(const Pipeline& pipeline, const std::vector<Summary>& summaries, int storage_blocks,
            const std::vector<bool>& kept)
      : pipeline_(pipeline),
        graph_(pipeline.graph),
        summaries_(summaries),
        storage_blocks_(storage_blocks),
        uses_(graph_.images().size()) {
    for (const ImageId output : graph_.outputs()) uses_[output].group = Use::kMemory;
    for (auto index = static_cast<int32_t>(kept.size()); index-- > 0;) Add(index, kept[index]);
  }

  // For a pixel, as if all images had one size.
  double Cost(const Tiling& tiling) const {
    double cost = 0;
    for (const Draft& draft : drafts_) {
      double work = draft.work;
      double frame = draft.frame;
      double registers = 0;
      for (size_t index = 0; const Use& load : draft.loads) {
        const int channels = pipeline_.ChannelsOf(draft.group.reads[index++]);
        work += (load.gathered ? kElementLoadCost : kLoadCost) * AreaOf(load.usual) * channels;
        frame += kElementLoadCost * AreaOf(load.frame) * channels;
        registers += AreaOf(load.least);
      }
      double bytes = 0;
      for (const auto* images : {&draft.group.reads, &draft.group.writes}) {
        for (const ImageId id : *images)
          bytes += SizeOf(graph_.images()[id].type) * pipeline_.ChannelsOf(id);
      }
      // Arithmetic and memory mostly overlap.
      cost += std::hypot(work / AreaOf(kUsualBlock), kInstructionsPerByte * bytes) + kDispatchCost;
      if (draft.recomputes && (registers > tiling.registers || frame > tiling.statements))
        return kTooMuch;
    }
    return cost;
  }

  // A stage with too many outputs runs once for each few of them.
  std::vector<Group> InOrder() const {
    std::vector<Group> groups;
    for (size_t index = drafts_.size(); index-- > 0;) {
      const Group& group = drafts_[index].group;
      const ptrdiff_t most = std::max<ptrdiff_t>(storage_blocks_ - std::ssize(group.reads), 1);
      for (auto first = group.writes.begin(); first != group.writes.end();) {
        const auto last = first + std::min(most, group.writes.end() - first);
        groups.emplace_back(group).writes.assign(first, last);
        first = last;
      }
    }
    return groups;
  }

 private:
  bool Fits(const Draft& draft, int32_t index) const {
    std::vector<ImageId> reads;
    std::ranges::copy_if(draft.group.reads, std::back_inserter(reads),
                         [&](ImageId image) { return graph_.images()[image].stage != index; });
    for (const kernel::Operand& operand : graph_.operands(graph_.stages()[index])) {
      if (operand.image != kernel::kNoImage) AddOnce(reads, operand.image);
    }
    return std::ssize(reads) + std::ssize(draft.group.writes) <= storage_blocks_;
  }

  void Add(int32_t index, bool kept) {
    const kernel::Stage& stage = graph_.stages()[index];
    const Summary& summary = summaries_[index];
    Use use;
    std::vector<ImageId> results;
    for (ImageId image = stage.first_output;
         image < stage.first_output + std::ssize(stage.code->outputs); ++image) {
      use.Add(uses_[image]);
      if (uses_[image].group != Use::kNobody) results.push_back(image);
    }
    if (results.empty()) return;
    if (kept || use.group < 0 || (summary.loops && (use.moved || drafts_[use.group].loops)) ||
        !Fits(drafts_[use.group], index)) {
      use = {static_cast<int>(drafts_.size())};
      drafts_.push_back({{{}, results, {}}});
    }

    Draft& draft = drafts_[use.group];
    Group& group = draft.group;
    for (size_t read = group.reads.size(); read-- > 0;) {
      if (graph_.images()[group.reads[read]].stage != index) continue;
      group.reads.erase(group.reads.begin() + static_cast<ptrdiff_t>(read));
      draft.loads.erase(draft.loads.begin() + static_cast<ptrdiff_t>(read));
    }
    group.stages.insert(group.stages.begin(), index);
    group.loops_by_row |= summary.loops_by_row;
    draft.loops |= summary.loops;
    draft.recomputes |= use.moved;
    const int units = stage.code->whole_pixels ? 1 : pipeline_.ChannelsOf(stage.first_output);
    draft.work += summary.operations * units * AreaOf(use.usual);
    draft.frame += summary.operations * units * AreaOf(use.frame);

    for (int slot = 0; slot < std::ssize(stage.code->arguments); ++slot) {
      const ImageId image = graph_.operands(stage)[slot].image;
      if (image == kernel::kNoImage) continue;
      Use through = Through(use, index, slot, group);
      AddOnce(group.reads, image);
      draft.loads.resize(group.reads.size());
      draft.loads[std::ranges::find(group.reads, image) - group.reads.begin()].Add(through);
      if (ReadingOf(graph_, stage, slot, 0) == Reading::kSampled || !summary.constant_taps)
        through.group = Use::kMemory;
      uses_[image].Add(through);
    }
  }

  // What `use` of a stage asks of one of its images.
  Use Through(Use use, int32_t index, int slot, Group& group) const {
    const kernel::Stage& stage = graph_.stages()[index];
    const kernel::Operand& operand = graph_.operands(stage)[slot];
    const bool resolves = BorderCodeOf(graph_, stage, slot) != BorderCode::kNone;
    for (int axis = 0; axis < 2; ++axis) {
      const Reading reading = ReadingOf(graph_, stage, slot, axis);
      if (reading == Reading::kInPlace) continue;
      const bool gathers = reading == Reading::kMapped || reading == Reading::kSampled;
      group.reads_across |= axis == 0;
      use.gathered |= axis == 0 && gathers;
      group.gathers |= use.gathered;
      group.samples |= reading == Reading::kSampled;
      use.moved = true;
      // Other taps follow parameters, on which no shader may depend.
      const auto taps =
          static_cast<double>(summaries_[index].constant_taps ? operand.taps[axis].size() : 1);
      const AxisMap& map = operand.maps[axis];
      const double scale = reading == Reading::kFixed
                               ? static_cast<double>(map.scale) / static_cast<double>(map.divisor)
                               : 1;
      const auto grow = [&](double& count, bool shares) {
        count = std::min(count * taps, shares ? (count - 1) * scale + taps : kTooMuch);
      };
      grow(use.usual[axis], !gathers);
      grow(use.least[axis], !gathers);
      // A lone pixel does not know where it lies within a stretched one, so readers whose offsets
      // differ share nothing either.
      const bool stretches = reading == Reading::kFixed && map.divisor > 1;
      use.scattered[axis] |= gathers || resolves || stretches;
      grow(use.frame[axis], !use.scattered[axis]);
      if (stretches) use.frame[axis] *= 2;
    }
    return use;
  }

  const Pipeline& pipeline_;
  const kernel::Graph& graph_;
  const std::vector<Summary>& summaries_;
  int storage_blocks_;
  std::vector<Use> uses_;
  std::vector<Draft> drafts_;  // From the last to run.
};

}  // namespace

// From every stage alone, the fusions are tried in the order of what each would save by itself.
std::vector<Group> Fuse(const Pipeline& pipeline, const Tiling& tiling, int storage_blocks) {
  const std::vector<Summary> summaries(pipeline.traces.begin(), pipeline.traces.end());
  std::vector<bool> kept(summaries.size(), true);
  const auto partition = [&] { return Partition(pipeline, summaries, storage_blocks, kept); };

  std::vector<std::pair<double, size_t>> costs;
  for (size_t stage = 0; stage < kept.size(); ++stage) {
    kept[stage] = false;
    costs.emplace_back(partition().Cost(tiling), stage);
    kept[stage] = true;
  }
  std::ranges::sort(costs);
  double least = partition().Cost(tiling);
  for (const auto& [alone, stage] : costs) {
    kept[stage] = false;
    const double cost = partition().Cost(tiling);
    kept[stage] = cost > least;
    least = std::min(least, cost);
  }
  // That can leave a cut next to the best place for it.
  for (size_t cut = 0; cut < kept.size(); ++cut) {
    for (const size_t other : {cut - 1, cut + 1}) {
      if (other >= kept.size() || !kept[cut] || kept[other]) continue;
      kept[cut] = false, kept[other] = true;
      const double cost = partition().Cost(tiling);
      if (cost >= least) kept[cut] = true, kept[other] = false;
      least = std::min(least, cost);
    }
  }
  return partition().InOrder();
}

}  // namespace weft::gles::internal
