// Writing a border into a tensor's padding, for hand-written kernels that read it from there.
module;

#include <cstdint>

export module weft.border.padding;

export import weft.border.mode;
export import weft.tensor.host_tensor;

export namespace weft {

// Sets each pixel of the padding to what ElementAt gives there. An undefined border writes nothing.
absl::Status FillPadding(AnyTensor& tensor, const Border& border);

// A strip of padding, and the elements to copy to it. Offsets are in bytes from element (0, 0,
// ...).
struct PaddingStrip {
  int64_t offset;
  Geometry geometry;
  bool constant;  // Whether it takes the border's value, and has no source.
  int64_t source_offset;
  Geometry source;
};

// Calls `fill` for strips that cover the padding, and stops at an error. Later strips read earlier
// ones. Each back end's FillPadding is this with its own copy.
absl::Status ForEachPaddingStrip(const TensorInfo& info, const Border& border,
                                 absl::FunctionRef<absl::Status(const PaddingStrip&)> fill);

}  // namespace weft

namespace weft {

absl::Status FillPaddingOf(const AnyView& view, const TensorInfo& info, const Border& border);

// The same for a typed tensor.
export template <Element T>
absl::Status FillPadding(Tensor<T>& tensor, const Border& border) {
  return FillPaddingOf(tensor, tensor.info(), border);
}

}  // namespace weft
