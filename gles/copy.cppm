// Copying within the GPU.
module;

#include <array>
#include <cstdint>

export module weft.gles.copy;

export import weft.gles.view;

export namespace weft::gles {

// Copies the elements of `source` to `destination`, on the GPU and without waiting. Both have one
// type and one size, in any layouts and strides, and they may overlap.
absl::Status Copy(const AnyView& source, const AnyView& destination);

namespace internal {

// Sets every element of a valid output to the one that `pattern` repeats.
absl::Status Repeat(const std::array<uint32_t, 4>& pattern, const AnyView& destination);

}  // namespace internal
}  // namespace weft::gles
