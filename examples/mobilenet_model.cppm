// MobileNetV1's weights, and its layers described for any back end.
module;

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

export module weft.examples.mobilenet_model;

export import weft.reference.spec.layers;
export import weft.tensor.host_tensor;

export namespace weft::examples {

// The network's layers, and the tensors that hold their weights.
class MobileNetModel {
 public:
  // What the network takes: RGB from -1 to 1.
  static constexpr FeatureShape kInput{224, 224, 3};

  // A framework's answer to one input.
  struct Check {
    Tensor<float> input;
    Tensor<float> logits;
  };

  // Random weights that are the same on every run.
  static absl::StatusOr<MobileNetModel> Seeded();

  // From the folder that export_mobilenet.py writes.
  static absl::StatusOr<MobileNetModel> Read(const std::string& folder);

  // The layers borrow this object's weights.
  Conv2d stem;
  std::vector<Separable> blocks;
  Pointwise classifier;

  std::vector<std::string> labels;  // May be empty.
  std::optional<Check> check;

 private:
  // Gives the tensor of this name. `shape` is the one that it has at full width.
  using Source =
      absl::FunctionRef<absl::StatusOr<AnyTensor>(const std::string& name, const Shape& shape)>;

  absl::Status Assemble(Source source, Pads pads);

  std::deque<AnyTensor> tensors_;
};

// The middle of an RGB photograph, shrunk to the network's input as the published models expect.
absl::StatusOr<Tensor<float>> MobileNetInput(const Tensor<uint8_t>& photo);

}  // namespace weft::examples
