// MobileNetV1, written once for the CPU and for GLES: `MobileNet<>` and `MobileNet<gles::Context>`.
// weft has no graph runtime; a network is a list of calls.
module;

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

export module weft.examples.mobilenet_network;

export import weft.examples.mobilenet_model;
export import weft.gles.conv;
export import weft.gles.tensor;
export import weft.ops.conv;

export namespace weft::examples {

// The packed layers and the maps between them. `Device` is nothing for the CPU.
template <class... Device>
class MobileNet {
 public:
  using Map = std::conditional_t<sizeof...(Device) == 0, Tensor<float>, gles::Tensor<float>>;

  struct Layer {
    std::string name;
    FeatureShape output;
    std::function<absl::Status()> run;
  };

  // Packs the weights and allocates every map, so that a frame has neither to do.
  static absl::StatusOr<MobileNet> Create(const MobileNetModel& model, const Device&... device) {
    MobileNet network;
    const auto add_map = [&](const FeatureShape& size) -> absl::Status {
      WEFT_ASSIGN_OR_RETURN(network.maps_.emplace_back(),
                            Map::Create(device..., size.In(kNhwc), kNhwc));
      return absl::OkStatus();
    };
    FeatureShape size = MobileNetModel::kInput;
    WEFT_RETURN_IF_ERROR(add_map(size));

    // `run(input, output)` becomes the next layer.
    const auto add = [&](const std::string& name, const absl::StatusOr<FeatureShape>& output,
                         const auto& run) -> absl::Status {
      if (!output.ok())
        return absl::InvalidArgumentError(absl::StrCat(name, ": ", output.status().message()));
      size = *output;
      const Map& from = network.maps_.back();
      WEFT_RETURN_IF_ERROR(add_map(size));
      network.layers_.push_back(
          {name, size, [run, &from, &to = network.maps_.back()] { return run(from, to); }});
      return absl::OkStatus();
    };
    const auto convolve = [&](const std::string& name, const auto& layer) {
      const auto packed =
          std::make_shared<decltype(Pack(layer, device...))>(Pack(layer, device...));
      return add(name, packed->ok() ? (*packed)->signature().OutputShape(size) : packed->status(),
                 [packed](const Map& from, Map& to) { return (*packed)->Run(from, to); });
    };

    WEFT_RETURN_IF_ERROR(convolve("stem", model.stem));
    for (const Separable& block : model.blocks) {
      WEFT_RETURN_IF_ERROR(convolve(absl::StrCat("block", network.layers_.size()), block));
    }
    WEFT_RETURN_IF_ERROR(add("pool", OutputShape(Pooling{}, size),
                             [](const Map& from, Map& to) { return Pool({}, from, to); }));
    WEFT_RETURN_IF_ERROR(convolve("classifier", model.classifier));
    WEFT_RETURN_IF_ERROR(
        add("softmax", size, [](const Map& from, Map& to) { return Softmax(from, to); }));
    return network;
  }

  Map& input() { return maps_.front(); }
  const Map& logits() const { return maps_[maps_.size() - 2]; }
  const Map& scores() const { return maps_.back(); }
  const std::vector<Layer>& layers() const { return layers_; }

  // One frame, from input() to scores(). On GLES it only submits the work.
  absl::Status Run() const {
    for (const Layer& layer : layers_) WEFT_RETURN_IF_ERROR(layer.run());
    return absl::OkStatus();
  }

 private:
  std::deque<Map> maps_;  // The layers point into it, and a deque never moves its elements.
  std::vector<Layer> layers_;
};

}  // namespace weft::examples
