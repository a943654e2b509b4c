module;

#include <cstdint>
#include <optional>
#include <span>

export module weft.gles.kernel.unroll;

export import weft.kernel.reach;

export namespace weft::gles::internal {

// `trace` with the parameters and the tables' sizes that are `known`, by argument, as constants.
// Loops that move taps are unrolled where their counts become constants too. Its status is an
// error if that would take too many steps.
kernel::Trace Unroll(const kernel::Trace& trace, std::span<const std::optional<uint32_t>> known);

}  // namespace weft::gles::internal
