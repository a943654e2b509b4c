module;

#include "tensor/status_macros.h"

module weft.gles.fill;

import weft.border.padding;
import weft.gles.copy;

namespace weft::gles {

absl::Status Fill(const AnyView& destination, double value) {
  WEFT_RETURN_IF_ERROR(destination.ValidateOutput("destination"));
  if (destination.shape().empty()) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(const AnyView one,
                        AnyView::Temporary(destination.context(), destination.type(), {1}));
  WEFT_RETURN_IF_ERROR(Upload(weft::View<const double>(&value, {1}), one));
  return Copy(one.Rebased(0, {destination.shape(), {}, destination.layout()}), destination);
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
