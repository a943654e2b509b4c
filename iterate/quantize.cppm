// Quantising and dequantising whole tensors.
module;

#include <concepts>
#include <cstdint>
#include <vector>

#include "tensor/status_macros.h"

export module weft.iterate.quantize;

export import weft.tensor.quantization;
export import weft.tensor.view;
import weft.iterate.transform;

namespace weft {

// Sets `destination` to `function(source, parameters of the element's channel)`.
template <class Source, class Destination, class Function>
absl::Status TransformPerChannel(const Source& source, const Quantization& quantization,
                                 Destination& destination, int axis, Function function) {
  const Layout layout = LayoutOf(destination, LayoutOf(source));
  if (axis == -1) axis = AxesOf(layout).channel;
  if (axis < 0 || axis >= kMaxRank) {
    return absl::InvalidArgumentError(
        absl::StrCat("axis is ", axis, "; expected 0 to ", kMaxRank - 1));
  }
  const Shape shape = destination.shape();
  WEFT_RETURN_IF_ERROR(
      ExpectShape("source", source.shape(), Relaid(shape, layout, LayoutOf(source, layout))));
  WEFT_RETURN_IF_ERROR(quantization.Validate("quantization", shape[axis]));
  if (quantization.scales().size() <= 1 && quantization.zero_points().size() <= 1) {
    const UniformQuantization uniform = quantization.uniform();
    return Transform(
        destination, [=](ValueOf<Source> value) { return function(value, uniform); }, source);
  }
  std::vector<UniformQuantization> channels(shape[axis]);
  for (int64_t index = 0; index < shape[axis]; ++index)
    channels[index] = quantization.channel(index);
  Shape along_axis;
  along_axis.Set(axis, shape[axis]);
  return Transform(destination, function, source,
                   View<UniformQuantization>(channels.data(), along_axis, layout));
}

}  // namespace weft

export namespace weft {

// Quantize for each element. Per-channel parameters run along `axis` of the destination, which by
// default is its layout's channel axis. Layouts and overlap are handled as by Copy.
template <ReadableAccessor Source, WritableAccessor Destination>
  requires std::same_as<ValueOf<Source>, float> && std::integral<ValueOf<Destination>>
absl::Status Quantize(const Source& source, const Quantization& quantization,
                      Destination&& destination, int axis = -1) {
  return TransformPerChannel(source, quantization, destination, axis,
                             [](float value, UniformQuantization channel) {
                               return Quantize<ValueOf<Destination>>(value, channel);
                             });
}

// Dequantize for each element, in the same way.
template <ReadableAccessor Source, WritableAccessor Destination>
  requires std::integral<ValueOf<Source>> && std::same_as<ValueOf<Destination>, float>
absl::Status Dequantize(const Source& source, const Quantization& quantization,
                        Destination&& destination, int axis = -1) {
  return TransformPerChannel(source, quantization, destination, axis,
                             [](ValueOf<Source> value, UniformQuantization channel) {
                               return Dequantize(value, channel);
                             });
}

}  // namespace weft
