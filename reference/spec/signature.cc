module;

#include "tensor/status_macros.h"

module weft.reference.spec.signature;

namespace weft {
namespace {

absl::StatusOr<SlidingPlan> PlanShapes(const ConvolutionSignature& signature,
                                       const FeatureShape& input, const Padding& margin) {
  if (input.channels != signature.input_channels) {
    return absl::InvalidArgumentError(absl::StrCat("input is ", input, "; expected ",
                                                   signature.input_channels,
                                                   " channels, like the weights"));
  }
  WEFT_ASSIGN_OR_RETURN(SlidingPlan plan,
                        PlanSliding(signature.kernel, signature.sliding, input, margin));
  plan.output.channels = signature.output_channels;
  WEFT_RETURN_IF_ERROR(plan.output.In(Layout::kNhwc).Validate("output"));
  if (signature.residual == Residual::kInput && plan.output != input) {
    return absl::InvalidArgumentError(absl::StrCat(
        "input is ", input, "; as the residual it must match the output, ", plan.output));
  }
  return plan;
}

}  // namespace

absl::StatusOr<FeatureShape> ConvolutionSignature::OutputShape(const FeatureShape& input) const {
  WEFT_ASSIGN_OR_RETURN(const SlidingPlan plan, PlanShapes(*this, input, {}));
  return plan.output;
}

absl::StatusOr<SlidingPlan> ConvolutionSignature::Plan(const Operand& input, const Operand* addend,
                                                       const Operand& output) const {
  const Layout layout = input.geometry.layout;
  WEFT_ASSIGN_OR_RETURN(const FeatureShape size, FeatureShapeOf("input", input.geometry));
  WEFT_RETURN_IF_ERROR(ExpectFeatureMap("input", input, type, size, layout));
  WEFT_ASSIGN_OR_RETURN(SlidingPlan plan, PlanShapes(*this, size, input.geometry.margin));
  WEFT_RETURN_IF_ERROR(ExpectFeatureMap("output", output, type, plan.output, layout));
  if ((addend != nullptr) != (residual == Residual::kArgument)) {
    return absl::InvalidArgumentError(
        addend != nullptr ? "residual is given, but the layer does not have Residual::kArgument"
                          : "residual is missing; the layer has Residual::kArgument");
  }
  if (addend != nullptr) {
    WEFT_RETURN_IF_ERROR(ExpectFeatureMap("residual", *addend, type, plan.output, layout));
  }
  return plan;
}

absl::Status ValidateHostViews(const char* name, const AnyView& input, const AnyView& output,
                               bool may_coincide) {
  WEFT_RETURN_IF_ERROR(input.ValidateInput(name));
  WEFT_RETURN_IF_ERROR(output.ValidateOutput("output"));
  if (may_coincide && Coincide(input.footprint(), output.footprint())) return absl::OkStatus();
  if (!MayOverlap(input.footprint(), output.footprint())) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("output overlaps ", name, "; expected separate memory",
                   may_coincide ? ", or exactly the same elements" : ""));
}

}  // namespace weft
