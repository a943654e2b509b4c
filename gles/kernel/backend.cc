module;

#include <cstdint>
#include <vector>

#include "tensor/status_macros.h"

module weft.gles.kernel;

import weft.gles.mapping;

namespace weft::gles {
namespace {

// The whole of a tensor's memory, guards included.
Geometry BytesOf(const kernel::GuardedTensor& tensor) {
  return Geometry::Dense({tensor.memory.size()}, 1);
}

absl::StatusOr<std::vector<AnyView>> Send(const Context& context,
                                          const std::vector<kernel::GuardedTensor>& tensors) {
  std::vector<AnyView> views;
  for (const kernel::GuardedTensor& tensor : tensors) {
    WEFT_ASSIGN_OR_RETURN(const Buffer buffer, Buffer::Create(context, std::ssize(tensor.memory)));
    WEFT_RETURN_IF_ERROR(Upload({tensor.memory.data(), DataType::kU8, BytesOf(tensor)},
                                {buffer, 0, DataType::kU8, BytesOf(tensor)}));
    views.emplace_back(buffer, tensor.offset, tensor.type, tensor.geometry);
  }
  return views;
}

absl::Status Fetch(const std::vector<AnyView>& views, std::vector<kernel::GuardedTensor>& tensors) {
  for (auto view = views.begin(); kernel::GuardedTensor& tensor : tensors) {
    WEFT_RETURN_IF_ERROR(Download({view++->buffer(), 0, DataType::kU8, BytesOf(tensor)},
                                  {tensor.memory.data(), DataType::kU8, BytesOf(tensor)}));
  }
  return absl::OkStatus();
}

}  // namespace

Backend BackendOf(const Context& context) {
  const auto run = [context](kernel::Trial& trial) -> absl::Status {
    kernel::Graph graph;
    trial.Build(graph, /*on_gpu=*/true);
    WEFT_RETURN_IF_ERROR(graph.status());
    WEFT_ASSIGN_OR_RETURN(const std::vector<AnyView> inputs, Send(context, trial.inputs));
    WEFT_ASSIGN_OR_RETURN(const std::vector<AnyView> outputs, Send(context, trial.outputs));
    WEFT_RETURN_IF_ERROR(ExecuteWith(graph, inputs, outputs, Blocks::kAlways));
    WEFT_RETURN_IF_ERROR(Fetch(inputs, trial.inputs));
    return Fetch(outputs, trial.outputs);
  };
  return {absl::StrCat("GLES (", context.renderer(), ")"), run};
}

}  // namespace weft::gles
