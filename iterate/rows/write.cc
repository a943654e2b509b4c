module;

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

module weft.iterate.rows.write;

import weft.tensor.checks;
import weft.tensor.memory;

namespace weft::rows {
namespace {

constexpr std::string_view kInputNames[kMaxOperands - 1] = {
    "input 0", "input 1", "input 2",  "input 3",  "input 4",  "input 5",  "input 6", "input 7",
    "input 8", "input 9", "input 10", "input 11", "input 12", "input 13", "input 14"};

absl::Status Validate(const Operand& operand, std::string_view name) {
  WEFT_RETURN_IF_ERROR(operand.geometry.Validate(name, operand.element_size));
  return checks::Pointer(name, operand.data, operand.geometry.shape);
}

std::optional<Footprint> FootprintOf(const Operand& operand) {
  if (!operand.in_memory()) return operand.footprint(operand.data);
  return Footprint{reinterpret_cast<intptr_t>(operand.data), operand.geometry,
                   operand.element_size};
}

// Whether writing `output` could change an element of `input` before it is read.
bool Clobbers(const Operand& output, const Operand& input) {
  const std::optional<Footprint> written = FootprintOf(output);
  const std::optional<Footprint> read = FootprintOf(input);
  if (!written.has_value() || !read.has_value()) return false;
  if (output.in_memory() && input.in_memory() && Coincide(*written, *read)) return false;
  return MayOverlap(*written, *read);
}

// Points `input`, which is aligned with `output`, at a dense copy of itself in `memory`.
absl::Status Snapshot(Operand& input, const Geometry& output, AlignedBytes& memory) {
  const Geometry dense = Geometry::Dense(output.shape, input.element_size, output.layout);
  WEFT_RETURN_IF_ERROR(dense.Validate("a copy of an overlapping input", input.element_size));
  WEFT_ASSIGN_OR_RETURN(memory, AlignedBytes::Allocate(dense.Span(input.element_size).size()));
  const Operand copy{dense, true, input.element_size, memory.data()};
  Operand pair[] = {copy, input};
  Walk(pair, /*has_output=*/true).Copy();
  input = copy;
  return absl::OkStatus();
}

absl::Status CheckAndWalk(std::span<Operand> operands, bool is_copy, const Loop* loop) {
  const Operand& output = operands[0];
  const Geometry& geometry = output.geometry;
  WEFT_RETURN_IF_ERROR(Validate(output, "destination"));
  if (output.in_memory()) {
    WEFT_RETURN_IF_ERROR(checks::Distinct("destination", geometry, output.element_size));
  }
  for (size_t index = 1; index < operands.size(); ++index) {
    Operand& input = operands[index];
    const std::string_view name = is_copy ? "source" : kInputNames[index - 1];
    WEFT_RETURN_IF_ERROR(Validate(input, name));
    if (!Align(input, output, /*broadcast=*/!is_copy)) {
      const Layout layout = input.geometry.layout;
      return absl::InvalidArgumentError(
          absl::StrCat(name, " has shape ", input.geometry.shape, " in ", layout, "; expected ",
                       Relaid(geometry.shape, geometry.layout, layout), is_copy ? "" : " or 1s",
                       ", as destination has shape ", geometry.shape, " in ", geometry.layout));
    }
  }

  AlignedBytes snapshots[kMaxOperands];
  for (size_t index = 1; index < operands.size(); ++index) {
    if (Clobbers(output, operands[index])) {
      WEFT_RETURN_IF_ERROR(Snapshot(operands[index], geometry, snapshots[index]));
    }
  }
  const Walk walk(operands, /*has_output=*/true);
  loop != nullptr ? walk.Run(*loop) : walk.Copy();
  return absl::OkStatus();
}

}  // namespace

absl::Status Write(std::span<Operand> operands, Loop loop) {
  return CheckAndWalk(operands, /*is_copy=*/false, &loop);
}

absl::Status WriteCopy(std::span<Operand, 2> operands, const Loop* loop) {
  return CheckAndWalk(operands, /*is_copy=*/true, loop);
}

}  // namespace weft::rows
