// Divides a graph into passes and tiles, and lays out their memory.
module;

#include <cstdint>
#include <span>
#include <vector>

export module weft.kernel.cpu.planner;

export import weft.kernel.cpu.tile_planner;
import weft.tensor.memory;

export namespace weft::kernel {

// About how long `units` of a stage take on one core.
int64_t Nanoseconds(const Graph& graph, const Stage& stage, int isa, int64_t units);

class Planner {
 public:
  // The result lasts until the next call.
  absl::StatusOr<const Schedule*> Plan(const Graph& graph, std::span<const AnyView> inputs,
                                       std::span<const AnyView> outputs, bool in_place, int isa);

 private:
  // Decides which intermediates must be whole in memory, and returns their bytes, or -1 if those
  // cannot be counted. Most graphs have none.
  int64_t ChooseStorage(const Graph& graph);
  void PlanPass(const Graph& graph, const Box& box, bool in_place);
  int64_t EdgeColumns(const Graph& graph, const Interval& columns) const;
  Tile ChooseBand(const Stretch& steps, const Interval& rows) const;
  void LayOut(const Tile& tile, Pass& pass);

  Schedule schedule_;
  TilePlanner tiles_;
  std::vector<Storage> storage_;
  std::vector<Goal> goals_;
  std::vector<Progress> progress_;
  std::vector<int64_t> most_rows_;
  AlignedBytes whole_images_;
  int64_t whole_image_bytes_ = 0;
  int64_t ring_bytes_;
  int64_t pointer_count_;
};

}  // namespace weft::kernel
