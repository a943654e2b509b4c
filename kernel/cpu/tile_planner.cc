module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

module weft.kernel.cpu.tile_planner;

namespace weft::kernel {
namespace {

bool Reflects(BorderMode mode) {
  return mode == BorderMode::kReflect || mode == BorderMode::kReflect101;
}

// The columns of `domain` from which a border takes `columns`.
Interval Resolved(const Interval& columns, const Interval& domain, BorderMode mode) {
  if (domain.Contains(columns)) return columns;
  if (mode == BorderMode::kWrap) return domain;
  Interval sources = columns;
  if (Reflects(mode)) {
    sources.last = std::max(sources.last, 2 * domain.first - columns.first);
    sources.first = std::min(sources.first, 2 * domain.last - columns.last);
  }
  return Clamped(sources, domain);
}

// A source for rows that already have their borders.
Source FromRing(int32_t ring, int64_t column, const AxisMap& map, const Interval& taps) {
  return {.place = {.ring = ring}, .column = column, .map = map, .taps = taps, .reach = taps};
}

}  // namespace

PixelFormat TilePlanner::FormatOf(ImageId image) const {
  const ImageNode& node = graph_->images()[image];
  return {SizeOf(node.type), schedule_->planar ? 1 : node.size.channels};
}

bool TilePlanner::IsPacked(int32_t surface, ImageId image) const {
  const PixelFormat format = FormatOf(image);
  return schedule_->surfaces[surface].IsPacked(format.element_size, format.channels);
}

// A goal whose surface is its own is being computed now, and so cannot be read from there yet.
bool TilePlanner::InMemory(ImageId image) const {
  return storage_[image] == Storage::kSurface && goals_[0].surface != image;
}

int32_t TilePlanner::AddRing(const PixelFormat& format, const Interval& columns) {
  schedule_->rings.push_back({.format = format, .columns = columns, .computed = columns});
  return static_cast<int32_t>(schedule_->rings.size()) - 1;
}

int32_t TilePlanner::RingOf(ImageId image) {
  int32_t& ring = demands_[image].ring;
  if (ring == kNone) ring = AddRing(FormatOf(image), Interval::Empty());
  return ring;
}

int64_t TilePlanner::AddTable(int64_t bytes) {
  const int64_t offset = std::ssize(schedule_->tables);
  schedule_->tables.resize(offset + (bytes + 7) / 8);
  return offset;
}

void TilePlanner::AddStep(Step step, std::span<const Source> sources) {
  step.first_source = static_cast<int32_t>(schedule_->sources.size());
  step.source_count = static_cast<int32_t>(sources.size());
  for (const Source& source : sources) schedule_->sources.push_back(source);
  schedule_->steps.push_back(step);
}

Source TilePlanner::Direct(const Request& request, const Interval& rows) {
  const ImageNode& image = graph_->images()[request.image];
  const BorderMode mode = request.border.mode;
  Source source{.place = {},
                .column = request.columns.first,
                .map = request.map,
                .taps = request.taps,
                .reach = request.taps,
                .domain = image.domain[1],
                .mode = mode};
  const Interval centres = request.map(rows);
  const bool is_periodic = mode == BorderMode::kWrap && !InMemory(request.image);
  if (is_periodic || source.domain.Contains(centres + request.taps)) {
    source.domain = kBoundless;
  } else if (mode == BorderMode::kConstant || mode == BorderMode::kUndefined) {
    const PixelFormat format = FormatOf(request.image);
    const int64_t count = request.columns.size() * format.channels;
    source.constant_row = AddTable(count * format.element_size + kOverreadBytes);
    FillElements(reinterpret_cast<std::byte*>(&schedule_->tables[source.constant_row]), count,
                 format.element_size, BorderBits(request.border, image.type));
  } else if (Reflects(mode)) {
    // Wide enough that the rows needed never move backwards, which a ring could not follow.
    const int64_t beyond = std::max<int64_t>(
        {0, source.domain.first - centres.first, centres.last - source.domain.last});
    const int64_t radius = std::max(-request.taps.first, request.taps.last) + 2 * beyond;
    source.reach = {-radius, radius};
  }

  if (InMemory(request.image)) {
    source.place.surface = request.image;
    return source;
  }
  source.place.ring = RingOf(request.image);
  Ring& ring = schedule_->rings[source.place.ring];
  ring.computed = Hull(ring.computed, Resolved(request.columns, image.domain[0], mode));
  Interval& demanded = demands_[request.image].rows;
  demanded = Hull(demanded, Clamped(centres + source.reach, source.domain));
  return source;
}

Source TilePlanner::Packed(const Request& request, const Interval& rows) {
  const ImageNode& image = graph_->images()[request.image];
  const BorderMode mode = request.border.mode;
  const Extension sides{image.domain[0], mode, BorderBits(request.border, image.type)};
  const bool inside = image.domain[0].Contains(request.columns);
  if (InMemory(request.image)) {
    if (inside && !request.overreads && IsPacked(request.image, request.image)) {
      return Direct(request, rows);
    }
  } else {
    // A ring holds one border. A reader that wants another gets a copy.
    Ring& ring = schedule_->rings[RingOf(request.image)];
    if (inside || ring.sides == Extension{} || ring.sides == sides) {
      ring.columns = Hull(ring.columns, request.columns);
      if (!inside) ring.sides = sides;
      return Direct(request, rows);
    }
  }

  const Interval real = Resolved(request.columns, image.domain[0], mode);
  const Source source =
      Direct({request.image, request.border, real, {}, {}}, request.map(rows) + request.taps);
  const int32_t ring = AddRing(FormatOf(request.image), request.columns);
  AddStep({.kind = StepKind::kCopy,
           .columns = request.columns,
           .format = FormatOf(request.image),
           .targets = {Place{.ring = ring}},
           .sides = sides},
          {&source, 1});
  return FromRing(ring, request.columns.first, request.map, request.taps);
}

void TilePlanner::EndRun(const PixelFormat& format) {
  const auto alignment = static_cast<size_t>(kGroupBytes / std::gcd(kGroupBytes, format.bytes()));
  pixels_.resize(__builtin_align_up(pixels_.size(), alignment), pixels_.back());
}

int32_t TilePlanner::AddShuffle(const Source& source, const PixelFormat& format, int64_t readable) {
  const int64_t bytes = std::ssize(pixels_) * format.bytes();
  const int32_t ring = AddRing({1, 1}, Interval::Below(bytes));
  Step step{.kind = StepKind::kShuffle,
            .columns = Interval::Below(std::ssize(pixels_)),
            .format = format,
            .targets = {Place{.ring = ring}},
            .first_shuffle = std::ssize(schedule_->shuffles),
            .groups = bytes / kGroupBytes};
  step.shuffles_per_group =
      PlanShuffles(pixels_, format.bytes(), Interval::Below(readable), schedule_->shuffles);
  AddStep(step, {&source, 1});
  pixels_.clear();
  return ring;
}

// Each tap gets a run of pixels, one for each output column. The map repeats: `divisor` columns on,
// it has moved by `scale`. So taps that are `scale` apart share a run, at different starts.
Source TilePlanner::Shuffled(const Operand& operand, const Interval& columns,
                             const Interval& rows) {
  const ImageNode& image = graph_->images()[operand.image];
  const AxisMap& map = operand.maps[0];
  const auto& [taps, row_taps] = operand.taps;
  const PixelFormat format = FormatOf(operand.image);
  const bool shares = map.scale > 0 && map.divisor <= 4;
  const int64_t runs = shares ? std::min(taps.size(), map.scale) : taps.size();

  // Where the reader skips rows, only those that it reads are shuffled.
  const AxisMap& row_map = operand.maps[1];
  const int64_t fan = row_taps.size();
  const bool fans = row_map.scale > row_map.divisor * fan;
  Request request{operand.image, operand.border, map(columns) + taps, {}, {}};
  if (fans) {
    request.map = row_map;
    request.taps = row_taps;
  }
  const Interval own_rows = fans ? rows : row_map(rows) + row_taps;

  // The list of pixels can follow any border but a constant, so a surface needs no copy first.
  const BorderMode mode = operand.border.mode;
  const bool from_surface =
      InMemory(operand.image) && IsPacked(operand.image, operand.image) &&
      image.domain[0].size() * format.bytes() >= kWindowBytes &&
      (mode != BorderMode::kConstant || image.domain[0].Contains(request.columns));
  if (from_surface) request.columns = image.domain[0];
  request.overreads = !from_surface;
  Source source = from_surface ? Direct(request, own_rows) : Packed(request, own_rows);
  if (fans) source.fan = fan;
  int64_t readable = request.columns.size() * format.bytes() + (from_surface ? 0 : kWindowBytes);
  const auto offset_of = [&](int64_t column) {
    if (from_surface) Resolve(mode, image.domain[0], column);
    return (std::max(column, request.columns.first) - request.columns.first) * format.bytes();
  };

  // Taps that are close together, but far from the next output's, are first gathered together.
  const bool gathers = runs > 1 && map.scale >= 3 * runs * map.divisor && format.bytes() <= 4;
  if (gathers) {
    MapWalk centre(map, columns.first);
    for (int64_t column = 0; column < columns.size(); ++column) {
      const int64_t first = centre.Next() + taps.first;
      for (int64_t tap = 0; tap < runs; ++tap) pixels_.push_back(offset_of(first + tap));
    }

    EndRun(format);
    source = FromRing(AddShuffle(source, format, readable), 0, {}, {});
    readable = columns.size() * runs * format.bytes() + kWindowBytes;
  }

  const int64_t offsets = AddTable(taps.size() * 8);
  for (int64_t run = 0; run < runs; ++run) {
    int64_t extra = 0;
    for (int64_t tap = run; tap < taps.size(); tap += runs) {
      extra = tap / runs * map.divisor;
      schedule_->tables[offsets + tap] = (std::ssize(pixels_) + extra) * format.bytes();
    }
    MapWalk centre(map, columns.first);
    for (int64_t column = 0; column < columns.size() + extra; ++column) {
      pixels_.push_back(gathers ? (column * runs + run) * format.bytes()
                                : offset_of(centre.Next() + taps.first + run));
    }
    EndRun(format);
  }
  const int32_t ring = AddShuffle(source, format, readable);

  // The reader's pointers go to tap 0, so the ring's columns are counted from there.
  const int64_t centre = schedule_->tables[offsets - taps.first];
  for (int64_t tap = 0; tap < taps.size(); ++tap) schedule_->tables[offsets + tap] -= centre;
  Source shuffled = fans ? FromRing(ring, centre, {0, fan, -row_taps.first}, row_taps)
                         : FromRing(ring, centre, row_map, row_taps);
  shuffled.offsets = offsets - taps.first;
  return shuffled;
}

void TilePlanner::AddPositions(Step& step, int64_t units_per_pixel) {
  step.positions = AddTable(2 * step.units * 4);
  auto* const xs = reinterpret_cast<std::byte*>(&schedule_->tables[step.positions]);
  auto x = static_cast<int32_t>(step.columns.first);
  int32_t channel = 0;
  for (int64_t unit = 0; unit < step.units; ++unit) {
    __builtin_memcpy(xs + unit * 4, &x, 4);
    __builtin_memcpy(xs + (step.units + unit) * 4, &channel, 4);
    if (++channel == units_per_pixel) {
      channel = 0;
      ++x;
    }
  }
}

void TilePlanner::PlanExport(const Goal& goal) {
  const Source source = Direct({goal.image, Border::Undefined(), box_[0], {}, {}}, box_[1]);
  AddStep({.kind = StepKind::kCopy,
           .columns = box_[0],
           .format = FormatOf(goal.image),
           .targets = {Place{.surface = goal.surface}},

           .is_final = true},
          {&source, 1});
}

void TilePlanner::PlanStage(const Stage& stage) {
  const Code& code = *stage.code;
  const Interval images{stage.first_output, stage.first_output + std::ssize(code.outputs) - 1};
  const auto is_own = [&](const Goal& goal) {
    return images.Contains({goal.image, goal.image}) && !InMemory(goal.image);
  };
  const bool is_read = std::any_of(&demands_[images.first], &demands_[images.last] + 1,
                                   [](const Demand& demand) { return demand.ring != kNone; });
  if (!is_read && std::ranges::none_of(goals_, is_own)) return;

  const int64_t units_per_pixel = code.whole_pixels ? 1 : FormatOf(stage.first_output).channels;
  const int64_t lanes = stage.simd(schedule_->isa).lanes;
  Step step{.kind = StepKind::kKernel,
            .columns = Interval::Empty(),
            .stage = static_cast<int32_t>(&stage - graph_->stages().data())};
  Interval rows = Interval::Empty();
  const bool may_write = !is_read && !in_place_ && box_[0].size() * units_per_pixel >= lanes;
  for (const Goal& goal : goals_) {
    if (!is_own(goal)) continue;
    Place& target = step.targets[goal.image - images.first];
    if (may_write && target.surface == kNone && IsPacked(goal.surface, goal.image) &&
        std::ranges::count(goals_, goal.image, &Goal::image) == 1) {
      target.surface = goal.surface;
      step.is_final = true;
      step.columns = box_[0];
      rows = box_[1];
    } else {
      PlanExport(goal);
    }
  }
  for (ImageId image = stage.first_output; image <= images.last; ++image) {
    Place& target = step.targets[image - images.first];
    if (target.surface != kNone) continue;
    target.ring = RingOf(image);
    step.columns = Hull(step.columns, schedule_->rings[target.ring].computed);
    rows = Hull(rows, demands_[image].rows);
  }

  // With less than a vector of work, a kernel does a whole one within rings that have room for it.
  const bool is_short = step.columns.size() * units_per_pixel < lanes;
  step.units = std::max(step.columns.size() * units_per_pixel, lanes);
  for (const Place& target : std::span(step.targets).first(images.size())) {
    if (target.ring == kNone) continue;
    Ring& ring = schedule_->rings[target.ring];
    ring.computed = step.columns;
    ring.columns = Hull(ring.columns, step.columns);
    ring.least_bytes = step.units * ring.format.bytes() / units_per_pixel;
  }
  if (code.takes_position ||
      std::ranges::count(code.arguments, ArgumentKind::kSamples, &ArgumentSpec::kind) > 0) {
    AddPositions(step, units_per_pixel);
  }

  const size_t first_feeder = schedule_->steps.size();
  union Sources {
    Sources() {}
    Source each[kMaxArguments];
  } sources;
  size_t count = 0;
  for (size_t slot = 0; const Operand& operand : graph_->operands(stage)) {
    if (code.arguments[slot++].kind != ArgumentKind::kTaps) continue;
    Source& source = sources.each[count++];
    if (!operand.maps[0].is_shift() && !stage.reads_pairs) {
      source = Shuffled(operand, step.columns, rows);
      continue;
    }
    Interval taps = operand.taps[0];
    if (stage.reads_pairs) taps = {taps.first & ~int64_t{1}, taps.last | 1};
    const Interval centres = operand.maps[0](step.columns);
    source = Packed(
        {operand.image, operand.border, centres + taps, operand.maps[1], operand.taps[1], is_short},
        rows);
    // Constant rows start at the first tap, and the pointers go to the centre.
    source.column = centres.first;
    source.offsets = AddTable(taps.size() * 8) - taps.first;
    const int64_t pixel_bytes = FormatOf(operand.image).bytes();
    source.constant_skip = -taps.first * pixel_bytes;
    for (int64_t tap = taps.first; tap <= taps.last; ++tap) {
      schedule_->tables[source.offsets + tap] = tap * pixel_bytes;
    }
  }
  AddStep(step, {sources.each, count});
  // The feeders were added before their readers, and belong after them.
  std::reverse(schedule_->steps.begin() + static_cast<ptrdiff_t>(first_feeder),
               schedule_->steps.end());
}

Stretch TilePlanner::Plan(const Graph& graph, std::span<const Storage> storage,
                          std::span<const Goal> goals, const Box& box, bool in_place,
                          Schedule& schedule) {
  graph_ = &graph;
  schedule_ = &schedule;
  storage_ = storage;
  goals_ = goals;
  box_ = box;
  in_place_ = in_place;
  demands_.assign(graph.images().size(), {});

  const auto first = static_cast<int32_t>(schedule.steps.size());
  for (const Goal& goal : goals) {
    if (InMemory(goal.image)) PlanExport(goal);
  }
  for (size_t index = graph.stages().size(); index-- > 0;) PlanStage(graph.stages()[index]);

  const auto end = static_cast<int32_t>(schedule.steps.size());
  for (int32_t index = first; index < end; ++index) {
    for (const Place& target : schedule.steps[index].targets) {
      if (target.ring != kNone) schedule.rings[target.ring].producer = index;
    }
  }
  return {first, end};
}

}  // namespace weft::kernel
