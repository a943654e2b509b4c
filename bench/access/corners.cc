// The corners suite: the generic algorithms through each way in. The peer of a row is its tuned
// neighbour, the same call on dense tensors with as many elements.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

import weft.bench.access.fixture;
import weft.iterate.copy;
import weft.iterate.reduce;
import weft.iterate.transform;
import weft.reference.compare;
import weft.tensor.subview;

namespace weft::bench {
namespace {

// Views of `size`, each in its own kind of place within `memory`, which has room for two.
template <class T>
absl::StatusOr<std::vector<std::pair<std::string_view, StridedView<T>>>> WaysIn(
    T* memory, const FeatureShape& size) {
  const auto [width, height, channels, batches] = size;
  const auto image = [&](const FeatureShape& each) {
    return View<T>(memory, each.In(kNhwc), kNhwc);
  };
  WEFT_ASSIGN_OR_RETURN(const auto cropped,
                        CropRect(image({width + 5, height + 2, channels}), {3, 1, width, height}));
  WEFT_ASSIGN_OR_RETURN(const auto mirrored, Flip(image(size), 1));
  WEFT_ASSIGN_OR_RETURN(const auto upside_down, Flip(image(size), 2));
  WEFT_ASSIGN_OR_RETURN(const auto turned, Permute(image({height, width, channels}), {0, 2, 1}));
  WEFT_ASSIGN_OR_RETURN(const auto some_channels,
                        Crop(image({width, height, channels + 1}), {{}, size.In(kNhwc)}));
  return {{{"cropped", cropped},
           {"mirrored", mirrored},
           {"upside_down", upside_down},
           {"transposed", turned},
           {"planar", View<T>(memory, size.In(kNchw))},
           {"some_channels", some_channels}}};
}

template <class T>
absl::Status MeasureCorners(Session& session, Size size, int64_t channels) {
  const FeatureShape image{size.width, size.height, channels};
  WEFT_ASSIGN_OR_RETURN(auto memory,
                        Patterned<T>({size.width + 5, 2 * size.height + 2, channels}, kNhwc));
  WEFT_ASSIGN_OR_RETURN(auto dense, Patterned<T>(image, kNhwc));
  WEFT_ASSIGN_OR_RETURN(auto doubles, Patterned<double>(image, kNhwc));
  const StridedView<T> plain = View<T>(memory.data(), dense.shape(), kNhwc);
  WEFT_ASSIGN_OR_RETURN(const auto ways, WaysIn(memory.data(), image));

  using Call = std::function<absl::Status(const StridedView<T>&)>;
  T greatest = 0;
  const auto equals_dense = [&](const auto& view) { return Compare(view, dense).status(); };
  const struct {
    std::string_view name;
    Call run;
    Call check;
  } calls[] = {
      {"copy_from", [&](const auto& view) { return Copy(view, dense); }, equals_dense},
      {"copy_to", [&](const auto& view) { return Copy(dense, view); }, equals_dense},
      {"copy_any", [&](const auto& view) { return Copy(AnyView(view), dense); }, equals_dense},
      {"convert", [&](const auto& view) { return Copy(view, doubles); },
       [&](const auto& view) { return Compare(view, doubles).status(); }},
      {"maximum",
       [&](const auto& view) {
         greatest = Reduce(view, Maximum{});
         return absl::OkStatus();
       },
       [&](const auto&) {
         return greatest == 83 ? absl::OkStatus() : absl::InternalError("not 83");
       }},
      {"fill", [&](const auto& view) { return Fill(view, 83); },
       [&](const auto& view) {
         std::fill_n(dense.data(), dense.shape().element_count(), 83);
         return equals_dense(view);
       }}};
  for (const auto& [name, run, check] : calls) {
    for (const auto& [way, view] : ways) {
      const auto checked = [&] {
        WEFT_RETURN_IF_ERROR(run(view));
        return check(view);
      };
      session.Measure({.name = CaseName<T>(absl::StrCat(name, "/", way, "/c", channels), size),
                       .work = {.bytes = std::ssize(dense.bytes())},
                       .weft = [&] { return run(view); },
                       .peers = {{"dense", [&] { run(plain).IgnoreError(); }, checked}}});
    }
  }
  return absl::OkStatus();
}

absl::Status RunCorners(Session& session) {
  for (const Size size : session.Sizes({{33, 31}, {1001, 757}})) {
    for (const int64_t channels : {1, 3, 4}) {
      WEFT_RETURN_IF_ERROR(MeasureCorners<uint8_t>(session, size, channels));
      WEFT_RETURN_IF_ERROR(MeasureCorners<float>(session, size, channels));
    }
  }
  return absl::OkStatus();
}

const Suite kSuite("corners", RunCorners);

}  // namespace
}  // namespace weft::bench
