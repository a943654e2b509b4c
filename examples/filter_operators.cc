module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

module weft.examples.filter_operators;

import weft.ops.image;

namespace weft::examples {
namespace {

enum class Size { kUnused, kOptional, kRequired };

struct Entry {
  std::string_view name;
  Size size;
  ImageFunction function;
};

// A kernel of one's own needs the type. This is where a run-time type becomes a compile-time one.
AnyImage Invert(const AnyImage& in) {
  constexpr auto kInvert = Elementwise([](auto v) { return ~v; });
  if (in.type() == DataType::kU16) return kInvert(in.As<uint16_t>());
  return kInvert(in.As<uint8_t>());
}

}  // namespace

absl::StatusOr<ImageFunction> OperatorNamed(std::string_view name, const FilterSettings& settings,
                                            std::string_view others) {
  const FeatureShape size = settings.size.value_or(FeatureShape{3, 3});
  const int width = static_cast<int>(size.width);
  const int height = static_cast<int>(size.height);
  Filter2d filter{};
  if (const Tensor<float>* weights = settings.weights) {
    filter = {{weights->data(), static_cast<size_t>(weights->shape().element_count())},
              static_cast<int>(weights->shape()[0])};
  }
  using enum Size;
  const Entry entries[] = {
      {"gaussian", kOptional, GaussianBlur{width, height}},
      {"box", kOptional, BoxBlur{width, height}},
      {"median", kOptional, Median{width}},
      {"erode", kOptional, Erode{width, height}},
      {"dilate", kOptional, Dilate{width, height}},
      {"filter2d", kUnused, filter},
      {"sobel_x", kOptional, Sobel{1, 0, width}},
      {"sobel_y", kOptional, Sobel{0, 1, width}},
      {"laplacian", kOptional, Laplacian{settings.size ? width : 1}},
      {"resize_nearest", kRequired, Resize{Interpolation::kNearest, width, height}},
      {"resize_bilinear", kRequired, Resize{Interpolation::kBilinear, width, height}},
      {"resize_area", kRequired, Resize{Interpolation::kArea, width, height}},
      {"pyramid_down", kUnused, PyramidDown{}},
      {"pyramid_up", kUnused, PyramidUp{}},
      {"grey", kUnused, RgbToGrey{}},
      {"invert", kUnused, Invert},
      {"edges", kUnused, Edges{}},
      {"unsharp", kOptional, settings.size ? UnsharpMask{.blur = {width, height}} : UnsharpMask{}},
      {"harris", kOptional, HarrisResponse{width}},
  };
  const auto refuse = [&](const auto&... parts) {
    return absl::InvalidArgumentError(absl::StrCat("--op=", name, parts...));
  };
  const Entry* const found = std::ranges::find(entries, name, &Entry::name);
  if (found == std::end(entries)) {
    const auto append_name = [](std::string* text, const Entry& entry) {
      text->append(entry.name);
    };
    return refuse(" is unknown; expected one of ", absl::StrJoin(entries, ", ", append_name), ", ",
                  others);
  }
  if (found->size == (settings.size ? kUnused : kRequired))
    return refuse(settings.size ? " takes no" : " needs", " --size");
  if ((name == "filter2d") != (settings.weights != nullptr))
    return refuse(settings.weights ? " takes no" : " needs", " --weights");
  if (settings.weights != nullptr && settings.weights->shape().significant_rank() > 2) {
    return refuse(" has weights of ", settings.weights->shape().rank(),
                  " axes; expected shape (KH, KW)");
  }
  constexpr std::string_view kSquare[] = {"median", "sobel_x", "sobel_y", "laplacian", "harris"};
  if (width != height && std::ranges::count(kSquare, name) > 0)
    return refuse(" has --size=", width, "x", height, "; expected a square");
  return found->function;
}

}  // namespace weft::examples
