module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "tensor/status_macros.h"

module weft.gles.kernel;

import weft.gles.copy;
import weft.gles.kernel.placement;
import weft.gles.kernel.plan;
import weft.gles.mapping;
import weft.kernel.recycled;
import weft.kernel.surface;

namespace weft::gles {
namespace {

using internal::Pass;
using internal::Placement;
using internal::Word;
using kernel::Box;
using kernel::Graph;
using kernel::ImageId;
using kernel::ImageNode;

// llvmpipe ends a shader's loops, without a word, after 65535 iterations in all. Stores use a few.
constexpr int64_t kSoftwareIterations = 64000;

bool IsEmpty(const ImageNode& image, const Box& box) {
  return box[0].empty() || box[1].empty() || image.size.channels == 0 || image.size.batches == 0;
}

bool RunsByPlane(const Graph& graph, const AnyView& output) {
  const auto by_pixel = [](const kernel::Stage& stage) { return stage.code->whole_pixels; };
  const auto is_deep = [](const ImageNode& image) {
    return image.size.channels > kMaxPixelChannels;
  };
  if (std::ranges::any_of(graph.stages(), by_pixel)) return false;
  return std::ranges::any_of(graph.images(), is_deep) ||
         (output.geometry().feature_shape().channels > 1 &&
          Placement::Of(output).x == SizeOf(output.type()));
}

// What a shader cannot compute correctly is refused before anything is dispatched.
absl::Status CheckLimits(const Context& context, const Graph& graph) {
  for (const kernel::Stage& stage : graph.stages()) {
    std::array<uint32_t, kernel::kMaxArguments> uniforms;
    for (size_t slot = 0; const kernel::Operand& operand : graph.operands(stage)) {
      uniforms[slot++] = operand.bits_or_size;
      for (const AxisMap& map : operand.maps) {
        if (map.is_shift() || (map.extent + 32) * map.scale + std::abs(map.offset) <= INT32_MAX)
          continue;
        return absl::InvalidArgumentError(absl::StrCat("a map multiplies ", map.extent,
                                                       " positions by ", map.scale,
                                                       "; expected a product under 2^31 on GLES"));
      }
    }
    if (!context.info().software) continue;
    if (const int64_t iterations = stage.code->analysis().Iterations(uniforms);
        iterations > kSoftwareIterations) {
      return absl::InvalidArgumentError(
          absl::StrCat("a kernel loops ", iterations, " times; expected at most ",
                       kSoftwareIterations, " on ", context.renderer()));
    }
  }
  return absl::OkStatus();
}

class Runner {
 public:
  absl::StatusOr<const internal::Plan*> Prepare(const Graph& graph,
                                                std::span<const AnyView> outputs) {
    graph_ = &graph;
    context_ = &outputs[0].context();
    tables_.clear();
    table_starts_.clear();
    for (const kernel::Stage& stage : graph.stages()) {
      for (size_t slot = 0; const kernel::Operand& operand : graph.operands(stage)) {
        const kernel::ArgumentSpec& spec = stage.code->arguments[slot++];
        const size_t start = tables_.size();
        table_starts_.push_back(static_cast<uint32_t>(4 * start));
        if (spec.kind != kernel::ArgumentKind::kTable) continue;
        const size_t bytes = size_t{operand.bits_or_size} * SizeOf(spec.type);
        tables_.resize(start + (bytes + 3) / 4);
        std::memcpy(&tables_[start], graph.uniform(operand).elements, bytes);
      }
    }
    return internal::PlanFor(*context_, graph, RunsByPlane(graph, outputs[0]),
                             tables_.size() > internal::kUniformTableWords);
  }

  absl::Status Run(const Graph& graph, std::span<const AnyView> inputs,
                   std::span<const AnyView> outputs, bool in_place) {
    WEFT_ASSIGN_OR_RETURN(plan_, Prepare(graph, outputs));
    WEFT_RETURN_IF_ERROR(Place(inputs, outputs, in_place && plan_->passes.size() > 1));
    if (plan_->target.tables_in_buffer) {
      WEFT_ASSIGN_OR_RETURN(table_buffer_,
                            AnyView::Temporary(*context_, DataType::kU32, {tables_.size()}));
      WEFT_RETURN_IF_ERROR(
          Upload(weft::View<const uint32_t>(tables_.data(), {tables_.size()}), table_buffer_));
    }
    for (const Pass& pass : plan_->passes) WEFT_RETURN_IF_ERROR(RunPass(pass));
    for (size_t index = 0; const ImageId id : graph.outputs()) {
      const AnyView& output = outputs[index++];
      const ImageNode& image = graph.images()[id];
      if (is_direct_[id] || IsEmpty(image, image.written())) continue;
      WEFT_RETURN_IF_ERROR(Copy(placements_[id].ViewOf(image, image.written()),
                                Placement::Of(output).ViewOf(image, image.written())));
    }
    return absl::OkStatus();
  }

  // The buffers must not outlive the call, as this object does.
  void Release() {
    placements_.clear();
    table_buffer_ = {};
  }

 private:
  // A result goes straight into its output, unless something else needs it or could be spoilt by
  // it.
  absl::Status Place(std::span<const AnyView> inputs, std::span<const AnyView> outputs,
                     bool all_apart) {
    const std::span<const ImageNode> images = graph_->images();
    const std::span<const ImageId> results = graph_->outputs();
    placements_.resize(images.size());
    is_direct_.assign(images.size(), false);
    for (size_t id = 0; id < inputs.size(); ++id) placements_[id] = Placement::Of(inputs[id]);
    for (const Pass& pass : plan_->passes) {
      const auto can_be_direct = [&](ImageId id) {
        const auto reads = [&](const Pass& other) {
          return std::ranges::count(other.group.reads, id) > 0;
        };
        return std::ranges::count(results, id) == 1 && std::ranges::none_of(plan_->passes, reads);
      };
      const bool direct = !all_apart && std::ranges::all_of(pass.group.writes, can_be_direct);
      for (const ImageId& id : pass.group.writes) {
        is_direct_[id] = direct;
        if (direct) {
          placements_[id] =
              Placement::Of(outputs[std::ranges::find(results, id) - results.begin()]);
        } else {
          WEFT_RETURN_IF_ERROR(
              Allocate(*context_, *graph_, {&id, 1}, plan_->target.planar, placements_));
        }
      }
    }
    return absl::OkStatus();
  }

  // Copies the images that share the pass's last binding into one buffer.
  absl::Status Gather(const Pass& pass) {
    const std::vector<internal::Stored>& stored = pass.shader.images;
    const auto first = std::ranges::find(stored, stored.back().binding, &internal::Stored::binding);
    if (first + 1 == stored.end()) return absl::OkStatus();
    const auto ids = std::span(pass.group.reads).last(stored.end() - first);
    const std::vector<Placement> before = placements_;
    WEFT_RETURN_IF_ERROR(Allocate(*context_, *graph_, ids, plan_->target.planar, placements_));
    for (const ImageId id : ids) {
      const ImageNode& image = graph_->images()[id];
      WEFT_RETURN_IF_ERROR(Copy(before[id].ViewOf(image, image.domain),
                                placements_[id].ViewOf(image, image.domain)));
    }
    return absl::OkStatus();
  }

  int64_t OfImage(const Word& word) const {
    const ImageNode& image = graph_->images()[word.index];
    const Placement& place = placements_[word.index];
    if (word.kind == Word::kAlignment) return place.Alignment(image, plan_->target.planar);
    const auto& [columns, rows] = image.domain;
    const int64_t values[] = {place.offset,   place.x,     place.y,          place.channel,
                              place.batch,    0,           columns.first,    rows.first,
                              columns.size(), rows.size(), image.size.width, image.size.height};
    return values[word.kind - Word::kOffset];
  }

  int64_t OfOperand(const Word& word) const {
    const kernel::Operand& operand = graph_->operands()[word.index];
    if (word.kind == Word::kBorderBits)
      return kernel::BorderBits(operand.border, graph_->images()[operand.image].type);
    const auto& [x, y] = operand.maps;
    const int64_t values[] = {operand.bits_or_size,
                              table_starts_[word.index],
                              static_cast<int>(operand.border.mode),
                              0,
                              x.scale,
                              y.scale,
                              x.offset,
                              y.offset,
                              x.divisor,
                              y.divisor};
    return values[word.kind - Word::kBits];
  }

  absl::Status RunPass(const Pass& pass) {
    const ImageId result = pass.group.writes[0];
    const ImageNode& image = graph_->images()[result];
    const Box box = is_direct_[result] ? image.written() : image.domain;
    if (IsEmpty(image, box)) return absl::OkStatus();
    WEFT_RETURN_IF_ERROR(Gather(pass));

    const internal::Shader& shader = pass.shader;
    bindings_.resize(shader.images.back().binding + 1);
    for (const internal::Stored& stored : shader.images) {
      bindings_[stored.binding] = {&placements_[stored.image].buffer, stored.written};
    }
    const bool tables_in_buffer = plan_->target.tables_in_buffer;
    if (shader.has_tables && tables_in_buffer) bindings_.push_back(Reads(table_buffer_.buffer()));
    words_.resize(__builtin_align_up(shader.words.size(), 4));
    if (shader.has_tables && !tables_in_buffer)
      words_.insert(words_.end(), tables_.begin(), tables_.end());

    // Blocks are counted from pixel (0, 0), whatever the box.
    const auto blocks = [&](int axis) { return AxisMap{.divisor = shader.block[axis]}(box[axis]); };
    const int64_t planes = plan_->target.planar ? image.size.channels : 1;
    const std::array<kernel::Interval, 3> grid = {
        blocks(0), blocks(1), kernel::Interval::Below(planes * image.size.batches)};
    const std::array<int64_t, 3> group = {plan_->target.tiling.group[0],
                                          plan_->target.tiling.group[1], 1};
    const auto most = [&](int axis) { return context_->limits().group_count[axis] * group[axis]; };
    for (int64_t z = grid[2].first; z <= grid[2].last; z += most(2)) {
      for (int64_t y = grid[1].first; y <= grid[1].last; y += most(1)) {
        for (int64_t x = grid[0].first; x <= grid[0].last; x += most(0)) {
          const int64_t of_dispatch[] = {box[0].first,
                                         box[1].first,
                                         box[0].last + 1,
                                         box[1].last + 1,
                                         x,
                                         y,
                                         z,
                                         planes,
                                         std::ssize(tables_),
                                         0};
          std::ranges::transform(shader.words, words_.begin(), [&](const Word& word) {
            if (word.kind >= Word::kBeginX)
              return static_cast<uint32_t>(of_dispatch[word.kind - Word::kBeginX]);
            return static_cast<uint32_t>(word.kind >= Word::kBits ? OfOperand(word)
                                                                  : OfImage(word));
          });
          const auto groups = [&](int axis, int64_t first) {
            return (std::min(grid[axis].last + 1 - first, most(axis)) + group[axis] - 1) /
                   group[axis];
          };
          WEFT_RETURN_IF_ERROR(Dispatch(*context_, pass.program, bindings_, words_,
                                        {groups(0, x), groups(1, y), groups(2, z)}));
        }
      }
    }
    return absl::OkStatus();
  }

  const Graph* graph_;
  const Context* context_;
  const internal::Plan* plan_;
  std::vector<Placement> placements_;  // By image.
  std::vector<uint8_t> is_direct_;
  std::vector<uint32_t> tables_;
  std::vector<uint32_t> table_starts_;  // By operand, in bytes.
  AnyView table_buffer_;
  std::vector<Binding> bindings_;
  std::vector<uint32_t> words_;
};

}  // namespace

absl::Status Execute(const Graph& graph, std::span<const AnyView> inputs,
                     std::span<const AnyView> outputs) {
  const Context& context = outputs[0].context();
  for (const AnyView& input : inputs)
    WEFT_RETURN_IF_ERROR(input.ExpectContext("an input", context));
  for (const AnyView& output : outputs)
    WEFT_RETURN_IF_ERROR(output.ExpectContext("an output", context));
  WEFT_ASSIGN_OR_RETURN(const bool in_place, kernel::CheckAliasing(graph, inputs, outputs));
  if (!context) return absl::OkStatus();  // Only empty views have none.
  WEFT_RETURN_IF_ERROR(CheckLimits(context, graph));
  const kernel::Recycled<Runner> runner;
  return context.Batch([&] {
    absl::Status status = runner->Run(graph, inputs, outputs, in_place);
    runner->Release();
    return status;
  });
}

absl::StatusOr<std::string> SourceOf(const Graph& graph, std::span<const AnyView> outputs) {
  if (!outputs[0].context()) return absl::InvalidArgumentError("the output has no context");
  std::string source;
  WEFT_RETURN_IF_ERROR(outputs[0].context().Batch([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const internal::Plan* plan, Runner().Prepare(graph, outputs));
    for (const Pass& pass : plan->passes) source += pass.shader.source;
    return absl::OkStatus();
  }));
  return source;
}

absl::Status SetTiling(const Context& context, const Tiling& tiling) {
  return internal::SetTiling(context, tiling);
}

}  // namespace weft::gles
