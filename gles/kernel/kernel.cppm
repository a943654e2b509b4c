// Runs write-once kernels as compute shaders. Importing it is enough: weft::Run then takes GPU
// tensors, and weft::Verify a Context.
module;

#include <concepts>
#include <span>
#include <string>

#include "tensor/status_macros.h"

export module weft.gles.kernel;

export import weft.gles.kernel.tiling;
export import weft.gles.view;
export import weft.kernel.run;
export import weft.kernel.trial;

namespace weft::gles {

// Verify's images are small, but should take the paths that large ones do.
enum class Blocks : bool { kWhereFaster, kAlways };
absl::Status ExecuteWith(const kernel::Graph& graph, std::span<const AnyView> inputs,
                         std::span<const AnyView> outputs, Blocks blocks);

absl::StatusOr<std::string> SourceOf(const kernel::Graph& graph, std::span<const AnyView> outputs);

}  // namespace weft::gles

export namespace weft::gles {

// The GLSL that `Run(function, in, out, border)` would dispatch, one shader after another.
template <class Function, class In, class Out>
absl::StatusOr<std::string> ShaderSource(const Function& function, In&& in, Out&& out,
                                         const Border& border = Border::Replicate()) {
  std::string source;
  const auto emit = [&](const kernel::Graph& graph, auto, auto outputs) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(source, SourceOf(graph, outputs));
    return absl::OkStatus();
  };
  WEFT_RETURN_IF_ERROR(kernel::WithGraph(function, in, out, border, emit));
  return source;
}

// Replaces DefaultTiling for later runs on this context, as when tuning for a GPU.
absl::Status SetTiling(const Context& context, const Tiling& tiling);

// A GPU tensor's view, for weft::Run, which finds this by argument-dependent lookup.
template <class X>
  requires std::convertible_to<X&, const AnyView&>
inline AnyView AnyViewOf(X& tensor) {
  const AnyView& view = tensor;
  return view;
}

// Submits a graph for weft::Run, which finds this in the same way.
absl::Status Execute(const kernel::Graph& graph, std::span<const AnyView> inputs,
                     std::span<const AnyView> outputs);

// The context as a back end that weft::Verify can compare with the others.
Backend BackendOf(const Context& context);

}  // namespace weft::gles
