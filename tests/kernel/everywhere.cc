module;

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

module weft.tests.kernel.everywhere;

import weft.iterate.copy;
import weft.iterate.isa;
import weft.tests.reliability.fenced;

namespace weft {
namespace {

kernel::GuardedTensor Snapshot(const AnyView& view) {
  const ByteRange span = view.geometry().Span(SizeOf(view.type()));
  return {{view.bytes() + span.begin, view.bytes() + span.end},
          -span.begin,
          view.type(),
          view.geometry()};
}

absl::Status RunOn(const Backend& backend, kernel::Trial trial, std::vector<double>& values) {
  WEFT_ASSIGN_OR_RETURN(const std::vector<ImageInfo> results, trial.Results());
  for (const ImageInfo& result : results) {
    const Shape shape = result.size.In(Layout::kNhwc);
    const int size = SizeOf(result.type);
    trial.outputs.push_back({std::vector<std::byte>(shape.element_count() * size), 0, result.type,
                             Geometry::Dense(shape, size, Layout::kNhwc)});
  }
  const Shape shape = trial.outputs[0].geometry.shape;
  values.assign(shape.element_count(), 99);
  const AnyView as_doubles = View<double>(values.data(), shape, Layout::kNhwc);
  WEFT_RETURN_IF_ERROR(Copy(as_doubles, trial.outputs[0].view()));
  const std::vector<kernel::GuardedTensor> inputs = trial.inputs;
  WEFT_RETURN_IF_ERROR(backend.run(trial));
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (trial.inputs[index].memory != inputs[index].memory)
      return absl::InternalError("wrote to an input");
  }
  return Copy(trial.outputs[0].view(), as_doubles);
}

absl::Status RunFenced(kernel::Trial& trial, FenceSide side) {
  kernel::Graph graph;
  trial.Build(graph, false);
  WEFT_RETURN_IF_ERROR(graph.status());
  std::deque<Fenced> fences;
  const auto fenced = [&](std::vector<kernel::GuardedTensor>& tensors) {
    std::vector<AnyView> views(tensors.size());
    for (size_t index = 0; index < views.size(); ++index) {
      views[index] = fences.emplace_back(tensors[index].view(), side).view();
    }
    return views;
  };
  return kernel::Execute(graph, fenced(trial.inputs), fenced(trial.outputs));
}

}  // namespace

std::vector<Backend> FencedBackends() {
  std::vector<Backend> backends;
  for (const Isa isa : SupportedIsas()) {
    for (const FenceSide side : {FenceSide::kStart, FenceSide::kEnd}) {
      backends.push_back({absl::StrCat(isa, " between guard pages"), [=](kernel::Trial& trial) {
                            const ScopedIsa scope(isa);
                            return RunFenced(trial, side);
                          }});
    }
  }
  return backends;
}

VerifyOptions Everywhere(std::vector<int64_t> channels) {
  VerifyOptions options{.channels = std::move(channels), .backends = FencedBackends()};
  for (Backend& device : DeviceBackends()) options.backends.push_back(std::move(device));
  return options;
}

std::vector<Outcome> RunErased(kernel::AnyPipeline pipeline, std::span<const AnyView> inputs,
                               const Border& border) {
  kernel::Trial trial{pipeline, border, inputs[0].geometry().feature_shape()};
  for (const AnyView& input : inputs) trial.inputs.push_back(Snapshot(input));
  std::vector<Outcome> outcomes;
  for (const auto& backends : {{ReferenceBackend()}, CpuBackends(), Everywhere().backends}) {
    for (const Backend& backend : backends) {
      Outcome& outcome = outcomes.emplace_back();
      outcome.backend = backend.name;
      outcome.status = RunOn(backend, trial, outcome.values);
    }
  }
  return outcomes;
}

absl::Status AllGive(const std::vector<Outcome>& outcomes, const std::vector<double>& expected,
                     double tolerance) {
  for (const auto& [backend, status, values] : outcomes) {
    if (!status.ok()) return absl::InternalError(absl::StrCat(backend, ": ", status.message()));
    if (values.size() != expected.size()) {
      return absl::InternalError(
          absl::StrCat(backend, " gave ", values.size(), " values for ", expected.size()));
    }
    for (size_t index = 0; index < values.size(); ++index) {
      const double got = values[index];
      const double want = expected[index];
      const bool near = std::isfinite(want) && std::abs(got - want) <= tolerance * std::abs(want);
      if (got == want || near || (std::isnan(got) && std::isnan(want))) continue;
      return absl::InternalError(absl::StrCat(backend, " gave ", got, " for ", want, " at index ",
                                              index, ", off by ", got - want));
    }
  }
  return absl::OkStatus();
}

}  // namespace weft
