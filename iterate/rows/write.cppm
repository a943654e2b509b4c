// The checks that come before a Walk which writes.
module;

#include <span>

export module weft.iterate.rows.write;

export import weft.iterate.rows.walk;

export namespace weft::rows {

// Runs `loop` over an output, which comes first, and inputs that broadcast to it. An input that
// overlaps the output is copied beforehand.
absl::Status Write(std::span<Operand> operands, Loop loop);

// The same for an output and one input of the same shape, with no broadcasting. With a null `loop`
// the elements are copied as they are.
absl::Status WriteCopy(std::span<Operand, 2> operands, const Loop* loop);

}  // namespace weft::rows
