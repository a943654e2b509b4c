module;

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

module weft.reference.spec.sliding;

namespace weft {
namespace {

struct AxisPlan {
  int64_t padded;  // The input with the pads that were asked for.
  int64_t output;
  int64_t before;
  int64_t after;
};

AxisPlan PlanAxis(const Sliding& sliding, int64_t input, int64_t reach, int64_t stride,
                  int64_t before, int64_t after) {
  if (sliding.pads.same) {
    const int64_t steps = (input + stride - 1) / stride - 1;
    const int64_t total = std::max<int64_t>(steps * stride + reach - input, 0);
    before = total / 2;
    after = total - before;
  }
  const int64_t padded = before + input + after;
  const bool up = sliding.rounding == SizeRounding::kCeil && !sliding.pads.same;
  const int64_t steps = (padded - reach + (up ? stride - 1 : 0)) / stride;
  return {padded, steps + 1, before, std::max<int64_t>(steps * stride + reach - before - input, 0)};
}

}  // namespace

absl::Status ValidateSliding(std::string_view name, XY kernel, const Sliding& sliding) {
  const auto check = [name](std::string_view field, XY value, int64_t least) {
    if (std::min(value.x, value.y) >= least && std::max(value.x, value.y) <= kMaxSlidingStep) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(absl::StrCat(name, " has ", field, " ", value.x, " and ",
                                                   value.y, "; expected ", least, " to ",
                                                   kMaxSlidingStep));
  };
  const Pads& pads = sliding.pads;
  WEFT_RETURN_IF_ERROR(check("kernel width and height", kernel, 1));
  WEFT_RETURN_IF_ERROR(check("stride", sliding.stride, 1));
  WEFT_RETURN_IF_ERROR(check("dilation", sliding.dilation, 1));
  WEFT_RETURN_IF_ERROR(check("left and right pads", {pads.left, pads.right}, 0));
  WEFT_RETURN_IF_ERROR(check("top and bottom pads", {pads.top, pads.bottom}, 0));
  if (pads.same && (pads.top | pads.right | pads.bottom | pads.left) != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " has pads that are both `same` and given; expected one of the two"));
  }
  return absl::OkStatus();
}

absl::StatusOr<FeatureShape> FeatureShapeOf(std::string_view name, const Geometry& geometry) {
  if (geometry.shape.significant_rank() > 4) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " has shape ", geometry.shape, "; expected at most 4 axes"));
  }
  return geometry.feature_shape();
}

absl::StatusOr<SlidingPlan> PlanSliding(XY kernel, const Sliding& sliding,
                                        const FeatureShape& input, const Padding& margin) {
  WEFT_RETURN_IF_ERROR(ValidateSliding("the layer", kernel, sliding));
  WEFT_RETURN_IF_ERROR(input.In(Layout::kNhwc).Validate("input"));
  if (std::max(input.width, input.height) > kMaxFeatureExtent) {
    return absl::InvalidArgumentError(absl::StrCat(
        "input is ", input, "; expected a width and height of at most ", kMaxFeatureExtent));
  }
  const XY reach((kernel.x - 1) * sliding.dilation.x + 1, (kernel.y - 1) * sliding.dilation.y + 1);
  const Pads& pads = sliding.pads;
  const AxisPlan x =
      PlanAxis(sliding, input.width, reach.x, sliding.stride.x, pads.left, pads.right);
  const AxisPlan y =
      PlanAxis(sliding, input.height, reach.y, sliding.stride.y, pads.top, pads.bottom);
  if (x.padded < reach.x || y.padded < reach.y) {
    return absl::InvalidArgumentError(absl::StrCat("input is ", XY(x.padded, y.padded),
                                                   " with its pads; expected at least ", reach,
                                                   ", the size of the kernel with its dilation"));
  }
  SlidingPlan plan{.input = input,
                   .output = {x.output, y.output, input.channels, input.batches},
                   .pads = {y.before, x.after, y.after, x.before},
                   .margin = {}};
  if (input.width > 0 && input.height > 0) {
    plan.margin = {std::min(margin.top, y.before), std::min(margin.right, x.after),
                   std::min(margin.bottom, y.after), std::min(margin.left, x.before)};
  }
  return plan;
}

absl::Status ExpectFeatureMap(std::string_view name, const Operand& operand, DataType type,
                              const FeatureShape& size, Layout layout) {
  if (StorageType(operand.type) != StorageType(type)) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " has type ", operand.type, "; expected ", type));
  }
  if (operand.geometry.layout != layout) {
    return absl::InvalidArgumentError(absl::StrCat(name, " has layout ", operand.geometry.layout,
                                                   "; expected ", layout, ", like the input"));
  }
  return ExpectShape(name, operand.geometry.shape, size.In(layout));
}

std::string ToString(XY value) { return absl::StrCat(value.x, "x", value.y); }

}  // namespace weft
