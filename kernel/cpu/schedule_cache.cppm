// A thread's latest schedules. A loop over frames asks for the same few again and again, and on a
// small image planning takes longer than the work.
module;

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

export module weft.kernel.cpu.schedule_cache;

export import weft.kernel.cpu.planner;
import weft.tensor.memory;

export namespace weft::kernel {

// Goes by the number of bytes in all the tensors.
Traffic TrafficOf(std::span<const AnyView> inputs, std::span<const AnyView> outputs);

// Gives the schedule for a run, and owns its intermediates that are whole in memory.
class ScheduleCache {
 public:
  // The result lasts until the next call.
  absl::StatusOr<const Schedule*> For(const Graph& graph, std::span<const AnyView> inputs,
                                      std::span<const AnyView> outputs, bool in_place, int isa);

 private:
  // A schedule, and all that it depends on: everything but addresses and the parameters' values.
  struct Entry {
    std::vector<ImageNode> images;
    std::vector<Stage> stages;
    std::vector<Operand> operands;
    std::vector<ImageId> outputs;
    bool in_place;
    std::vector<Storage> storage;
    Schedule schedule;

    bool Suits(const Graph& graph, std::span<const AnyView> in, std::span<const AnyView> out) const;
  };

  absl::Status PlaceSurfaces(const Graph& graph, std::span<const AnyView> inputs,
                             std::span<const AnyView> outputs, Entry& entry);

  std::array<Entry, 8> entries_;
  size_t oldest_ = 0;
  Planner planner_;
  AlignedBytes whole_images_;
  int64_t whole_image_bytes_ = 0;
};

}  // namespace weft::kernel
