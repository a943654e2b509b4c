// Applies one operator to a picture or a NumPy array.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/flags/flag.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "tensor/status_macros.h"

import weft.examples.filter_operators;
import weft.examples.image_file;
import weft.examples.program;
import weft.gles.conv;
import weft.gles.kernel;
import weft.gles.tensor;
import weft.iterate.copy;
import weft.kernel;
import weft.ops.conv;
import weft.ops.image.arithmetic;
import weft.ops.image.statistics;
import weft.reference.convolution;
import weft.tensor.npy;

ABSL_FLAG(std::string, op, "", "The operator. An unknown name lists the known ones.");
ABSL_FLAG(std::string, size, "", "WxH: the window, 3x3 by default, or for resizing the output.");
ABSL_FLAG(std::string, weights, "",
          "A .npy file: (KH,KW) for filter2d, and (KH,KW,C) for depthwise.");
ABSL_FLAG(std::string, border, "replicate", "constant, replicate, reflect, reflect101 or wrap.");
ABSL_FLAG(double, border_value, 0, "What lies beyond a constant border.");
ABSL_FLAG(std::string, device, "cpu", "reference, cpu or gles.");

namespace weft::examples {
namespace {

absl::Status Refuse(const auto&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

bool IsNpy(std::string_view path) { return absl::EndsWithIgnoreCase(path, ".npy"); }

absl::StatusOr<std::optional<FeatureShape>> SizeFlag() {
  const std::string text = absl::GetFlag(FLAGS_size);
  if (text.empty()) return std::nullopt;
  const size_t cross = text.find_first_of("xX");
  int width = 0;
  int height = 0;
  if (absl::SimpleAtoi(text.substr(0, cross), &width) &&
      absl::SimpleAtoi(text.substr(cross + 1), &height) && width > 0 && height > 0) {
    return FeatureShape{width, height};
  }
  return Refuse("--size is ", text, "; expected a positive width and height, as in 5x5");
}

absl::StatusOr<Border> BorderFlag() {
  using enum BorderMode;
  const std::string name = absl::GetFlag(FLAGS_border);
  const BorderMode modes[] = {kConstant, kReplicate, kReflect, kReflect101, kWrap};
  for (const BorderMode mode : modes) {
    if (name == ToString(mode)) return Border{mode, absl::GetFlag(FLAGS_border_value)};
  }
  return Refuse("--border is ", name, "; expected one of ", absl::StrJoin(modes, ", "));
}

absl::StatusOr<AnyTensor> Allocate(DataType type, const Shape& shape, Layout layout) {
  WEFT_ASSIGN_OR_RETURN(TensorInfo info, TensorInfo::Create(shape, type, layout));
  return AnyTensor::Create(std::move(info));
}

absl::StatusOr<Tensor<float>> ReadWeights(const std::string& path) {
  WEFT_ASSIGN_OR_RETURN(const AnyTensor stored, ReadNpy(path));
  WEFT_ASSIGN_OR_RETURN(Tensor<float> weights, Tensor<float>::Create(stored.info().shape()));
  WEFT_RETURN_IF_ERROR(Copy(stored.view(), AnyView(weights)));
  return weights;
}

// Runs `on_gpu` on copies of `in` and `out`.
absl::Status OnGles(
    const AnyView& in, const AnyView& out,
    absl::FunctionRef<absl::Status(const gles::AnyView&, const gles::AnyView&)> on_gpu) {
  WEFT_ASSIGN_OR_RETURN(const gles::Context context, gles::Context::Create());
  WEFT_ASSIGN_OR_RETURN(const auto source,
                        gles::AnyView::Temporary(context, in.type(), in.shape(), in.layout()));
  WEFT_ASSIGN_OR_RETURN(const auto result,
                        gles::AnyView::Temporary(context, out.type(), out.shape(), out.layout()));
  WEFT_RETURN_IF_ERROR(gles::Upload(in, source));
  WEFT_RETURN_IF_ERROR(on_gpu(source, result));
  return gles::Download(result, out);
}

absl::StatusOr<AnyTensor> ApplyDepthwise(const AnyView& in, const Tensor<float>* weights,
                                         std::string_view device) {
  if (weights == nullptr) return Refuse("--op=depthwise needs --weights");
  const Depthwise layer{.weights = {*weights}, .sliding = {.pads = Pads::Same()}};
  WEFT_ASSIGN_OR_RETURN(const auto floats, in.As<const float>("the input"));
  WEFT_ASSIGN_OR_RETURN(const PackedConvolution packed, Pack(layer));
  WEFT_ASSIGN_OR_RETURN(const FeatureShape size,
                        packed.signature().OutputShape(in.geometry().feature_shape()));
  WEFT_ASSIGN_OR_RETURN(AnyTensor out, Allocate(DataType::kF32, size.In(in.layout()), in.layout()));
  const auto on_gpu = [&](const gles::AnyView& source,
                          const gles::AnyView& result) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const gles::PackedConvolution on_device, Pack(layer, source.context()));
    return on_device.Run(source, result);
  };
  WEFT_RETURN_IF_ERROR(device == "cpu"    ? packed.Run(in, out)
                       : device == "gles" ? OnGles(in, out, on_gpu)
                                          : reference::Convolve(layer, floats, *out.As<float>()));
  return out;
}

absl::StatusOr<AnyTensor> Apply(const ImageFunction& function, const AnyView& in,
                                const Border& border, std::string_view device) {
  WEFT_ASSIGN_OR_RETURN(const ImageInfo result, ResultOf(function, in));
  WEFT_ASSIGN_OR_RETURN(AnyTensor out,
                        Allocate(result.type, result.size.In(in.layout()), in.layout()));
  const auto on_gpu = [&](const gles::AnyView& source, const gles::AnyView& target) {
    return Run(function, source, target, border);
  };
  WEFT_RETURN_IF_ERROR(device == "cpu"    ? Run(function, in, out, border)
                       : device == "gles" ? OnGles(in, out, on_gpu)
                                          : RunReference(function, in, out, border));
  return out;
}

// A PNG holds bytes, so other values are stretched over them.
absl::Status WritePicture(const std::string& path, const AnyView& image) {
  if (image.type() == DataType::kU8) return WritePng(path, *image.As<const uint8_t>());
  WEFT_ASSIGN_OR_RETURN(const auto channels, MinMax(image));
  Extremes all = channels[0];
  for (const Extremes& each : channels)
    all = {std::min(all.minimum, each.minimum), std::max(all.maximum, each.maximum)};
  const double scale = all.maximum > all.minimum ? 255 / (all.maximum - all.minimum) : 0;
  WEFT_ASSIGN_OR_RETURN(auto bytes, Tensor<uint8_t>::Create(image.shape(), image.layout()));
  WEFT_RETURN_IF_ERROR(
      Run(Convert<uint8_t>{static_cast<float>(scale), static_cast<float>(-all.minimum * scale)},
          image, bytes));
  std::printf("Black is %g and white %g. A .npy output keeps the values.\n", all.minimum,
              all.maximum);
  return WritePng(path, bytes);
}

absl::Status Filter(Arguments files) {
  if (files.size() != 2) return Refuse("got ", files.size(), " files; expected IN and OUT");
  if (!IsNpy(files[1]) && !absl::EndsWithIgnoreCase(files[1], ".png"))
    return Refuse("OUT is ", files[1], "; expected a .png or .npy file");
  const std::string name = absl::GetFlag(FLAGS_op);
  const std::string device = absl::GetFlag(FLAGS_device);
  if (device != "reference" && device != "cpu" && device != "gles")
    return Refuse("--device is ", device, "; expected reference, cpu or gles");
  WEFT_ASSIGN_OR_RETURN(const Border border, BorderFlag());
  FilterSettings settings{};
  WEFT_ASSIGN_OR_RETURN(settings.size, SizeFlag());
  Tensor<float> weights;
  if (const std::string path = absl::GetFlag(FLAGS_weights); !path.empty()) {
    WEFT_ASSIGN_OR_RETURN(weights, ReadWeights(path));
    settings.weights = &weights;
  }
  ImageFunction function;
  if (name != "depthwise") {
    WEFT_ASSIGN_OR_RETURN(function, OperatorNamed(name, settings, "depthwise"));
  }

  AnyTensor array;
  Tensor<uint8_t> picture;
  AnyView in;
  if (IsNpy(files[0])) {
    WEFT_ASSIGN_OR_RETURN(array, ReadNpy(files[0]));
    Geometry geometry = array.info().geometry();
    const int rank = geometry.shape.rank();
    if (rank != 2 && rank != 3)
      return Refuse(files[0], " has ", rank, " axes; expected shape (H, W) or (H, W, C)");
    if (rank == 3) geometry.layout = Layout::kNhwc;
    in = array.view().Rebased(0, geometry);
  } else {
    WEFT_ASSIGN_OR_RETURN(picture, ReadImage(files[0]));
    in = picture;
  }
  WEFT_ASSIGN_OR_RETURN(const AnyTensor out, function
                                                 ? Apply(function, in, border, device)
                                                 : ApplyDepthwise(in, settings.weights, device));
  return IsNpy(files[1]) ? WriteNpy(files[1], out) : WritePicture(files[1], out);
}

}  // namespace
}  // namespace weft::examples

int main(int argc, char** argv) {
  return weft::examples::Main(
      argc, argv, "filter",
      "--op=NAME [--size=WxH] [--weights=FILE.npy] [--border=MODE] [--border_value=V] "
      "[--device=reference|cpu|gles] IN OUT\nIN is a PNG, a JPEG or a .npy of shape (H,W) or "
      "(H,W,C), "
      "and OUT a PNG or a .npy.",
      weft::examples::Filter);
}
