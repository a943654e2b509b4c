module;

#include <cstdint>
#include <string_view>
#include <utility>

#include "tensor/status_macros.h"

module weft.tensor.hog;

namespace weft {
namespace {

using Size = HogInfo::Size;

absl::Status Refuse(std::string_view name, Size size, std::string_view expected, Size other) {
  return absl::InvalidArgumentError(absl::StrCat(name, " is ", Shape(size.width, size.height),
                                                 "; expected ", expected, " ",
                                                 Shape(other.width, other.height)));
}

absl::Status ExpectAtLeast(std::string_view name, Size size, Size least) {
  if (size.width >= least.width && size.height >= least.height) return absl::OkStatus();
  return Refuse(name, size, "at least", least);
}

bool IsMultiple(Size size, Size unit) {
  return size.width % unit.width == 0 && size.height % unit.height == 0;
}

}  // namespace

absl::Status HogInfo::Validate() const {
  if (bins < 1) {
    return absl::InvalidArgumentError(absl::StrCat("bins is ", bins, "; expected at least 1"));
  }
  WEFT_RETURN_IF_ERROR(ExpectAtLeast("cell", cell, {1, 1}));
  for (const auto& [name, size] : {std::pair{"block", block}, {"block_stride", block_stride}}) {
    WEFT_RETURN_IF_ERROR(ExpectAtLeast(name, size, cell));
    if (!IsMultiple(size, cell)) return Refuse(name, size, "whole cells of", cell);
  }
  WEFT_RETURN_IF_ERROR(ExpectAtLeast("detection_window", detection_window, block));
  const Size travel{detection_window.width - block.width, detection_window.height - block.height};
  if (IsMultiple(travel, block_stride)) return absl::OkStatus();
  return Refuse("detection_window", detection_window, "a block and whole strides of", block_stride);
}

absl::StatusOr<Size> HogInfo::CellsPerBlock() const {
  WEFT_RETURN_IF_ERROR(Validate());
  return Size{block.width / cell.width, block.height / cell.height};
}

absl::StatusOr<Size> HogInfo::BlockPositions(Size area) const {
  WEFT_RETURN_IF_ERROR(Validate());
  WEFT_RETURN_IF_ERROR(ExpectAtLeast("the area", area, block));
  return Size{(area.width - block.width) / block_stride.width + 1,
              (area.height - block.height) / block_stride.height + 1};
}

absl::StatusOr<TensorInfo> HogInfo::TensorInfoFor(Size image) const {
  WEFT_ASSIGN_OR_RETURN(const Size cells, CellsPerBlock());
  WEFT_ASSIGN_OR_RETURN(const Size blocks, BlockPositions(image));
  const Shape histograms{bins, cells.width, cells.height};
  WEFT_RETURN_IF_ERROR(histograms.Validate("a block's histogram"));
  return TensorInfo::Create({blocks.width, blocks.height}, histograms.element_count(),
                            DataType::kF32);
}

absl::StatusOr<int64_t> HogInfo::DescriptorSize() const {
  WEFT_ASSIGN_OR_RETURN(const TensorInfo info, TensorInfoFor(detection_window));
  return info.shape().element_count() * info.channels() + 1;
}

}  // namespace weft
