module;

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include <span>
#include <vector>

module weft.kernel.cpu.planner;

import weft.kernel.cpu.sweep;

namespace weft::kernel {
namespace {

// The rows that one band adds to the rings should fit in the first-level cache. But a short band
// pays more for its steps and reads memory in short bursts, so it may grow while it fits in the
// second.
constexpr int64_t kBandBytes = 24 << 10;
constexpr int64_t kShortBand = 16;
constexpr int64_t kShortBandBytes = 256 << 10;

// Below this, copying whole rows to give them a border costs less than tiles for the edges.
constexpr int64_t kLeastRowBytesForEdges = 512;

// Calls `visit` with each operand of `stage` that is of `kind`.
template <class Visitor>
void ForEachRead(const Graph& graph, const Stage& stage, ArgumentKind kind, Visitor visit) {
  for (size_t slot = 0; const Operand& operand : graph.operands(stage)) {
    if (stage.code->arguments[slot++].kind == kind) visit(operand);
  }
}

bool Overhangs(const Graph& graph, const Stage& stage, const Operand& operand, int axis) {
  const Interval& computed = graph.images()[stage.first_output].domain[axis];
  return !graph.images()[operand.image].domain[axis].Contains(operand.maps[axis](computed) +
                                                              operand.taps[axis]);
}

bool Wraps(const Graph& graph, const Stage& stage, const Operand& operand, int axis) {
  return operand.border.mode == BorderMode::kWrap && Overhangs(graph, stage, operand, axis);
}

// Whether the stage's rows beyond the bottom are its rows at the top, when it reads wrapped rows
// too.
bool CanBePeriodic(const Graph& graph, const Stage& stage) {
  const Interval& rows = graph.images()[stage.first_output].domain[1];
  bool periodic = true;
  ForEachRead(graph, stage, ArgumentKind::kTaps, [&](const Operand& operand) {
    periodic &= operand.border.mode == BorderMode::kWrap && operand.maps[1].is_shift() &&
                graph.images()[operand.image].domain[1] == rows;
  });
  return periodic;
}

}  // namespace

int64_t Nanoseconds(const Graph& graph, const Stage& stage, int isa, int64_t units) {
  int64_t bytes = 0;
  for (const OutputSpec& output : stage.code->outputs) {
    bytes += SizeOf(output.type) * int64_t{std::max(output.channels, 1)};
  }
  int64_t gathers = 0;
  ForEachRead(graph, stage, ArgumentKind::kSamples, [&](const Operand&) { ++gathers; });
  // An operation takes about a tenth of a nanosecond for a vector, and memory about as long for 2
  // bytes.
  const double each = static_cast<double>(stage.cost) / stage.simd(isa).lanes +
                      static_cast<double>(bytes) / 2 + static_cast<double>(gathers) * 10;
  return static_cast<int64_t>(std::min(each * static_cast<double>(units) / 10, 1e12));
}

void ChooseStorage(const Graph& graph, std::vector<Storage>& storage) {
  const std::span<const ImageNode> images = graph.images();
  storage.assign(images.size(), Storage::kRing);
  for (size_t index = graph.stages().size(); index-- > 0;) {
    const Stage& stage = graph.stages()[index];
    const auto outputs = std::span(storage).subspan(stage.first_output, stage.code->outputs.size());
    bool periodic = std::ranges::count(outputs, Storage::kPeriodicRing) > 0;
    if (periodic && !CanBePeriodic(graph, stage)) {
      std::ranges::replace(outputs, Storage::kPeriodicRing, Storage::kSurface);
      periodic = false;
    }
    ForEachRead(graph, stage, ArgumentKind::kSamples,
                [&](const Operand& operand) { storage[operand.image] = Storage::kSurface; });
    ForEachRead(graph, stage, ArgumentKind::kTaps, [&](const Operand& operand) {
      if (periodic || Wraps(graph, stage, operand, 1)) {
        storage[operand.image] = std::max(storage[operand.image], Storage::kPeriodicRing);
      }
    });
  }
  for (size_t id = 0; id < images.size() && images[id].stage < 0; ++id)
    storage[id] = Storage::kSurface;
}

// A stencil can read a surface where it lies, except at the sides. Returns how many columns there
// to give tiles of their own, or 0 for none.
int64_t Planner::EdgeColumns(const Graph& graph, const Interval& columns) const {
  int64_t reach = 0;
  int64_t vector = 0;
  int64_t copied = 0;
  bool possible = true;
  for (const Stage& stage : graph.stages()) {
    int64_t radius = 0;
    ForEachRead(graph, stage, ArgumentKind::kTaps, [&](const Operand& operand) {
      const Interval taps = operand.maps[0](Interval{}) + operand.taps[0];
      radius = std::max({radius, -taps.first, taps.last});
      const bool in_memory = storage_[operand.image] == Storage::kSurface;
      possible &= operand.maps[0].is_shift() && (in_memory || !Wraps(graph, stage, operand, 0));
      if (in_memory && Overhangs(graph, stage, operand, 0)) {
        copied += columns.size() * schedule_->surfaces[operand.image].x;
      }
    });
    reach += radius;
    const int64_t lanes = stage.simd(schedule_->isa).lanes;
    const bool by_pixel = stage.code->whole_pixels || schedule_->planar;
    const int64_t units = by_pixel ? 1 : graph.images()[stage.first_output].size.channels;
    vector = std::max(vector, (lanes + units - 1) / std::max<int64_t>(units, 1));
  }
  if (!possible || copied < kLeastRowBytesForEdges) return 0;
  // The middle then starts on a multiple of 16 bytes, whatever the size of a pixel.
  vector = __builtin_align_up(vector, 16);
  const int64_t edge = std::max<int64_t>((reach + vector - 1) / vector, 1) * vector;
  return columns.size() >= 8 * edge ? edge : 0;
}

Tile Planner::ChooseBand(const Stretch& steps, const Interval& rows) const {
  const Schedule& plan = *schedule_;
  int64_t bytes = 1;
  int64_t most = kMaxBand;
  for (const Step& step : std::span(plan.steps).subspan(steps.first, steps.end - steps.first)) {
    for (const Source& source :
         std::span(plan.sources).subspan(step.first_source, step.source_count)) {
      const AxisMap& map = source.map;
      // The rows that a reader skips are computed too, unless a band is a single row.
      if (source.place.ring != kNone && map.scale > map.divisor * source.taps.size()) most = 1;
      if (!map.is_shift()) most = std::min(most, 4096 / source.taps.size());
      if (source.place.ring == kNone) continue;
      const Ring& ring = plan.rings[source.place.ring];
      bytes += ring.columns.size() * ring.format.bytes() * map.scale / map.divisor;
    }
  }
  const int64_t band =
      std::min(std::max(kBandBytes / bytes,
                        std::clamp<int64_t>(kShortBandBytes / bytes,
                                            bytes > kShortBandBytes ? 1 : 4, kShortBand)),
               std::max<int64_t>(most, 1));
  return {steps, static_cast<int64_t>(std::min(std::bit_floor<uint64_t>(band),
                                               std::bit_ceil<uint64_t>(rows.size())))};
}

void Planner::LayOut(const Graph& graph, const Tile& tile, Pass& pass) {
  Schedule& plan = *schedule_;
  const auto steps =
      std::span(plan.steps).subspan(tile.steps.first, tile.steps.end - tile.steps.first);
  const auto sources_of = [&](const Step& step) {
    return std::span(plan.sources).subspan(step.first_source, step.source_count);
  };

  // With shifts alone every band needs as many rows as any other. Otherwise each is tried.
  bool alike = true;
  for (const Step& step : steps) {
    for (const Source& source : sources_of(step)) {
      alike &= source.place.ring == kNone ||
               (source.map.is_shift() && source.map.offset == 0 && source.fan == 1);
    }
  }
  progress_.resize(plan.steps.size());
  most_rows_.assign(plan.steps.size(), 0);
  for (int64_t row = pass.rows.first; row <= pass.rows.last; row += tile.band) {
    plan.FindNeeds(tile, Overlap({row, row + tile.band - 1}, pass.rows), progress_.data(), !alike);
    for (int32_t index = tile.steps.first; index < tile.steps.end; ++index) {
      most_rows_[index] = std::max(most_rows_[index], progress_[index].needed.size());
    }
    if (alike) break;
  }

  for (int32_t index = tile.steps.first; Step& step : steps) {
    const int64_t rows = most_rows_[index++];
    if (alike) pass.warm_up = std::max(pass.warm_up, rows - tile.band);
    int64_t pointers = rows * (kMaxOutputs + 1);
    for (const Source& source : sources_of(step)) {
      pointers += source.map.is_shift() && source.fan == 1
                      ? rows + source.taps.size()
                      : (rows / source.fan + 2) * source.taps.size() * (1 + kMostRowsListed);
    }
    pointer_count_ = std::max(pointer_count_, pointers);

    for (const Place& target : step.targets) {
      if (target.ring == kNone) continue;
      Ring& ring = plan.rings[target.ring];
      const int64_t pixel = ring.format.bytes();
      const int64_t before =
          __builtin_align_up((ring.computed.first - ring.columns.first) * pixel, 64);
      const int64_t after = (ring.columns.last + 1 - ring.computed.first) * pixel;
      ring.pitch = before + __builtin_align_up(std::max(after, ring.least_bytes), 64);
      // Rows a multiple of 1 KiB apart would crowd into the same sets of the cache.
      if (ring.pitch % 1024 == 0) ring.pitch += 64;
      ring.capacity = rows;
      ring.offset = ring_bytes_ + before;
      ring_bytes_ += ring.pitch * rows;
    }
    if (step.kind != StepKind::kKernel) continue;
    step.sweep = ChooseSweep(graph.stages()[step.stage], plan, step);
    const HandWritten& code = graph.stages()[step.stage].hand_written;
    step.state = ring_bytes_;
    ring_bytes_ +=
        __builtin_align_up(code.state_bytes + code.state_bytes_per_unit * step.units, 64);
  }
}

void Planner::PlanPass(const Graph& graph, const Box& box, bool in_place) {
  Schedule& plan = *schedule_;
  const FeatureShape& size = graph.images()[goals_[0].image].size;
  if (box[0].empty() || box[1].empty() || size.channels == 0 || size.batches == 0) return;
  Pass pass{.tiles = {static_cast<int32_t>(plan.tiles.size()), 0},
            .rows = box[1],
            .batches = size.batches,
            .planes = plan.planar ? size.channels : 1,
            .row_nanoseconds = 1,
            .warm_up = 0};

  const auto [first, last] = box[0];
  const int64_t edge = EdgeColumns(graph, box[0]);
  for (const Interval columns :
       {Interval{first + edge, last - edge}, Interval{first, first + edge - 1},
        Interval{last - edge + 1, last}}) {
    if (columns.empty()) continue;
    const Stretch steps = tiles_.Plan(graph, storage_, goals_, {columns, box[1]}, in_place, plan);
    plan.tiles.push_back(ChooseBand(steps, box[1]));
    LayOut(graph, plan.tiles.back(), pass);
    for (const Step& step : std::span(plan.steps).subspan(steps.first)) {
      if (step.kind != StepKind::kKernel) {
        pass.row_nanoseconds += step.groups * step.shuffles_per_group / 2 +
                                step.columns.size() * step.format.bytes() / 64;
      } else {
        const int64_t height = graph.images()[graph.stages()[step.stage].first_output].size.height;
        pass.row_nanoseconds +=
            Nanoseconds(graph, graph.stages()[step.stage], plan.isa, step.units * height) /
            size.height;
      }
    }
  }
  pass.tiles.end = static_cast<int32_t>(plan.tiles.size());
  plan.passes.push_back(pass);
}

void Planner::Plan(const Graph& graph, std::span<const Storage> storage, bool in_place,
                   Schedule& plan) {
  schedule_ = &plan;
  storage_ = storage;
  const auto clear = [](auto&... lists) { (lists.clear(), ...); };
  clear(plan.passes, plan.tiles, plan.steps, plan.sources, plan.rings, plan.shuffles, plan.tables);
  ring_bytes_ = pointer_count_ = 0;

  const std::span<const ImageNode> images = graph.images();
  for (ImageId id = 0; id < std::ssize(images); ++id) {
    if (images[id].stage < 0 || storage_[id] != Storage::kSurface) continue;
    goals_.assign(1, {id, id});
    PlanPass(graph, images[id].domain, false);
  }

  // Outputs that cover the same pixels share a pass.
  const std::span<const ImageId> ids = graph.outputs();
  const auto alike = [&](ImageId a, ImageId b) {
    return images[a].written() == images[b].written() &&
           images[a].size.batches == images[b].size.batches &&
           (!plan.planar || images[a].size.channels == images[b].size.channels);
  };
  for (size_t first = 0; first < ids.size(); ++first) {
    const auto joins = [&](ImageId id) { return alike(ids[first], id); };
    if (std::ranges::any_of(ids.first(first), joins)) continue;
    goals_.clear();
    for (size_t index = first; index < ids.size(); ++index) {
      if (joins(ids[index]))
        goals_.push_back({ids[index], static_cast<int32_t>(images.size() + index)});
    }
    PlanPass(graph, images[ids[first]].written(), in_place);
  }

  const auto progress_bytes = static_cast<int64_t>(plan.steps.size() * sizeof(Progress));
  plan.rings_offset = __builtin_align_up(progress_bytes, 64);
  plan.pointers_offset = plan.rings_offset + ring_bytes_ + kOverreadBytes;
  plan.workspace_bytes = __builtin_align_up(plan.pointers_offset + pointer_count_ * 8, 128);
}

}  // namespace weft::kernel
