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
import weft.gles.kernel.grid;
import weft.gles.kernel.placement;
import weft.gles.kernel.plan;
import weft.gles.mapping;
import weft.kernel.recycled;
import weft.kernel.surface;

namespace weft::gles {
namespace {

using internal::Divisor;
using internal::Grid;
using internal::Pass;
using internal::Placement;
using internal::Word;
using kernel::Box;
using kernel::Graph;
using kernel::ImageId;
using kernel::ImageNode;
using kernel::Interval;

// llvmpipe ends a shader's loops, without a word, after 65535 iterations in all. Stores use a few.
constexpr int64_t kSoftwareIterations = 64000;

// From this many elements on, blocks on a packed copy of an image beat lone pixels on the image.
constexpr int64_t kLeastRepacked = 1 << 19;

int64_t ElementsOf(const ImageNode& image) {
  return image.domain[0].size() * image.domain[1].size() * image.size.channels * image.size.batches;
}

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
          kernel::ImageStrides::Of(output.geometry()).x == SizeOf(output.type()));
}

// The pixels of the largest output whose rows do not all start where a block can be stored whole.
int64_t UnalignedPixels(const Graph& graph, std::span<const AnyView> outputs, bool planar) {
  int64_t most = 0;
  for (size_t index = 0; const ImageId id : graph.outputs()) {
    const ImageNode& image = graph.images()[id];
    const AnyView& output = outputs[index++];
    const Placement place{kernel::ImageStrides::Of(output.geometry()), {}, output.offset()};
    const int64_t channels = planar ? 1 : std::max<int64_t>(image.size.channels, 1);
    const int64_t alignment = channels * SizeOf(image.type) == 1 ? 4 : 16;
    if (place.Misalignment(image, planar) % alignment != 0)
      most = std::max(most, output.shape().element_count() / channels);
  }
  return most;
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

// The positions along `axis` whose taps all lie within `source`.
Interval Within(const kernel::Operand& operand, const Interval& source, int axis) {
  const AxisMap& map = operand.maps[axis];
  const Interval& taps = operand.taps[axis];
  const auto first = [&](int64_t position) {
    if (map.scale == 0) return map(0) >= position ? -(int64_t{1} << 30) : int64_t{1} << 30;
    return AxisMap{0, map.divisor, map.scale - 1 - map.offset, map.scale}(position);
  };
  return {first(source.first - taps.first), first(source.last - taps.last + 1) - 1};
}

class Runner {
 public:
  absl::StatusOr<const internal::Plan*> Prepare(const Graph& graph,
                                                std::span<const AnyView> outputs, Blocks blocks) {
    graph_ = &graph;
    context_ = &outputs[0].context();
    tables_.clear();
    table_places_.clear();
    for (const kernel::Stage& stage : graph.stages()) {
      for (size_t slot = 0; const kernel::Operand& operand : graph.operands(stage)) {
        const kernel::ArgumentSpec& spec = stage.code->arguments[slot++];
        const size_t start = tables_.size();
        table_places_.push_back(
            {static_cast<uint32_t>(4 * start), static_cast<uint32_t>(SizeOf(spec.type))});
        if (spec.kind != kernel::ArgumentKind::kTable) continue;
        const size_t bytes = size_t{operand.bits_or_size} * SizeOf(spec.type);
        tables_.resize(start + (bytes + 3) / 4);
        std::memcpy(&tables_[start], graph.uniform(operand).elements, bytes);
      }
    }
    const bool planar = RunsByPlane(graph, outputs[0]);
    const int64_t unaligned = UnalignedPixels(graph, outputs, planar);
    return internal::PlanFor(*context_, graph,
                             {planar, tables_.size() > internal::kUniformTableWords,
                              blocks == Blocks::kAlways && unaligned > 0 ? INT64_MAX : unaligned});
  }

  absl::Status Run(const Graph& graph, std::span<const AnyView> inputs,
                   std::span<const AnyView> outputs, bool in_place, Blocks blocks) {
    WEFT_ASSIGN_OR_RETURN(plan_, Prepare(graph, outputs, blocks));
    least_pixels_ = blocks == Blocks::kAlways ? 0 : plan_->target.tiling.least_pixels;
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
  // Whether an image should go through a packed copy, for work that makes `made` elements.
  bool Repacks(ImageId id, const Placement& place, int64_t made) const {
    const ImageNode& image = graph_->images()[id];
    const int64_t size = SizeOf(image.type);
    if (IsEmpty(image, image.domain) ||
        place.IsPacked(size, plan_->planar ? 1 : image.size.channels))
      return false;
    const int64_t elements = ElementsOf(image);
    // Rows are padded in the copy, so it might not fit where they are very short.
    return made >= kLeastRepacked && elements <= 16 * made && image.domain[0].size() >= 32 &&
           elements * size <= context_->limits().storage_block_bytes / 2;
  }

  // Moves images into one temporary buffer.
  absl::Status Repack(std::span<const ImageId> ids) {
    const std::vector<Placement> before = placements_;
    WEFT_RETURN_IF_ERROR(Allocate(*context_, *graph_, ids, plan_->planar, placements_));
    for (const ImageId id : ids) {
      const ImageNode& image = graph_->images()[id];
      WEFT_RETURN_IF_ERROR(Copy(before[id].ViewOf(image, image.domain),
                                placements_[id].ViewOf(image, image.domain)));
    }
    return absl::OkStatus();
  }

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
      const auto output_of = [&](ImageId id) {
        return Placement::Of(outputs[std::ranges::find(results, id) - results.begin()]);
      };
      const auto can_be_direct = [&](ImageId id) {
        const auto reads = [&](const Pass& other) {
          return std::ranges::count(other.group.reads, id) > 0;
        };
        return std::ranges::count(results, id) == 1 && std::ranges::none_of(plan_->passes, reads) &&
               !(pass.shader.block[0] > 0 && Repacks(id, output_of(id), ElementsOf(images[id])));
      };
      const bool direct = !all_apart && std::ranges::all_of(pass.group.writes, can_be_direct);
      for (const ImageId& id : pass.group.writes) {
        is_direct_[id] = direct;
        if (direct) {
          placements_[id] = output_of(id);
        } else {
          WEFT_RETURN_IF_ERROR(Allocate(*context_, *graph_, {&id, 1}, plan_->planar, placements_));
        }
      }
    }
    return absl::OkStatus();
  }

  // Packs the pass's inputs where that pays, and puts those that share its last binding together.
  absl::Status Gather(const Pass& pass) {
    const std::vector<internal::Stored>& stored = pass.shader.images;
    const int64_t made =
        pass.shader.block[0] > 0 ? ElementsOf(graph_->images()[pass.group.writes[0]]) : 0;
    for (const ImageId& id : pass.group.reads) {
      if (Repacks(id, placements_[id], made)) WEFT_RETURN_IF_ERROR(Repack({&id, 1}));
    }
    const auto first = std::ranges::find(stored, stored.back().binding, &internal::Stored::binding);
    if (first + 1 == stored.end()) return absl::OkStatus();
    return Repack(std::span(pass.group.reads).last(stored.end() - first));
  }

  int64_t OfImage(const Word& word) const {
    const ImageNode& image = graph_->images()[word.index];
    const Placement& place = placements_[word.index];
    switch (word.kind) {
        // clang-format off
      case Word::kOffset:        return place.offset;
      case Word::kStrideX:       return place.x;
      case Word::kStrideY:       return place.y;
      case Word::kStrideChannel: return place.channel;
      case Word::kStrideBatch:   return place.batch;
      case Word::kMisalignment:  return place.Misalignment(image, plan_->planar);
      case Word::kLastByte:      return place.buffer.size() - 1;
      case Word::kFirstX:        return image.domain[0].first;
      case Word::kFirstY:        return image.domain[1].first;
      case Word::kLastX:         return image.domain[0].last;
      case Word::kLastY:         return image.domain[1].last;
      case Word::kWidth:         return image.size.width;
      default:                   return image.size.height;
        // clang-format on
    }
  }

  int64_t OfOperand(const Word& word) const {
    const kernel::Operand& operand = graph_->operands()[word.index];
    const auto& [x, y] = operand.maps;
    switch (word.kind) {
      case Word::kEntry: {
        const auto [start, size] = table_places_[word.index];
        const uint32_t byte =
            start + size * std::min<uint32_t>(word.detail, operand.bits_or_size - 1);
        return tables_[byte / 4] >> byte % 4 * 8 & ~0u >> (32 - 8 * size);
      }
      case Word::kBorderBits:
        return kernel::BorderBits(operand.border, graph_->images()[operand.image].type);
        // clang-format off
      case Word::kBits:       return operand.bits_or_size;
      case Word::kTableStart: return table_places_[word.index].start;
      case Word::kBorderMode: return static_cast<int>(operand.border.mode);
      case Word::kScaleX:     return x.scale;
      case Word::kScaleY:     return y.scale;
      case Word::kShiftX:     return x.offset;
      case Word::kShiftY:     return y.offset;
      case Word::kFactorX:    return Divisor(x.divisor).factor();
      case Word::kFactorY:    return Divisor(y.divisor).factor();
      default:                return Divisor((word.kind == Word::kFactorShiftX ? x : y).divisor).shift();
        // clang-format on
    }
  }

  // The part of `box` that is computed in blocks.
  Box InteriorOf(const Pass& pass, const Box& box, int64_t planes) {
    const internal::Shader& shader = pass.shader;
    const std::span<const ImageNode> images = graph_->images();
    constexpr Box kNone = {Interval::Empty(), Interval::Empty()};
    if (shader.block[0] == 0 || box[0].size() * box[1].size() * planes < least_pixels_)
      return kNone;

    // Rows that start within a word are stored only in whole blocks, unless they are relayed.
    int64_t columns = shader.word_columns;
    interiors_.resize(images.size());
    for (const internal::Stored& stored : shader.images) {
      const Placement& place = placements_[stored.image];
      const ImageNode& image = images[stored.image];
      if (!place.IsPacked(SizeOf(stored.type), stored.channels)) return kNone;
      if (stored.written && !shader.relays && place.Misalignment(image, plan_->planar) % 4 != 0)
        columns = shader.block[0];
      interiors_[stored.image] = image.domain;
    }
    Box interior = box;
    for (const int32_t index : pass.group.stages) {
      const kernel::Stage& stage = graph_->stages()[index];
      interior = images[stage.first_output].domain;
      for (size_t slot = 0; const kernel::Operand& operand : graph_->operands(stage)) {
        if (stage.code->arguments[slot++].kind != kernel::ArgumentKind::kTaps) continue;
        for (int axis = 0; axis < 2; ++axis) {
          interior[axis] =
              Overlap(interior[axis], Within(operand, interiors_[operand.image][axis], axis));
        }
      }
      std::fill_n(&interiors_[stage.first_output], stage.code->outputs.size(), interior);
    }
    const Interval across = Overlap(interior[0], box[0]);
    return {Interval{(across.first + columns - 1) & -columns, ((across.last + 1) & -columns) - 1},
            Overlap(interior[1], box[1])};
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

    const int64_t planes = plan_->planar ? image.size.channels : 1;
    const int64_t layers = planes * image.size.batches;
    Grid grid(box, InteriorOf(pass, box, layers), shader.block, shader.group_size);
    const auto fill = [&](const Word& word) -> uint32_t {
      if (word.kind < Word::kGrid) return word.kind < Word::kBits ? OfImage(word) : OfOperand(word);
      if (word.kind == Word::kGrid) return grid.words[word.index];
      return word.kind == Word::kPlanes ? planes : word.kind == Word::kZero ? 0 : tables_.size();
    };
    const std::array<int, 3>& most = context_->limits().group_count;
    int64_t& x = grid.words[Grid::kFirstGroupX];
    int64_t& y = grid.words[Grid::kFirstGroupY];
    int64_t& z = grid.words[Grid::kFirstGroupZ];
    for (z = 0; z < layers; z += most[2]) {
      for (y = 0; y < grid.groups[1]; y += most[1]) {
        for (x = 0; x < grid.groups[0]; x += most[0]) {
          std::ranges::transform(shader.words, words_.begin(), fill);
          const Groups groups{std::min<int64_t>(grid.groups[0] - x, most[0]),
                              std::min<int64_t>(grid.groups[1] - y, most[1]),
                              std::min<int64_t>(layers - z, most[2])};
          WEFT_RETURN_IF_ERROR(Dispatch(*context_, pass.program, bindings_, words_, groups));
        }
      }
    }
    return absl::OkStatus();
  }

  // In bytes: where it starts in `tables_`, and the size of an entry.
  struct TablePlace {
    uint32_t start;
    uint32_t size;
  };

  const Graph* graph_;
  const Context* context_;
  const internal::Plan* plan_;
  int64_t least_pixels_;
  std::vector<Placement> placements_;  // By image.
  std::vector<Box> interiors_;
  std::vector<uint8_t> is_direct_;
  std::vector<uint32_t> tables_;
  std::vector<TablePlace> table_places_;  // By operand.
  AnyView table_buffer_;
  std::vector<Binding> bindings_;
  std::vector<uint32_t> words_;
};

}  // namespace

absl::Status Execute(const Graph& graph, std::span<const AnyView> inputs,
                     std::span<const AnyView> outputs) {
  return ExecuteWith(graph, inputs, outputs, Blocks::kWhereFaster);
}

absl::Status ExecuteWith(const Graph& graph, std::span<const AnyView> inputs,
                         std::span<const AnyView> outputs, Blocks blocks) {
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
    absl::Status status = runner->Run(graph, inputs, outputs, in_place, blocks);
    runner->Release();
    return status;
  });
}

absl::StatusOr<std::string> SourceOf(const Graph& graph, std::span<const AnyView> outputs) {
  if (!outputs[0].context()) return absl::InvalidArgumentError("the output has no context");
  std::string source;
  WEFT_RETURN_IF_ERROR(outputs[0].context().Batch([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const internal::Plan* plan,
                          Runner().Prepare(graph, outputs, Blocks::kWhereFaster));
    for (const Pass& pass : plan->passes) source += pass.shader.source;
    return absl::OkStatus();
  }));
  return source;
}

absl::Status SetTiling(const Context& context, const Tiling& tiling) {
  return internal::SetTiling(context, tiling);
}

}  // namespace weft::gles
