// Writes the GLSL that computes pixels of a group's images, from its stages' traces.
module;

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>

export module weft.gles.kernel.evaluator;

export import weft.gles.kernel.memory;

export namespace weft::gles::internal {

class Evaluator {
 public:
  struct Options {
    bool in_block;  // The interior's path, on which only samples meet a border.
    bool tables_in_buffer;
  };

  // Images that are not among `stored` are computed where they are read.
  Evaluator(const Pipeline& pipeline, std::span<const Stored> stored, const Options& options,
            Writer& writer, Arithmetic& arithmetic, Memory& memory)
      : pipeline_(pipeline),
        graph_(pipeline.graph),
        stored_(stored),
        options_(options),
        writer_(writer),
        arithmetic_(arithmetic),
        memory_(memory) {}

  // Writes each of a stage's loops once for all of `pixels`. A stage that has loops can be computed
  // only after that, and only there.
  void WriteLoops(int32_t stage, std::span<const Point> pixels);

  Number Computed(kernel::ImageId image, const Point& at, int channel);

 private:
  // One unit of a stage's output.
  struct Site {
    int32_t stage;
    Point at;
    int channel;
    std::map<kernel::NodeId, Number> values = {};
  };

  Site& SiteOf(int32_t stage, const Point& at, int channel);
  const Number& Evaluate(kernel::NodeId goal, Site& site);
  Number Compute(const kernel::Node& node, const Site& site);
  Number Read(const kernel::Node& node, const Site& site, std::span<const Number> where);
  Number LookUp(DataType type, int32_t operand, const Number& index);
  Term CoordinateOf(kernel::Coordinate which, const Site& site);
  size_t WriteLoops(std::span<Site* const> sites, size_t slot, int depth);

  const Pipeline& pipeline_;
  const kernel::Graph& graph_;
  std::span<const Stored> stored_;
  Options options_;
  Writer& writer_;
  Arithmetic& arithmetic_;
  Memory& memory_;
  std::map<std::string, Site> sites_;
};

}  // namespace weft::gles::internal
