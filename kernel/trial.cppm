// One run of a pipeline on made-up tensors, as Verify hands it to each back end.
module;

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

export module weft.kernel.trial;

export import weft.kernel.image;

export namespace weft::kernel {

// A pipeline with its types erased.
using AnyPipeline = absl::FunctionRef<std::vector<AnyImage>(std::span<const AnyImage>)>;

// A callable for an AnyPipeline. It refers to `function`.
template <KernelElement... In, class Function>
auto Erase(const Function& function) {
  return [&](std::span<const AnyImage> images) {
    const AnyImage* next = images.data();
    const auto result = std::apply(function, std::tuple<Image<In>...>{next++->As<In>()...});
    if constexpr (std::derived_from<decltype(result), AnyImage>) {
      return std::vector<AnyImage>{result};
    } else {
      return std::apply([](const auto&... each) { return std::vector<AnyImage>{each...}; }, result);
    }
  };
}

// A tensor in the midst of guard bytes.
struct GuardedTensor {
  std::vector<std::byte> memory;
  int64_t offset;  // Of element (0, 0, ...).
  DataType type;
  Geometry geometry;

  inline AnyView view() { return {memory.data() + offset, type, geometry}; }
};

// A pipeline and the tensors to run it on. A copy has memory of its own.
struct Trial {
  AnyPipeline pipeline;
  Border border;
  FeatureShape output_size;
  std::vector<GuardedTensor> inputs = {};
  std::vector<GuardedTensor> outputs = {};

  // Builds the graph that Run would for these tensors, and returns the pipeline's results.
  std::vector<AnyImage> Build(Graph& graph, bool on_gpu) const {
    graph.Reset(border, output_size, on_gpu);
    std::vector<AnyImage> images;
    images.reserve(inputs.size());
    for (const GuardedTensor& input : inputs) {
      images.emplace_back(&graph, graph.AddInput(input.type, input.geometry));
    }
    images = pipeline(images);
    for (size_t index = 0; index < outputs.size(); ++index) {
      graph.AddOutput(images[index].id(), outputs[index].type, outputs[index].geometry);
    }
    return images;
  }

  // The outputs that these inputs call for, or the reason for which the pipeline refuses them.
  absl::StatusOr<std::vector<ImageInfo>> Results() const {
    Graph graph;
    std::vector<ImageInfo> results;
    for (const AnyImage& image : Build(graph, /*on_gpu=*/false)) {
      results.push_back({image.type(), image.size()});
    }
    if (!graph.status().ok()) return graph.status();
    return results;
  }
};

}  // namespace weft::kernel

export namespace weft {

// Something for Verify to check. `run` computes a trial's outputs, in their memory.
struct Backend {
  std::string name;
  std::function<absl::Status(kernel::Trial&)> run;
};

}  // namespace weft
