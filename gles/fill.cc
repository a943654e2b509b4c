module;

#include <array>
#include <cstdint>

#include "tensor/status_macros.h"

module weft.gles.fill;

import weft.border.padding;
import weft.gles.copy;
import weft.iterate.copy;

namespace weft::gles {

absl::Status Fill(const AnyView& destination, double value) {
  WEFT_RETURN_IF_ERROR(destination.ValidateOutput("destination"));
  if (destination.shape().empty()) return absl::OkStatus();
  alignas(16) std::array<uint32_t, 4> pattern = {};
  const int size = SizeOf(destination.type());
  const Shape shape{int64_t{sizeof(pattern)} / size};
  WEFT_RETURN_IF_ERROR(
      weft::Copy(weft::AnyView(&value, DataType::kF64, Geometry{shape, {}}),
                 weft::AnyView(pattern.data(), destination.type(), Geometry::Dense(shape, size))));
  return internal::Repeat(pattern, destination);
}

absl::Status FillPadding(AnyTensor& tensor, const Border& border) {
  WEFT_RETURN_IF_ERROR(tensor.view().ValidateOutput("tensor"));
  const AnyView& view = tensor.view();
  return tensor.context().Batch([&] {
    return ForEachPaddingStrip(tensor.info(), border, [&](const PaddingStrip& strip) {
      const AnyView target = view.Rebased(strip.offset, strip.geometry);
      return strip.constant ? Fill(target, border.value)
                            : Copy(view.Rebased(strip.source_offset, strip.source), target);
    });
  });
}

}  // namespace weft::gles
