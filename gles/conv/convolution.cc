module;

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <utility>

#include "tensor/status_macros.h"

module weft.gles.conv.convolution;

import weft.gles.conv.choice;
import weft.gles.conv.dense;
import weft.gles.conv.depthwise;
import weft.gles.conv.inverted;

namespace weft::gles {
namespace {

using internal::MapWords;
using internal::PackedStage;
using internal::QuadsOf;

// The last choice, since making one takes far longer than a dispatch.
struct LastInvertedTile {
  internal::InvertedWork work = {};
  std::optional<InvertedTile> tile;
};

// One call's way through the stages of a layer.
struct Course {
  const ConvolutionSignature& signature;
  const ConvolutionTiles& tiles;
  const Buffer& constants;
  SlidingPlan plan;  // With no margin.
  const AnyView* residual;
  LastInvertedTile& last_choice;

  internal::DenseWork WorkOf(const PackedStage& stage) const {
    return {plan.output.width * plan.output.height * plan.output.batches, stage.depth_quads,
            QuadsOf(stage.output_channels)};
  }

  internal::InvertedWork WorkOfAll(std::span<const PackedStage> stages) const {
    const auto& [stride, dilation] = std::tie(signature.sliding.stride, signature.sliding.dilation);
    return {{plan.output.width, signature.kernel.x, stride.x, dilation.x},
            {plan.output.height, signature.kernel.y, stride.y, dilation.y},
            plan.output.batches,
            QuadsOf(stages[0].input_channels),
            QuadsOf(stages[1].input_channels),
            QuadsOf(stages[2].output_channels),
            !IsFloat(signature.type)};
  }

  // If `stages` are an inverted residual that runs as one shader, its tile.
  std::optional<InvertedTile> TileOfAll(std::span<const PackedStage> stages) const {
    if (stages.size() != 3 || stages[1].input_channels != stages[1].output_channels ||
        !tiles.fuse.value_or(true)) {
      return std::nullopt;
    }
    if (tiles.inverted) return tiles.inverted;
    const internal::InvertedWork work = WorkOfAll(stages);
    if (!tiles.fuse.value_or(ShouldFuse(work))) return std::nullopt;
    if (work != last_choice.work)
      last_choice = {work, ChooseInvertedTile(constants.context().info(), work)};
    return last_choice.tile;
  }

  // Whether the first of `stages` feeds the second within one shader.
  bool Fuses(std::span<const PackedStage> stages) const {
    if (stages.size() < 2 || !stages[0].depthwise) return false;
    return tiles.fuse.value_or(internal::ShouldFuse(constants.context().info(), WorkOf(stages[1]),
                                                    signature.kernel.x * signature.kernel.y));
  }

  // Runs one stage, or several that are fused.
  absl::Status RunPass(std::span<const PackedStage> stages, const AnyView& input,
                       const AnyView* addend, const AnyView& output) const {
    const PackedStage* const expansion = stages.size() == 3 ? &stages[0] : nullptr;
    const PackedStage& first = stages[expansion != nullptr];
    const PackedStage& last = stages.back();
    const FeatureShape size = input.geometry().feature_shape();
    const int64_t multiplier = first.depthwise ? first.output_channels / first.input_channels : 1;
    const auto window = first.slides
                            ? internal::WindowWords::Of(first.kernel, signature.sliding, plan)
                            : internal::WindowWords::Of(1, {}, {size, size, {}, {}});
    return internal::WriteMap(output, [&](const AnyView& target, const MapWords& target_words) {
      internal::Pass pass{
          .expansion = expansion,
          .feeder = stages.size() > 1 ? &first : nullptr,
          .stage = last,
          .constants = constants,
          .input = input,
          .residual = addend != nullptr ? *addend : input,
          .output = target,
          .words = {.features = {MapWords::Of(input, multiplier), target_words, window},
                    .residual = addend != nullptr ? MapWords::Of(*addend) : MapWords{},
                    .first = first.words,
                    .last = last.words,
                    .expansion = stages[0].words},
          .batches = size.batches};
      if (expansion != nullptr) return RunInverted(pass, WorkOfAll(stages), *TileOfAll(stages));
      return last.depthwise ? RunDepthwise(pass, tiles) : RunDense(pass, tiles);
    });
  }

  absl::Status Run(std::span<const PackedStage> stages, const AnyView& input,
                   const AnyView& output) const {
    const auto now = stages.first(Fuses(stages) ? 2 : 1);
    if (now.size() == stages.size()) return RunPass(now, input, residual, output);
    FeatureShape size = now[0].slides ? plan.output : plan.input;
    size.channels = now.back().output_channels;
    WEFT_ASSIGN_OR_RETURN(const AnyView between,
                          internal::TemporaryMap(input.context(), input.type(), size));
    if (!between.shape().empty()) WEFT_RETURN_IF_ERROR(RunPass(now, input, nullptr, between));
    return Run(stages.subspan(now.size()), between, output);
  }

  // An upper bound on the size of any intermediate map.
  int64_t IntermediateBytes(std::span<const PackedStage> stages) const {
    int64_t most = 0;
    FeatureShape size = plan.input;
    for (const PackedStage& stage : stages) {
      if (stage.slides) size = plan.output;
      const int64_t quads =
          size.width * size.height * size.batches * QuadsOf(stage.output_channels);
      most = std::max(most, quads * 4 * SizeOf(signature.type));
    }
    return most;
  }

  // Runs output batches or rows [first, end).
  absl::Status RunPart(std::span<const PackedStage> stages, const AnyView& input,
                       const AnyView& output, bool batches, int64_t first, int64_t end) const {
    const LayoutAxes axes = AxesOf(input.layout());
    const int axis = batches ? axes.batch : axes.y;
    const auto cut = [&](const AnyView& map, int64_t from, int64_t to) {
      Geometry geometry = map.geometry();
      geometry.shape.Set(axis, to - from);
      return map.Rebased(from * geometry.strides[axis], geometry);
    };
    Course part = *this;
    int64_t from = first;
    int64_t to = end;
    if (!batches) {
      const Sliding& sliding = signature.sliding;
      const int64_t top = first * sliding.stride.y - plan.pads.top;
      const int64_t reach =
          (end - 1 - first) * sliding.stride.y + (signature.kernel.y - 1) * sliding.dilation.y;
      from = std::clamp<int64_t>(top, 0, plan.input.height);
      to = std::clamp(top + reach + 1, from, plan.input.height);
      part.plan.pads.top = from - top;
    }
    (batches ? part.plan.input.batches : part.plan.input.height) = to - from;
    (batches ? part.plan.output.batches : part.plan.output.height) = end - first;
    const AnyView addend = residual != nullptr ? cut(*residual, first, end) : AnyView();
    if (residual != nullptr) part.residual = &addend;
    return part.RunWithin(stages, cut(input, from, to), cut(output, first, end));
  }

  // Halves the work until its intermediates fit.
  absl::Status RunWithin(std::span<const PackedStage> stages, const AnyView& input,
                         const AnyView& output) const {
    const int64_t limit = std::min(tiles.intermediate_bytes.value_or(INT64_MAX),
                                   input.context().limits().storage_block_bytes);
    if (TileOfAll(stages)) return RunPass(stages, input, residual, output);
    const bool batches = plan.output.batches > 1;
    const int64_t count = batches ? plan.output.batches : plan.output.height;
    if (count == 1 || IntermediateBytes(stages) <= limit) return Run(stages, input, output);
    WEFT_RETURN_IF_ERROR(RunPart(stages, input, output, batches, 0, count / 2));
    return RunPart(stages, input, output, batches, count / 2, count);
  }
};

}  // namespace

struct PackedConvolution::Weights : internal::PackedStages {
  mutable LastInvertedTile last_choice = {};  // Used only within Context::Batch.
};

PackedConvolution::PackedConvolution() = default;
PackedConvolution::PackedConvolution(PackedConvolution&& other) noexcept = default;
PackedConvolution& PackedConvolution::operator=(PackedConvolution&& other) noexcept = default;
PackedConvolution::~PackedConvolution() = default;

absl::StatusOr<PackedConvolution> PackedConvolution::Create(const ConvolutionSpec& spec,
                                                            const Context& context) {
  WEFT_ASSIGN_OR_RETURN(internal::PackedStages stages, internal::PackStages(spec, context));
  PackedConvolution packed;
  packed.signature_ = spec.signature;
  packed.weights_ = std::make_unique<const Weights>(std::move(stages));
  return packed;
}

absl::Status PackedConvolution::Run(const AnyView& input, const AnyView& output) const {
  return Submit(input, nullptr, output);
}

absl::Status PackedConvolution::Run(const AnyView& input, const AnyView& residual,
                                    const AnyView& output) const {
  WEFT_RETURN_IF_ERROR(internal::ValidateViews("residual", residual, output, true));
  return Submit(input, &residual, output);
}

absl::Status PackedConvolution::Submit(const AnyView& input, const AnyView* addend,
                                       const AnyView& output) const {
  if (weights_ == nullptr) return absl::FailedPreconditionError("the layer has not been packed");
  const Context& context = weights_->constants.context();
  WEFT_RETURN_IF_ERROR(internal::ValidateViews("input", input, output));
  WEFT_RETURN_IF_ERROR(input.ExpectContext("input", context));
  const AnyView& residual = addend != nullptr ? *addend : input;
  const Operand added{residual.type(), residual.geometry()};
  WEFT_ASSIGN_OR_RETURN(SlidingPlan plan,
                        signature_.Plan({input.type(), input.geometry()}, addend ? &added : nullptr,
                                        {output.type(), output.geometry()}));
  if (output.shape().empty()) return absl::OkStatus();

  const AnyView whole = internal::AbsorbMargin(input, plan);
  const Course course{signature_,
                      tiles_,
                      weights_->constants,
                      plan,
                      signature_.residual == Residual::kNone ? nullptr : &residual,
                      weights_->last_choice};
  return context.Batch([&] { return course.RunWithin(weights_->stages, whole, output); });
}

}  // namespace weft::gles
