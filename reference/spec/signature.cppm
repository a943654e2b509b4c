module;

#include <cstdint>

export module weft.reference.spec.signature;

export import weft.reference.spec.layers;

export namespace weft {

// What a layer or a block takes and gives, apart from its weights. It answers questions about
// shapes and arguments without running anything.
struct ConvolutionSignature {
  DataType type = DataType::kUnknown;
  int64_t input_channels = 0;
  int64_t output_channels = 0;
  XY kernel = 1;
  Sliding sliding = {};
  Residual residual = Residual::kNone;

  // The size of what a run makes of `input`. It refuses the same sizes as a run does.
  absl::StatusOr<FeatureShape> OutputShape(const FeatureShape& input) const;

  // Checks the types, shapes and layouts of a run's arguments. `addend` is the tensor of
  // Residual::kArgument, and null otherwise.
  absl::StatusOr<SlidingPlan> Plan(const Operand& input, const Operand* addend,
                                   const Operand& output) const;
};

// The checks that host memory needs besides: both views are sound, and they do not overlap unless
// `may_coincide` and they are the same elements. `name` is the input's.
absl::Status ValidateHostViews(const char* name, const AnyView& input, const AnyView& output,
                               bool may_coincide = false);

}  // namespace weft
