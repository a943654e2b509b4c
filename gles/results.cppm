// The quickest way for a shader's few results to reach the host.
module;

#include <cstddef>
#include <span>

export module weft.gles.results;

export import weft.gles.buffer;

export namespace weft::gles::internal {

// Has `submit` dispatch work that writes the start of a buffer, waits for it, and fills `results`
// from there. The buffer may be in the host's memory, so the work should only store to it.
absl::Status Collect(const Context& context, std::span<std::byte> results,
                     absl::FunctionRef<absl::Status(const Buffer&)> submit);

}  // namespace weft::gles::internal
