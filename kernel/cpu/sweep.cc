module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

module weft.kernel.cpu.sweep;

namespace weft::kernel {
namespace {

// The most bytes that one unit has in any of a kernel's rows.
int64_t UnitBytes(const Code& code) {
  int64_t bytes = 1;
  const auto widen = [&](const auto& spec) {
    bytes = std::max<int64_t>(bytes, SizeOf(spec.type) * int64_t{std::max(spec.channels, 1)});
  };
  std::ranges::for_each(code.outputs, widen);
  for (const ArgumentSpec& argument : code.arguments) {
    if (argument.kind == ArgumentKind::kTaps) widen(argument);
  }
  return bytes;
}

// Rows that advance together must have their cache lines in the same columns.
bool CanStream(const Code& code, const Schedule& plan, const Step& step) {
  for (size_t index = 0; const OutputSpec& output : code.outputs) {
    const int32_t surface = step.targets[index++].surface;
    if (surface == kNone || plan.surfaces[surface].y % kLineBytes != 0 || output.channels > 1 ||
        output.type != code.outputs[0].type) {
      return false;
    }
  }
  return true;
}

// The units of an output row that fill whole cache lines. What is left at each end is nothing, or
// at least a vector, so that no line gets both kinds of store.
Interval WholeLines(const std::byte* row, int64_t units, int64_t unit_bytes, int64_t lanes) {
  const int64_t step = std::max(lanes, kLineBytes / unit_bytes);
  int64_t first = (__builtin_align_up(row, kLineBytes) - row) / unit_bytes;
  if (first != 0 && first < lanes) first += step;
  int64_t end = first + (units - first) / step * step;
  if (end != units && units - end < lanes) end -= step;
  return {first, end - 1};
}

}  // namespace

Sweep ChooseSweep(const Stage& stage, const Schedule& plan, const Step& step) {
  constexpr int64_t kStreams = 4;
  constexpr int64_t kPieceBytes = 512;
  const auto is_surface = [](const Source& source) { return source.place.surface != kNone; };
  const auto sources = std::span(plan.sources).subspan(step.first_source, step.source_count);
  const bool streams = plan.traffic == Traffic::kLargeOutput && step.is_final;
  if (plan.traffic == Traffic::kCached || stage.hand_written.simd != nullptr ||
      step.units < kPieceBytes ||
      (streams ? !CanStream(*stage.code, plan, step) : std::ranges::none_of(sources, is_surface))) {
    return {};
  }
  // A block, or several outputs, are several streams already. Samples are read best along whole
  // rows.
  const SimdCode& simd = stage.simd(plan.isa);
  if (simd.block_rows > 1 || stage.code->outputs.size() > 1 || sources.empty())
    return {simd.block_rows, step.units, streams};
  const int64_t units = kPieceBytes / UnitBytes(*stage.code);
  return {kStreams, __builtin_align_up(units, std::max<int64_t>(simd.lanes, kLineBytes)), streams};
}

void SweepOver(const Step& step, const SimdCode& code, std::span<const OutputSpec> outputs,
               int64_t rows, RowJob& job) {
  const auto run = [&](int64_t first, int64_t end, bool streams) {
    if (first >= end) return;
    job.first = first;
    job.end = end;
    job.streams = streams;
    code.rows(job);
  };
  const Sweep& sweep = step.sweep;
  job.top = 0;
  job.bottom = rows;
  if (sweep.rows == 0) return run(0, step.units, false);

  const bool streams =
      sweep.streams &&
      std::ranges::all_of(std::span(job.outputs).first(outputs.size()), [&](auto* each) {
        return (each[0] - job.outputs[0][0]) % kLineBytes == 0;
      });
  const Interval middle =
      streams ? WholeLines(job.outputs[0][0], step.units, SizeOf(outputs[0].type), code.lanes)
              : Interval::Below(step.units);
  for (; job.top < rows; job.top = job.bottom) {
    job.bottom = std::min(rows, job.top + sweep.rows);
    run(0, middle.first, false);
    for (int64_t first = middle.first; first <= middle.last; first += sweep.units) {
      run(first, std::min(first + sweep.units, middle.last + 1), streams);
    }
    run(middle.last + 1, step.units, false);
  }
}

}  // namespace weft::kernel
