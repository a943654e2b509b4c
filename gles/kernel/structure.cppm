// What of a graph is compiled into its shaders. The rest reaches them as uniforms.
module;

#include <cstdint>
#include <vector>

export module weft.gles.kernel.structure;

export import weft.kernel.graph;

export namespace weft::gles::internal {

// The code that applies an operand's border. Modes that share it share a shader.
enum class BorderCode : uint8_t {
  kNone,    // Nothing beyond the edge is read.
  kClamp,   // To the nearest pixel.
  kSelect,  // The same, and then a constant takes the value's place.
  kFold,    // Reflected or wrapped.
};

// How a shader reads an image along one axis.
enum class Reading : uint8_t {
  kInPlace,
  kFixed,    // Through a map whose terms are compiled in.
  kShifted,  // Through one that adds a uniform.
  kMapped,   // Through one whose terms are all uniforms.
  kSampled,
};

// Whether the stage's s32 parameters and its tables' sizes are compiled in.
bool Unrolls(const kernel::Graph& graph, const kernel::Stage& stage);

// `slot` is one of the stage's arguments, and an image.
Reading ReadingOf(const kernel::Graph& graph, const kernel::Stage& stage, int slot, int axis);
BorderCode BorderCodeOf(const kernel::Graph& graph, const kernel::Stage& stage, int slot);

// Appends numbers that are equal for two graphs only if all of the above is.
void Describe(const kernel::Graph& graph, bool planar, std::vector<int64_t>& key);

// A graph with the traces that its shaders follow.
struct Pipeline {
  Pipeline(const kernel::Graph& graph, bool planar);

  // Those that one invocation sees.
  int ChannelsOf(kernel::ImageId image) const {
    return planar ? 1 : static_cast<int>(graph.images()[image].size.channels);
  }

  const kernel::Graph& graph;
  bool planar;  // Each channel is a plane with invocations of its own, rather than part of a pixel.
  std::vector<kernel::Trace> traces;  // By stage.
};

}  // namespace weft::gles::internal
