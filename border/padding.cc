module;

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "tensor/status_macros.h"

module weft.border.padding;

import weft.iterate.rows.walk;
import weft.tensor.convert;

namespace weft {
namespace {

// Covers [first, end) along `axis` of `body`, with one strip for each run of evenly spaced sources.
absl::Status ForEachRun(int64_t offset, const Geometry& body, int axis, int64_t first, int64_t end,
                        BorderMode mode,
                        absl::FunctionRef<absl::Status(const PaddingStrip&)> fill) {
  const auto source_of = [&](int64_t index) { return BorderIndex(mode, index, body.shape[axis]); };
  const int64_t stride = body.strides[axis];
  for (int64_t count = 0; first < end; first += count) {
    const int64_t source = source_of(first);
    const int64_t step = source_of(first + 1) - source;
    for (count = 1; first + count < end && source_of(first + count) == source + count * step;) {
      ++count;
    }
    PaddingStrip strip{offset + first * stride, body, source == kNoElement,
                       offset + source * stride, body};
    strip.geometry.shape.Set(axis, count);
    strip.source.shape.Set(axis, count);
    if (count > 1) strip.source.strides[axis] = step * stride;
    WEFT_RETURN_IF_ERROR(fill(strip));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ForEachPaddingStrip(const TensorInfo& info, const Border& border,
                                 absl::FunctionRef<absl::Status(const PaddingStrip&)> fill) {
  Geometry body = info.geometry();
  if (border.mode == BorderMode::kUndefined || body.shape.empty()) return absl::OkStatus();
  const LayoutAxes axes = AxesOf(body.layout);
  int64_t offset = 0;
  // The sides come first. The top and bottom then copy whole rows, which brings the corners.
  const auto extend = [&](int axis, int64_t before, int64_t after) {
    const int64_t extent = body.shape[axis];
    WEFT_RETURN_IF_ERROR(ForEachRun(offset, body, axis, -before, 0, border.mode, fill));
    WEFT_RETURN_IF_ERROR(ForEachRun(offset, body, axis, extent, extent + after, border.mode, fill));
    offset -= before * body.strides[axis];
    body.shape.Set(axis, before + extent + after);
    return absl::OkStatus();
  };
  WEFT_RETURN_IF_ERROR(extend(axes.x, info.padding().left, info.padding().right));
  return extend(axes.y, info.padding().top, info.padding().bottom);
}

absl::Status FillPaddingOf(const AnyView& view, const TensorInfo& info, const Border& border) {
  alignas(8) std::byte value[8];
  VisitType(view.type(), [&]<class T>(std::type_identity<T>) {
    const T converted = ConvertElement<T>(border.value);
    std::memcpy(value, &converted, sizeof(T));
  });
  const int size = SizeOf(view.type());
  return ForEachPaddingStrip(info, border, [&](const PaddingStrip& strip) {
    rows::Operand operands[] = {
        {strip.geometry, false, size, view.bytes() + strip.offset},
        strip.constant
            ? rows::Operand{{strip.geometry.shape, {}}, false, size, value}
            : rows::Operand{strip.source, false, size, view.bytes() + strip.source_offset}};
    // A strip and its source interleave but never share a byte, so they need none of Copy's checks.
    rows::Walk(operands, /*has_output=*/true).Copy();
    return absl::OkStatus();
  });
}

absl::Status FillPadding(AnyTensor& tensor, const Border& border) {
  return FillPaddingOf(tensor, tensor.info(), border);
}

}  // namespace weft
