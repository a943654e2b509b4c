module;

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "tensor/status_macros.h"

module weft.kernel.verify;

import weft.iterate.isa;
import weft.kernel.cpu;
import weft.kernel.made_up;
import weft.kernel.reference;

namespace weft {
namespace {

using kernel::GuardedTensor;
using kernel::Trial;

// `at` is (x, y, channel, batch).
int64_t OffsetOf(const GuardedTensor& tensor, const Coordinates& at) {
  const Geometry& geometry = tensor.geometry;
  return tensor.offset + ByteOffset(FeatureCoordinates(geometry.layout, at[3], at[2], at[1], at[0]),
                                    geometry.strides);
}

double ValueAt(const GuardedTensor& tensor, const Coordinates& at) {
  return VisitType(tensor.type, [&]<class T>(std::type_identity<T>) {
    T value;
    std::memcpy(&value, &tensor.memory[OffsetOf(tensor, at)], sizeof(T));
    return static_cast<double>(value);
  });
}

Shape ExtentsOf(const GuardedTensor& tensor) {
  return tensor.geometry.feature_shape().In(Layout::kNchw);
}

double GreatestFloat(const Trial& trial) {
  double greatest = 0;
  for (const auto* tensors : {&trial.inputs, &trial.outputs}) {
    for (const GuardedTensor& tensor : *tensors) {
      const Shape shape = ExtentsOf(tensor);
      for (int64_t index = 0; IsFloat(tensor.type) && index < shape.element_count(); ++index) {
        const double size = std::abs(ValueAt(tensor, shape.CoordinatesOf(index)));
        if (std::isfinite(size)) greatest = std::max(greatest, size);
      }
    }
  }
  return greatest;
}

std::string Around(std::string_view title, const GuardedTensor& tensor, const Coordinates& centre) {
  std::string text = absl::StrCat(title, ":\n");
  const Shape shape = ExtentsOf(tensor);
  for (int dy = -2; dy <= 2; ++dy) {
    for (int dx = -2; dx <= 2; ++dx) {
      const Coordinates at = centre + Coordinates{dx, dy};
      const std::string value =
          shape.Contains(at) ? absl::StrFormat("%.10g", ValueAt(tensor, at)) : ".";
      absl::StrAppendFormat(&text, "%14s", at == centre ? "[" + value + "]" : value + " ");
    }
    text += '\n';
  }
  return text;
}

std::string Describe(const Trial& trial) {
  std::string text = absl::StrCat("border ", trial.border);
  for (const GuardedTensor& input : trial.inputs) {
    absl::StrAppend(&text, "; input ", input.type, " ", input.geometry);
  }
  for (const GuardedTensor& output : trial.outputs) {
    absl::StrAppend(&text, "; output ", output.type, " ", output.geometry);
  }
  return text;
}

template <class Executor>
absl::Status RunOnHost(Trial& trial, Executor execute) {
  kernel::Graph graph;
  trial.Build(graph, false);
  WEFT_RETURN_IF_ERROR(graph.status());
  const auto views = [](std::vector<GuardedTensor>& tensors) {
    std::vector<AnyView> all(tensors.size());
    std::ranges::transform(tensors, all.begin(), &GuardedTensor::view);
    return all;
  };
  return execute(graph, views(trial.inputs), views(trial.outputs));
}

// Says in `report` how `actual` differs from `expected`, if it does. It spoils `actual`.
void CompareTrials(const Trial& expected, Trial& actual, double greatest,
                   const VerifyOptions& options, Report& report) {
  for (size_t index = 0; index < expected.inputs.size(); ++index) {
    if (actual.inputs[index].memory == expected.inputs[index].memory) continue;
    report.failure = absl::StrCat("wrote to input ", index + 1);
    return;
  }
  for (size_t index = 0; index < expected.outputs.size(); ++index) {
    const GuardedTensor& want = expected.outputs[index];
    GuardedTensor& got = actual.outputs[index];
    if (got.memory == want.memory) continue;
    report.output = static_cast<int>(index);
    // A last digit of binary16 is far more than any tolerance meant for floats.
    const double step = want.type == DataType::kF16 ? 0x1p-10 : 0;
    const Shape shape = ExtentsOf(want);
    for (int64_t element = 0; element < shape.element_count(); ++element) {
      const Coordinates at = shape.CoordinatesOf(element);
      const double a = ValueAt(want, at);
      const double b = ValueAt(got, at);
      const double tolerance = IsFloat(want.type)
                                   ? options.float_tolerance * greatest + step * std::abs(a)
                                   : static_cast<double>(options.integer_tolerance);
      if (a == b || (std::isfinite(a) && std::abs(a - b) <= tolerance) ||
          (std::isnan(a) && std::isnan(b))) {
        continue;
      }
      report.failure = absl::StrFormat(
          "gave %.10g for %.10g in output %d at (x, y, channel, batch) = (%d, %d, %d, %d)", b, a,
          index + 1, at[0], at[1], at[2], at[3]);
      report.at = at;
      report.expected = a;
      report.actual = b;
      for (int number = 1; const GuardedTensor& input : expected.inputs) {
        report.neighbourhood += Around(absl::StrCat("input ", number++), input, at);
      }
      report.neighbourhood += Around("expected", want, at) + Around("actual", got, at);
      return;
    }
    for (int64_t element = 0; element < shape.element_count(); ++element) {
      const int64_t offset = OffsetOf(want, shape.CoordinatesOf(element));
      std::memcpy(&got.memory[offset], &want.memory[offset], SizeOf(want.type));
    }
    if (const auto stray = std::ranges::mismatch(got.memory, want.memory).in1;
        stray != got.memory.end()) {
      report.failure =
          absl::StrCat("wrote outside output ", index + 1, ", ",
                       stray - got.memory.begin() - got.offset, " bytes from its first element");
      return;
    }
  }
}

// A trial that the pipeline accepts, or the last reason for which it refused one.
absl::StatusOr<Trial> MakeUpTrial(kernel::AnyPipeline pipeline, std::span<const DataType> types,
                                  FeatureShape size, const Border& border,
                                  const VerifyOptions& options, kernel::Random& random) {
  if (size.width * size.height < 1000 && random.OneIn(4)) size.batches = 2;
  const bool extreme = random.OneIn(3);
  Padding margin;
  if (random.OneIn(5))
    margin = {random.Below(4), random.Below(4), random.Below(4), random.Below(4)};

  absl::Status refusal = absl::InvalidArgumentError("options.channels is empty");
  const size_t start = random.Next();
  for (size_t attempt = 0; attempt < options.channels.size(); ++attempt) {
    size.channels = options.channels[(start % 1024 + attempt) % options.channels.size()];
    Trial trial{pipeline, border, size};
    for (int index = 0; const DataType type : types) {
      const FeatureShape own = options.input_size ? options.input_size(index++, size) : size;
      trial.inputs.push_back(kernel::MakeUpTensor(type, own, margin, extreme, random));
    }
    const absl::StatusOr<std::vector<ImageInfo>> results = trial.Results();
    refusal = results.status();
    if (!results.ok()) continue;
    for (const ImageInfo& result : *results) {
      trial.outputs.push_back(kernel::MakeUpTensor(result.type, result.size, {}, false, random));
    }
    return trial;
  }
  return refusal;
}

}  // namespace

Backend ReferenceBackend() {
  return {"reference", [](Trial& trial) { return RunOnHost(trial, kernel::ExecuteReference); }};
}

std::vector<Backend> CpuBackends() {
  std::vector<Backend> backends;
  for (const Isa isa : SupportedIsas()) {
    backends.push_back({ToString(isa), [isa](Trial& trial) {
                          const ScopedIsa scope(isa);
                          return RunOnHost(trial, kernel::Execute);
                        }});
  }
  return backends;
}

Report VerifyAny(kernel::AnyPipeline pipeline, std::span<const DataType> inputs,
                 const VerifyOptions& options) {
  std::vector<Backend> backends = CpuBackends();
  backends.insert(backends.end(), options.backends.begin(), options.backends.end());

  Report report;
  for (const Backend& backend : backends) report.backends.push_back(backend.name);
  const auto fail = [&](std::string_view backend, std::string trial, const absl::Status& status) {
    if (!status.ok()) report.failure = absl::StrCat("failed: ", status.message());
    report.backend = backend;
    report.seed = options.seed;
    report.trial = std::move(trial);
    return report;
  };

  kernel::Random random(options.seed);
  for (const FeatureShape& size : options.sizes) {
    for (const Border& border : options.borders) {
      const absl::StatusOr<Trial> trial =
          MakeUpTrial(pipeline, inputs, size, border, options, random);
      if (!trial.ok())
        return fail("reference", absl::StrCat("border ", border, "; ", size), trial.status());
      Trial expected = *trial;
      if (const absl::Status status = ReferenceBackend().run(expected); !status.ok()) {
        return fail("reference", Describe(expected), status);
      }
      const double greatest = GreatestFloat(expected);
      for (const Backend& backend : backends) {
        Trial actual = *trial;
        const absl::Status status = backend.run(actual);
        if (status.ok()) CompareTrials(expected, actual, greatest, options, report);
        if (!status.ok() || !report.ok()) return fail(backend.name, Describe(expected), status);
      }
      ++report.trials;
    }
  }
  if (report.trials > 0) return report;
  return fail("reference", "none",
              absl::InvalidArgumentError("options has no sizes or no borders"));
}

absl::Status Report::status() const {
  return ok() ? absl::OkStatus() : absl::InternalError(ToString(*this));
}

std::string ToString(const Report& report) {
  if (report.ok()) {
    return absl::StrCat(report.trials, " trials agree on ", absl::StrJoin(report.backends, ", "));
  }
  return absl::StrCat(report.backend, " ", report.failure, "\nseed ", report.seed, ", trial ",
                      report.trials + 1, ": ", report.trial, "\n", report.neighbourhood);
}

}  // namespace weft
