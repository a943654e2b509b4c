module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tensor/status_macros.h"

module weft.kernel.cpu.schedule_cache;

import weft.tensor.out_of_memory;

namespace weft::kernel {
namespace {

// Tensors this large push each other out of any usual last-level cache. Writing around it then
// saves reading each line of the output first.
constexpr int64_t kLeastStreamedBytes = 16 << 20;

bool HasStrides(const Surface& surface, const AnyView& view) {
  return ImageStrides::Of(view.geometry()) == surface;
}

bool ReadsAlike(const Operand& a, const Operand& b) {
  return a.image == b.image &&
         (a.image == kNoImage || (a.border == b.border && a.maps == b.maps && a.taps == b.taps));
}

}  // namespace

Traffic TrafficOf(std::span<const AnyView> inputs, std::span<const AnyView> outputs) {
  const auto bytes_of = [](std::span<const AnyView> views) {
    double bytes = 0;
    for (const AnyView& view : views)
      bytes += static_cast<double>(view.shape().element_count()) * SizeOf(view.type());
    return bytes;
  };
  const double written = bytes_of(outputs);
  if (written + bytes_of(inputs) < kLeastStreamedBytes) return Traffic::kCached;
  return 4 * written < kLeastStreamedBytes ? Traffic::kLargeInput : Traffic::kLargeOutput;
}

bool ScheduleCache::Entry::Suits(const Graph& graph, std::span<const AnyView> in,
                                 std::span<const AnyView> out) const {
  const std::span<const Surface> surfaces = schedule.surfaces;
  return std::ranges::equal(stages, graph.stages()) && std::ranges::equal(images, graph.images()) &&
         std::ranges::equal(outputs, graph.outputs()) &&
         std::ranges::equal(operands, graph.operands(), ReadsAlike) &&
         std::ranges::equal(surfaces.first(in.size()), in, HasStrides) &&
         std::ranges::equal(surfaces.last(out.size()), out, HasStrides);
}

absl::Status ScheduleCache::PlaceSurfaces(const Graph& graph, std::span<const AnyView> inputs,
                                          std::span<const AnyView> outputs, Entry& entry) {
  const std::span<const ImageNode> images = graph.images();
  std::vector<Surface>& surfaces = entry.schedule.surfaces;
  surfaces.resize(images.size() + outputs.size());
  std::ranges::transform(inputs, surfaces.begin(), Surface::Of);
  std::ranges::transform(outputs, &surfaces[images.size()], Surface::Of);

  int64_t total = 1;  // Even an empty image needs an address to count from.
  for (size_t id = inputs.size(); id < images.size() && total >= 0; ++id) {
    const int64_t bytes =
        entry.storage[id] == Storage::kSurface ? Surface::BytesFor(images[id]) : 0;
    if (bytes < 0 || __builtin_add_overflow(total, bytes, &total)) total = -1;
  }
  if (total < 0 || total > whole_image_bytes_) {
    WEFT_ASSIGN_OR_RETURN(whole_images_, AlignedBytes::Allocate(total));
    whole_image_bytes_ = total;
  }
  std::byte* memory = whole_images_.data();
  for (size_t id = inputs.size(); id < images.size(); ++id) {
    if (entry.storage[id] != Storage::kSurface) continue;
    surfaces[id] = Surface::Over(memory, images[id], entry.schedule.planar);
    memory += Surface::BytesFor(images[id]);
  }
  return absl::OkStatus();
}

absl::StatusOr<const Schedule*> ScheduleCache::For(const Graph& graph,
                                                   std::span<const AnyView> inputs,
                                                   std::span<const AnyView> outputs, bool in_place,
                                                   int isa) {
  for (size_t age = 1; age <= entries_.size(); ++age) {
    Entry& entry = entries_[(oldest_ - age) % entries_.size()];
    if (entry.in_place != in_place || entry.schedule.isa != isa ||
        !entry.Suits(graph, inputs, outputs))
      continue;
    WEFT_RETURN_IF_ERROR(PlaceSurfaces(graph, inputs, outputs, entry));
    return &entry.schedule;
  }

  Entry& entry = entries_[oldest_++ % entries_.size()];
  entry.outputs.clear();  // It suits nothing until it is complete.
  Schedule& schedule = entry.schedule;
  schedule.isa = isa;
  schedule.traffic = TrafficOf(inputs, outputs);
  // Whole pixels are transposed much faster than one channel is picked out of them.
  const auto is_interleaved = [](const AnyView& view) {
    const int64_t channels = view.geometry().feature_shape().channels;
    return channels > 1 && Surface::Of(view).IsPacked(SizeOf(view.type()), channels);
  };
  schedule.planar = Surface::Of(outputs[0]).x == SizeOf(outputs[0].type()) &&
                    std::ranges::none_of(inputs, is_interleaved) &&
                    std::ranges::none_of(graph.stages(), [](const Stage& stage) {
                      return stage.code->whole_pixels;
                    });
  ChooseStorage(graph, entry.storage);
  WEFT_RETURN_IF_ERROR(PlaceSurfaces(graph, inputs, outputs, entry));
  absl::Status planned = UnlessOutOfMemory("the plan of a row", [&] {
    planner_.Plan(graph, entry.storage, in_place, schedule);
    return absl::OkStatus();
  });
  if (!planned.ok()) {
    planner_ = {};  // It stopped half-way.
    return planned;
  }

  const auto keep = [](auto& copy, auto original) {
    copy.assign(original.begin(), original.end());
  };
  keep(entry.images, graph.images());
  keep(entry.stages, graph.stages());
  keep(entry.operands, graph.operands());
  keep(entry.outputs, graph.outputs());
  entry.in_place = in_place;
  return &schedule;
}

}  // namespace weft::kernel
