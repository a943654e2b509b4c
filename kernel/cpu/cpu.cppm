// The CPU back end. It runs a whole graph a few rows at a time, so that intermediates stay in
// cache.
module;

#include <span>

export module weft.kernel.cpu;

export import weft.kernel.graph;
export import weft.tensor.any_view;

export namespace weft::kernel {

absl::Status Execute(const Graph& graph, std::span<const AnyView> inputs,
                     std::span<const AnyView> outputs);

}  // namespace weft::kernel
