// Divides a graph into passes and tiles, and lays out their memory.
module;

#include <cstdint>
#include <span>
#include <vector>

export module weft.kernel.cpu.planner;

export import weft.kernel.cpu.tile_planner;

export namespace weft::kernel {

// About how long `units` of a stage take on one core.
int64_t Nanoseconds(const Graph& graph, const Stage& stage, int isa, int64_t units);

// Decides how each image is kept. Few graphs have an intermediate that is whole in memory.
void ChooseStorage(const Graph& graph, std::vector<Storage>& storage);

// It keeps its working lists from one plan to the next.
class Planner {
 public:
  // Makes `plan`, whose surfaces and first members are set, do the work of `graph`.
  void Plan(const Graph& graph, std::span<const Storage> storage, bool in_place, Schedule& plan);

 private:
  void PlanPass(const Graph& graph, const Box& box, bool in_place);
  int64_t EdgeColumns(const Graph& graph, const Interval& columns) const;
  Tile ChooseBand(const Stretch& steps, const Interval& rows) const;
  void LayOut(const Graph& graph, const Tile& tile, Pass& pass);

  Schedule* schedule_;
  TilePlanner tiles_;
  std::span<const Storage> storage_;
  std::vector<Goal> goals_;
  std::vector<Progress> progress_;
  std::vector<int64_t> most_rows_;

  int64_t ring_bytes_;
  int64_t pointer_count_;
};

}  // namespace weft::kernel
