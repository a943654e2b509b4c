module;

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "tensor/status_macros.h"

module weft.reference.spec.pooling;

namespace weft {
namespace {

absl::StatusOr<FeatureShape> InputShape(const Operand& input) {
  if (input.type != DataType::kF32 && SizeOf(input.type) != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("input has type ", input.type, "; expected f32, s8 or u8"));
  }
  return FeatureShapeOf("input", input.geometry);
}

absl::StatusOr<PoolingPlan> PlanShapes(const Pooling& pooling, const FeatureShape& input,
                                       const Padding& margin) {
  if (input.width == 0 || input.height == 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("input is ", input, "; expected at least one pixel to pool"));
  }
  const XY window = pooling.window.value_or(XY(input.width, input.height));
  const Pads& pads = pooling.pads;
  WEFT_ASSIGN_OR_RETURN(
      SlidingPlan plan,
      PlanSliding(window, {pooling.stride, 1, pads, pooling.rounding}, input, margin));
  if (window.x * window.y > kMaxPoolingArea) {
    return absl::InvalidArgumentError(absl::StrCat(
        "pooling.window is ", window, "; expected at most ", kMaxPoolingArea, " pixels"));
  }
  const XY widest(std::max(pads.left, pads.right), std::max(pads.top, pads.bottom));
  if (widest.x >= window.x || widest.y >= window.y) {
    return absl::InvalidArgumentError(
        absl::StrCat("pooling.pads reach ", widest, "; expected less than the window, ", window));
  }
  if (plan.pads.right >= window.x) --plan.output.width;
  if (plan.pads.bottom >= window.y) --plan.output.height;
  return PoolingPlan{plan, window};
}

}  // namespace

absl::StatusOr<FeatureShape> OutputShape(const Pooling& pooling, const FeatureShape& input) {
  WEFT_ASSIGN_OR_RETURN(const PoolingPlan plan, PlanShapes(pooling, input, {}));
  return plan.output;
}

absl::StatusOr<PoolingPlan> PlanPooling(const Pooling& pooling, const Operand& input,
                                        const Operand& output) {
  WEFT_ASSIGN_OR_RETURN(const FeatureShape size, InputShape(input));
  WEFT_ASSIGN_OR_RETURN(PoolingPlan plan, PlanShapes(pooling, size, input.geometry.margin));
  WEFT_RETURN_IF_ERROR(
      ExpectFeatureMap("output", output, input.type, plan.output, input.geometry.layout));
  return plan;
}

absl::StatusOr<FeatureShape> PlanSoftmax(const Operand& input, const Operand& output, float scale) {
  WEFT_ASSIGN_OR_RETURN(FeatureShape size, InputShape(input));
  WEFT_RETURN_IF_ERROR(
      ExpectFeatureMap("output", output, DataType::kF32, size, input.geometry.layout));
  if (!std::isfinite(scale) || scale <= 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("scale is ", scale, "; expected a positive, finite number"));
  }
  return size;
}

}  // namespace weft
