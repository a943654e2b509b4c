// Works out the steps and rings that compute some columns of some images.
module;

#include <cstdint>
#include <span>
#include <vector>

export module weft.kernel.cpu.tile_planner;

export import weft.kernel.cpu.schedule;

export namespace weft::kernel {

// An image to compute, and the surface that receives it.
struct Goal {
  ImageId image;
  int32_t surface;
};

// How an image of the graph is kept.
enum class Storage : uint8_t {
  kRing,
  kPeriodicRing,  // A ring that can also compute the rows of a wrapped border.
  kSurface,
};

// It goes backwards from the goals, so that each stage knows all that its readers need.
class TilePlanner {
 public:
  // Appends to `schedule` the steps that compute `box` of the goals. With `in_place`, no kernel
  // writes straight to a surface.
  Stretch Plan(const Graph& graph, std::span<const Storage> storage, std::span<const Goal> goals,
               const Box& box, bool in_place, Schedule& schedule);

 private:
  // What a step wants of an image.
  struct Request {
    ImageId image;
    Border border;
    Interval columns;
    AxisMap map;  // Along y, as are the taps.
    Interval taps;
    bool overreads = false;
  };

  // What the steps planned so far need of an image.
  struct Demand {
    int32_t ring = kNone;
    Interval rows = Interval::Empty();
  };

  PixelFormat FormatOf(ImageId image) const;
  bool IsPacked(int32_t surface, ImageId image) const;
  bool InMemory(ImageId image) const;
  int32_t AddRing(const PixelFormat& format, const Interval& columns);
  int32_t RingOf(ImageId image);
  int64_t AddTable(int64_t bytes);
  void AddStep(Step step, std::span<const Source> sources);

  void PlanStage(const Stage& stage);

  void PlanExport(const Goal& goal);
  void AddPositions(Step& step, int64_t units_per_pixel);

  // Each gives a source from which `request` can be read, adding the steps that this takes.
  Source Direct(const Request& request, const Interval& rows);
  Source Packed(const Request& request, const Interval& rows);
  Source Shuffled(const Operand& operand, const Interval& columns, const Interval& rows);

  // Pads `pixels_` to whole groups. Most loads from the next run are then aligned too.
  void EndRun(const PixelFormat& format);
  // Adds a step that puts `pixels_` side by side, and empties that list. Returns the step's ring.
  int32_t AddShuffle(const Source& source, const PixelFormat& format, int64_t readable);

  const Graph* graph_;
  Schedule* schedule_;
  std::span<const Storage> storage_;
  std::span<const Goal> goals_;
  Box box_;
  bool in_place_;
  std::vector<Demand> demands_;
  std::vector<int64_t> pixels_;
};

}  // namespace weft::kernel
