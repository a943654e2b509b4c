// The operators that the filter program knows by name.
module;

#include <functional>
#include <optional>
#include <string_view>

export module weft.examples.filter_operators;

export import weft.kernel.image;
export import weft.tensor.host_tensor;

export namespace weft::examples {

struct FilterSettings {
  std::optional<FeatureShape> size;  // Of the window, or for resizing of the output.
  const Tensor<float>* weights;      // Null if there are none.
};

// Operators take images whose type is known only at run time, so any of them fits in one type.
using ImageFunction = std::function<AnyImage(const AnyImage&)>;

// It refers to the weights. An unknown name's error lists the known ones, and `others`.
absl::StatusOr<ImageFunction> OperatorNamed(std::string_view name, const FilterSettings& settings,
                                            std::string_view others);

}  // namespace weft::examples
