// What the cases of the access suite share.
module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

export module weft.bench.access.fixture;

export import weft.bench.harness;
export import weft.tensor.host_tensor;

export namespace weft::bench {

// Rows of a padded image are this much longer than its pixels need.
inline constexpr int64_t kPaddingBytes = 64;

// An image as a hand-written loop sees it. The pitch is in elements.
template <class T>
struct Raw {
  T* data;
  int64_t width;
  int64_t height;
  int64_t pitch;
};

template <class T>
Raw<T> RawOf(const View<T>& view) {
  return {view.data(), view.shape()[0], view.shape()[1], view.byte_stride(1) / int64_t{sizeof(T)}};
}

// A tensor of small, varied, non-zero values.
template <class T>
absl::StatusOr<Tensor<T>> Patterned(const FeatureShape& size, Layout layout, bool padded = false) {
  WEFT_ASSIGN_OR_RETURN(TensorInfo info,
                        TensorInfo::Create(size.In(layout), kDataTypeOf<T>, layout));
  WEFT_RETURN_IF_ERROR(
      info.ExtendPadding({.right = padded ? kPaddingBytes / int64_t{sizeof(T)} : 0}).status());
  WEFT_ASSIGN_OR_RETURN(Tensor<T> tensor, Tensor<T>::FromInfo(std::move(info)));
  for (size_t index = 0; index < tensor.bytes().size() / sizeof(T); ++index) {
    tensor.data()[index] = static_cast<T>(1 + index % 83);
  }
  return tensor;
}

// Times `weft` against `raw`. Both write `output`, so that neither is better placed in the cache.
void MeasureAgainstRaw(Session& session, const std::string& name, int64_t bytes,
                       std::span<std::byte> output, const std::function<absl::Status()>& weft,
                       const std::function<void()>& raw) {
  const auto check = [&] {
    std::ranges::fill(output, std::byte{0xee});
    raw();
    const std::vector<std::byte> expected(output.begin(), output.end());
    std::ranges::fill(output, std::byte{0xee});
    WEFT_RETURN_IF_ERROR(weft());
    return std::ranges::equal(output, expected) ? absl::OkStatus()
                                                : absl::InternalError("the outputs differ");
  };
  session.Measure({name, {.bytes = bytes}, weft, {{"raw", raw, check}}});
}

// "view/u8/640x480".
template <class T>
std::string CaseName(std::string_view what, Size size) {
  return absl::StrCat(what, "/", kDataTypeOf<T>, "/", size);
}

}  // namespace weft::bench
