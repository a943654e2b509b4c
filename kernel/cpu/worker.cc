module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

module weft.kernel.cpu.worker;

import weft.kernel.cpu.sweep;

namespace weft::kernel {
namespace {

struct SurfaceSampler : Sampler {
  const Surface* surface;
  const ImageNode* image;
  const Border* border;
  int64_t channel;
  int64_t batch;

  static uint32_t Read(const Sampler& sampler, int32_t x, int32_t y, int32_t channel) {
    const auto& self = static_cast<const SurfaceSampler&>(sampler);
    return ReadBordered(*self.surface, *self.image, *self.border, x, y, self.channel + channel,
                        self.batch);
  }
};

class Worker {
 public:
  Worker(const Graph& graph, const Schedule& plan, const Pass& pass, int64_t plane,
         std::byte* workspace)
      : graph_(graph),
        plan_(plan),
        channel_(pass.planes == 1 ? 0 : plane % pass.planes),
        batch_(pass.planes == 1 ? plane : plane / pass.planes),
        progress_(reinterpret_cast<Progress*>(workspace)),
        rings_(workspace + plan.rings_offset),
        pointers_(reinterpret_cast<std::byte**>(workspace + plan.pointers_offset)) {}

  void Forget(const Tile& tile) {
    for (int32_t index = tile.steps.first; index < tile.steps.end; ++index) {
      progress_[index].next = kBoundless.first;
    }
  }

  void RunBand(const Tile& tile, const Interval& band) {
    plan_.FindNeeds(tile, band, progress_);
    for (int32_t index = tile.steps.end - 1; index >= tile.steps.first; --index) {
      auto& [needed, next] = progress_[index];
      const Interval rows{std::max(needed.first, next), needed.last};
      if (rows.empty()) continue;
      RunStep(plan_.steps[index], rows, rows.first == next);
      next = rows.last + 1;
    }
  }

 private:
  const std::byte* Table(int64_t offset) const {
    return reinterpret_cast<const std::byte*>(plan_.tables.data() + offset);
  }

  // Appends the address of `column` in each of `rows`, which exist.
  void Point(const Place& place, int64_t column, const Interval& rows) {
    if (place.ring == kNone) {
      const Surface& surface = plan_.surfaces[place.surface];
      return Append(surface.At(column, rows.first, channel_, batch_), surface.y, rows.size());
    }
    const Ring& ring = plan_.rings[place.ring];
    std::byte* const base =
        rings_ + ring.offset + (column - ring.computed.first) * ring.format.bytes();
    // Rows are above -2^30, and a 32-bit division is the faster.
    int64_t first =
        static_cast<uint32_t>(rows.first + (1 << 30)) % static_cast<uint32_t>(ring.capacity);
    for (int64_t left = rows.size(); left > 0; left -= ring.capacity - std::exchange(first, 0)) {
      Append(base + first * ring.pitch, ring.pitch, std::min(left, ring.capacity - first));
    }
  }

  void Append(std::byte* row, int64_t pitch, int64_t count) {
    std::byte** const pointers = std::exchange(next_pointer_, next_pointer_ + count);

    for (int64_t index = 0; index < count; ++index) pointers[index] = row + index * pitch;
  }

  // The same for any rows, through the border.
  void PointThrough(const Source& source, const Interval& rows) {
    for (int64_t row = rows.first; row <= rows.last; ++row) {
      if (source.domain.Contains({row, row})) {
        const int64_t last = std::min(rows.last, source.domain.last);
        Point(source.place, source.column, {row, last});
        row = last;
      } else if (int64_t real = row; Resolve(source.mode, source.domain, real)) {
        Point(source.place, source.column, {real, real});
      } else {
        *next_pointer_++ =
            const_cast<std::byte*>(Table(source.constant_row)) + source.constant_skip;
      }
    }
  }

  // Appends each of `rows`' own list of the rows that it reads, and returns the first.
  std::byte** PointEach(const Source& source, const Interval& rows) {
    const int64_t taps = source.taps.size();
    const Interval span = source.map(rows) + source.taps;
    const bool lists_all = span.size() <= kMostRowsListed * rows.size() * taps;
    std::byte* const* const all = next_pointer_;
    if (lists_all) PointThrough(source, span);
    std::byte** const each = next_pointer_;
    MapWalk centre(source.map, rows.first);
    for (int64_t row = rows.first; row <= rows.last; ++row) {
      const int64_t top = centre.Next() + source.taps.first;
      if (!lists_all) {
        PointThrough(source, {top, top + taps - 1});
        continue;
      }
#pragma clang loop vectorize(disable) unroll(disable)
      for (int64_t tap = 0; tap < taps; ++tap) *next_pointer_++ = all[top - span.first + tap];
    }
    return each;
  }

  TapSource Open(const Source& source, const Interval& rows) {
    const auto* const offsets = reinterpret_cast<const int64_t*>(Table(source.offsets));
    if (source.fan > 1) {
      const Interval outer = AxisMap{0, 1, 0, source.fan}(rows);
      return {PointEach(source, outer) + (rows.first - outer.first * source.fan), 1, offsets};
    }
    // Where the rows of neighbours meet evenly, they share pointers.
    if (source.map.divisor == 1 && source.map.scale <= source.taps.size()) {
      std::byte** const pointers = next_pointer_;
      PointThrough(source, source.map(rows) + source.taps);
      return {pointers - source.taps.first, source.map.scale, offsets};
    }
    return {PointEach(source, rows) - source.taps.first, source.taps.size(), offsets};
  }

  Rows RowsAt(const Place& place, const std::byte* const* pointers, int64_t column) const {
    auto* const rows = const_cast<std::byte* const*>(pointers);
    if (place.ring == kNone) {
      const Surface& surface = plan_.surfaces[place.surface];
      return {rows, column, surface.x, surface.channel};
    }
    const PixelFormat& format = plan_.rings[place.ring].format;
    return {rows, column, format.bytes(), format.element_size};
  }

  Rows Target(const Place& place, int64_t column, const Interval& rows) {
    std::byte** const pointers = next_pointer_;
    Point(place, column, rows);
    return RowsAt(place, pointers, column);
  }

  void RunStep(const Step& step, const Interval& rows, bool resumes) {
    next_pointer_ = pointers_;
    if (step.kind == StepKind::kKernel) return RunKernel(step, rows, resumes);
    const Source& source = plan_.sources[step.first_source];
    const TapSource taps = Open(source, rows);
    const std::byte* const* const from = source.fan > 1 ? taps.rows : taps.rows + source.taps.first;
    if (step.kind == StepKind::kShuffle) {
      return ApplyShuffles(&plan_.shuffles[step.first_shuffle], step.groups,
                           step.shuffles_per_group, from, Target(step.targets[0], 0, rows).pointers,
                           rows.size());
    }
    RunCopy(step, source, RowsAt(source.place, from, source.column), rows);
  }

  void RunCopy(const Step& step, const Source& source, Rows from, const Interval& rows) {
    Rows to = Target(step.targets[0], step.columns.first, rows);
    Interval real = rows;
    if (source.constant_row != kNone) {
      // A constant row does not have the strides of a surface, so it is written and not copied.
      real = Overlap(rows, source.domain);
      for (int64_t row = rows.first; row <= rows.last; ++row) {
        if (real.Contains({row, row})) continue;
        FillElements(to.pointers[row - rows.first], step.columns.size() * step.format.channels,
                     step.format.element_size, step.sides.constant);
      }
      if (real.empty()) return;
      from.pointers += real.first - rows.first;
      to.pointers += real.first - rows.first;
    }
    CopyColumns(from, to, real.size(), Overlap(step.columns, step.sides.domain), step.format);
    ExtendColumns(from, to, real.size(), step.columns, step.sides, step.format);
  }

  void OpenSampler(const Operand& operand, SurfaceSampler& sampler) const {
    const Surface& surface = plan_.surfaces[operand.image];
    const ImageNode& image = graph_.images()[operand.image];
    const auto& [columns, rows] = image.domain;
    const auto narrow = [](auto... values) { return std::array{static_cast<int32_t>(values)...}; };
    const BorderMode mode = operand.border.mode;
    Sampler::Reach reach =
        mode == BorderMode::kReplicate ? Sampler::kClampedBeyond : Sampler::kInside;
    if (mode == BorderMode::kConstant || mode == BorderMode::kUndefined)
      reach = Sampler::kConstantBeyond;
    sampler = {{surface.At(0, 0, channel_, batch_), reach,

                BorderBits(operand.border, image.type), narrow(columns.first, rows.first),
                narrow(columns.last, rows.last), narrow(surface.x, surface.y),
                narrow(surface.channel)[0], SurfaceSampler::Read},
               &surface,
               &image,
               &operand.border,
               channel_,
               batch_};
    const auto span = [](int64_t extent, int64_t stride) {
      return __int128{extent} * (stride < 0 ? -stride : stride);
    };
    const Interval all_columns = Hull(columns, {});
    const Interval all_rows = Hull(rows, {});
    if (span(all_columns.size(), surface.x) + span(all_rows.size(), surface.y) +
                span(plan_.planar ? 0 : image.size.channels - 1, surface.channel) >
            INT32_MAX ||
        columns.empty() || rows.empty()) {
      sampler.reach = Sampler::kNowhere;
    }
  }

  void RunKernel(const Step& step, const Interval& rows, bool resumes) {
    const Stage& stage = graph_.stages()[step.stage];
    const Code& code = *stage.code;
    RowJob job;
    job.rows_adjoin = true;
    job.state = rings_ + step.state;
    job.resumes = resumes;

    std::array<SurfaceSampler, kMaxArguments> samplers;
    const Source* source = plan_.sources.data() + step.first_source;
    for (size_t slot = 0; const Operand& operand : graph_.operands(stage)) {
      RowArgument& argument = job.arguments[slot];
      if (code.arguments[slot].kind == ArgumentKind::kTaps) {
        argument.taps = Open(*source++, rows);
        job.rows_adjoin &= argument.taps.row_step == 1;
      } else if (code.arguments[slot].kind == ArgumentKind::kSamples) {
        OpenSampler(operand, samplers[slot]);
        argument.sampler = &samplers[slot];
      } else {
        argument.uniform = graph_.uniform(operand);
      }
      ++slot;
    }
    for (size_t output = 0; output < code.outputs.size(); ++output) {
      job.outputs[output] = next_pointer_;
      Point(step.targets[output], step.columns.first, rows);
    }

    const ImageNode& image = graph_.images()[stage.first_output];
    job.xs = reinterpret_cast<const int32_t*>(Table(step.positions));
    job.channels = job.xs + step.units;
    if (code.takes_position) {
      auto* const ys = reinterpret_cast<std::byte*>(next_pointer_);
      for (int64_t row = 0; row < rows.size(); ++row) {
        // Only a periodic ring has rows outside the domain.
        int64_t y = rows.first + row;
        Resolve(BorderMode::kWrap, image.domain[1], y);
        std::memcpy(ys + 4 * row, &y, 4);
      }
      job.ys = reinterpret_cast<const int32_t*>(ys);
      job.first_channel = static_cast<int32_t>(channel_);
      job.batch = static_cast<int32_t>(batch_);
      job.width = static_cast<int32_t>(image.size.width);
      job.height = static_cast<int32_t>(image.size.height);
    }
    SweepOver(step, stage.simd(plan_.isa), code.outputs, rows.size(), job);

    for (size_t output = 0; output < code.outputs.size(); ++output) {
      const Place& target = step.targets[output];
      if (target.ring == kNone || plan_.rings[target.ring].sides == Extension{}) continue;
      const Ring& ring = plan_.rings[target.ring];
      const Rows own = RowsAt(target, job.outputs[output], step.columns.first);
      ExtendColumns(own, own, rows.size(), ring.columns, ring.sides, ring.format);
    }
  }

  const Graph& graph_;
  const Schedule& plan_;
  int64_t channel_;
  int64_t batch_;
  Progress* progress_;
  std::byte* rings_;
  std::byte** pointers_;
  std::byte** next_pointer_ = nullptr;
};

}  // namespace

void RunRows(const Graph& graph, const Schedule& schedule, const Pass& pass, int64_t plane,
             const Interval& rows, bool resumes, std::byte* workspace) {
  Worker worker(graph, schedule, pass, plane, workspace);
  const auto tiles =
      std::span(schedule.tiles).subspan(pass.tiles.first, pass.tiles.end - pass.tiles.first);
  if (!resumes) {
    for (const Tile& tile : tiles) worker.Forget(tile);
  }
  // Bands are powers of two, counted from the top of the pass, as the rings were sized for those.
  const auto last_of = [&](int64_t row, int64_t band) {
    return std::min(rows.last, pass.rows.first + ((row - pass.rows.first) | (band - 1)));
  };
  for (int64_t top = rows.first; top <= rows.last; top = last_of(top, kMaxBand) + 1) {
    for (const Tile& tile : tiles) {
      for (int64_t row = top; row <= last_of(top, kMaxBand); row = last_of(row, tile.band) + 1) {
        worker.RunBand(tile, {row, last_of(row, tile.band)});
      }
    }
  }
  if (schedule.traffic == Traffic::kLargeOutput) FinishStreaming();
}

}  // namespace weft::kernel
