// The reference back end: the scalar form, one stage after another, each into a whole image.
module;

#include <span>

export module weft.kernel.reference;

export import weft.kernel.surface;

export namespace weft::kernel {

// As Execute, on the calling thread.
absl::Status ExecuteReference(const Graph& graph, std::span<const AnyView> inputs,
                              std::span<const AnyView> outputs);

}  // namespace weft::kernel
