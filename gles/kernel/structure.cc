module;

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

module weft.gles.kernel.structure;

import weft.gles.kernel.unroll;

namespace weft::gles::internal {
namespace {

using kernel::ArgumentKind;

// Beyond these a shader would take long to compile, and keep no window in registers.
constexpr int64_t kMaxUnrolledSide = 32;
constexpr int64_t kMaxUnrolledTaps = 128;

bool IsCompiledIn(const kernel::ArgumentSpec& spec) {
  return spec.kind == ArgumentKind::kTable ||
         (spec.kind == ArgumentKind::kParameter && spec.type == DataType::kS32);
}

}  // namespace

bool Unrolls(const kernel::Graph& graph, const kernel::Stage& stage) {
  const auto is_small = [](const kernel::Operand& operand) {
    const auto& [x, y] = operand.taps;
    return std::max(x.size(), y.size()) <= kMaxUnrolledSide &&
           x.size() * y.size() <= kMaxUnrolledTaps;
  };
  return stage.code->unrolled && std::ranges::all_of(graph.operands(stage), is_small);
}

Reading ReadingOf(const kernel::Graph& graph, const kernel::Stage& stage, int slot, int axis) {
  if (stage.code->arguments[slot].kind == ArgumentKind::kSamples) return Reading::kSampled;
  const kernel::Operand& operand = graph.operands(stage)[slot];
  if (graph.ReadsInPlace(operand, axis)) return Reading::kInPlace;
  const AxisMap& map = operand.maps[axis];
  if (map.fixed) return Reading::kFixed;
  if (!map.is_shift()) return Reading::kMapped;
  return map.offset == 0 || Unrolls(graph, stage) ? Reading::kFixed : Reading::kShifted;
}

BorderCode BorderCodeOf(const kernel::Graph& graph, const kernel::Stage& stage, int slot) {
  const kernel::Operand& operand = graph.operands(stage)[slot];
  const bool sampled = stage.code->arguments[slot].kind == ArgumentKind::kSamples;
  if (!sampled && graph.ReadsInPlace(operand, 0) && graph.ReadsInPlace(operand, 1))
    return BorderCode::kNone;
  switch (operand.border.mode) {
    case BorderMode::kUndefined:
      // Clamping would do no harm. It saves a shader, unless it keeps stages from sharing taps.
      if (sampled) return BorderCode::kSelect;
      return stage.code->unrolled ? BorderCode::kNone : BorderCode::kClamp;
    case BorderMode::kConstant:
      return BorderCode::kSelect;
    case BorderMode::kReplicate:
      return BorderCode::kClamp;
    default:
      return BorderCode::kFold;
  }
}

void Describe(const kernel::Graph& graph, bool planar, std::vector<int64_t>& key) {
  const auto add = [&](auto... values) { (key.push_back(static_cast<int64_t>(values)), ...); };
  add(planar, graph.images().size(), graph.outputs().size());
  for (const kernel::ImageNode& image : graph.images())
    add(image.stage, planar ? 1 : image.size.channels);
  for (const kernel::ImageId output : graph.outputs()) add(output);
  for (const kernel::Stage& stage : graph.stages()) {
    const bool unrolls = Unrolls(graph, stage);
    add(reinterpret_cast<intptr_t>(stage.code), unrolls);
    for (int slot = 0; slot < std::ssize(stage.code->arguments); ++slot) {
      const kernel::Operand& operand = graph.operands(stage)[slot];
      if (unrolls && IsCompiledIn(stage.code->arguments[slot])) add(operand.bits_or_size);
      if (operand.image == kernel::kNoImage) continue;
      add(operand.image, BorderCodeOf(graph, stage, slot));
      for (int axis = 0; axis < 2; ++axis) {
        const Reading reading = ReadingOf(graph, stage, slot, axis);
        const AxisMap& map = operand.maps[axis];
        add(reading);
        if (reading == Reading::kFixed) add(map.scale, map.offset, map.divisor);
      }
    }
  }
}

Pipeline::Pipeline(const kernel::Graph& graph, bool planar) : graph(graph), planar(planar) {
  for (const kernel::Stage& stage : graph.stages()) {
    kernel::Trace& trace = traces.emplace_back(stage.code->analysis().trace());
    if (!Unrolls(graph, stage)) continue;
    std::vector<std::optional<uint32_t>> known;
    for (const kernel::Operand& operand : graph.operands(stage)) {
      const bool is_known = IsCompiledIn(stage.code->arguments[known.size()]);
      known.push_back(is_known ? std::optional(operand.bits_or_size) : std::nullopt);
    }
    if (kernel::Trace unrolled = Unroll(trace, known); unrolled.status.ok())
      trace = std::move(unrolled);
  }
}

}  // namespace weft::gles::internal
