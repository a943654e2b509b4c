// The CPU back end. It runs a whole graph a few rows at a time, so that intermediates stay in
// cache.
module;

#include <span>

export module weft.kernel.cpu;

export import weft.kernel.graph;
export import weft.tensor.any_view;

export namespace weft::kernel {

// Computes `outputs` with the active instruction set, on the calling thread's executor. The views
// must be valid, and those for which `graph` was built.
absl::Status Execute(const Graph& graph, std::span<const AnyView> inputs,
                     std::span<const AnyView> outputs);

}  // namespace weft::kernel
