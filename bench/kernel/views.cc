// Image operators on awkward views, against the same call on dense, interleaved tensors.

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

import weft.bench.harness;
import weft.iterate;
import weft.ops.image;
import weft.reference.compare;
import weft.tensor;

namespace weft::bench {
namespace {

using Operator = std::function<AnyImage(const AnyImage&)>;

enum class Kind : uint8_t { kDense, kPlanar, kCropped, kMirrored, kUpsideDown };

// An image of one kind, and its memory.
template <class T>
struct Held {
  static absl::StatusOr<Held> Create(FeatureShape size, Kind kind) {
    const Rect rect{3, 1, size.width, size.height};
    if (kind == Kind::kCropped) size = {size.width + 7, size.height + 2, size.channels};
    const Layout layout = kind == Kind::kPlanar ? Layout::kNchw : Layout::kNhwc;
    WEFT_ASSIGN_OR_RETURN(Tensor<T> tensor, Tensor<T>::Create(size.In(layout), layout));
    absl::StatusOr<StridedView<T>> view = StridedView<T>(tensor.view());
    if (kind == Kind::kCropped) view = CropRect(*view, rect);
    if (kind == Kind::kMirrored) view = Flip(*view, AxesOf(layout).x);
    if (kind == Kind::kUpsideDown) view = Flip(*view, AxesOf(layout).y);
    WEFT_RETURN_IF_ERROR(view.status());
    return Held{std::move(tensor), *view};
  }

  Tensor<T> tensor;
  StridedView<T> view;
};

template <class T>
absl::Status Row(Session& session, const std::string& name, const Operator& apply,
                 const FeatureShape& size, Kind from, Kind to) {
  if (!session.Wants(name)) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(Held<T> dense, Held<T>::Create(size, Kind::kDense));
  for (int64_t i = 0; i < dense.tensor.shape().element_count(); ++i) {
    dense.tensor.data()[i] = static_cast<T>(i * i / 7 % 251);
  }
  WEFT_ASSIGN_OR_RETURN(const Held<T> in, Held<T>::Create(size, from));
  WEFT_RETURN_IF_ERROR(Copy(dense.view, in.view));
  WEFT_ASSIGN_OR_RETURN(const ImageInfo result, ResultOf(apply, AnyView(dense.view)));
  WEFT_ASSIGN_OR_RETURN(const Held<T> expected, Held<T>::Create(result.size, Kind::kDense));
  WEFT_ASSIGN_OR_RETURN(const Held<T> out, Held<T>::Create(result.size, to));
  const int64_t elements =
      dense.view.shape().element_count() + expected.view.shape().element_count();
  absl::Status peer_status;
  session.Measure(
      {.name = name,
       .work = {.bytes = elements * int64_t{sizeof(T)}},
       .weft = [&] { return Run(apply, AnyView(in.view), AnyView(out.view)); },
       .peers = {
           {.name = "dense",
            .run = [&] { peer_status = Run(apply, AnyView(dense.view), AnyView(expected.view)); },
            .check =
                [&] {
                  return peer_status.ok() ? Compare(out.view, expected.view).status() : peer_status;
                }}}});
  return absl::OkStatus();
}

template <class T>
absl::Status Rows(Session& session, const FeatureShape& size) {
  using enum Kind;
  const std::vector<std::pair<std::string, Operator>> operators = {
      {"threshold", Threshold{100}},
      {"gaussian5", GaussianBlur{5}},
      {"erode3", Erode{3}},
      {"box15", BoxBlur{15}},
      {"bilinear",
       Resize{Interpolation::kBilinear, size.width * 2 / 3 + 1, size.height * 2 / 3 + 1}},
      {"warp", WarpAffine{{0.9, 0.3, -5, -0.3, 0.9, 20}}}};
  const struct {
    const char* name;
    Kind from;
    Kind to;
  } ways[] = {{"planar", kPlanar, kPlanar},         {"from_planar", kPlanar, kDense},
              {"to_planar", kDense, kPlanar},       {"cropped", kCropped, kCropped},
              {"from_mirrored", kMirrored, kDense}, {"upside_down", kUpsideDown, kUpsideDown}};
  for (const auto& [operation, apply] : operators) {
    for (const auto& [way, from, to] : ways) {
      if (size.channels == 1 && (from == kPlanar || to == kPlanar)) continue;
      const std::string name = absl::StrCat(operation, "_", way, "/", kDataTypeOf<T>, "c",
                                            size.channels, "/", Size{size.width, size.height});
      WEFT_RETURN_IF_ERROR(Row<T>(session, name, apply, size, from, to));
    }
  }
  return absl::OkStatus();
}

absl::Status Views(Session& session) {
  for (const auto [width, height] : session.Sizes({{37, 29}, {701, 499}})) {
    for (const int64_t channels : {1, 3, 5}) {
      WEFT_RETURN_IF_ERROR(Rows<uint8_t>(session, {width, height, channels}));
      WEFT_RETURN_IF_ERROR(Rows<uint16_t>(session, {width, height, channels}));
      WEFT_RETURN_IF_ERROR(Rows<float>(session, {width, height, channels}));
    }
  }
  return absl::OkStatus();
}

const Suite kSuite("views", Views);

}  // namespace
}  // namespace weft::bench
