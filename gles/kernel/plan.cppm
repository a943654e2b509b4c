// The compiled dispatches of a graph, kept by the context for every graph of the same structure.
module;

#include <cstdint>
#include <vector>

export module weft.gles.kernel.plan;

export import weft.gles.kernel.emitter;
export import weft.gles.program;

export namespace weft::gles::internal {

struct Pass {
  Group group;
  Shader shader;
  Program program;
};

struct Plan {
  Target target;
  bool planar;  // As in Pipeline.
  std::vector<Pass> passes;
};

// What a graph's plan depends on, beside its structure.
struct Demands {
  bool planar;  // As in Pipeline.
  bool tables_in_buffer;
  int64_t unaligned_pixels;  // Of the largest output whose rows are not aligned.
};

// Call it within Context::Batch. The result lasts as long as the context.
absl::StatusOr<const Plan*> PlanFor(const Context& context, const kernel::Graph& graph,
                                    const Demands& demands);

absl::Status SetTiling(const Context& context, const Tiling& tiling);

}  // namespace weft::gles::internal
