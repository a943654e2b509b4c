module;

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "tensor/status_macros.h"

module weft.tensor.planes;

namespace weft {
namespace {

int64_t HalfUp(int64_t value) { return value / 2 + value % 2; }

absl::Status ExpectSeveralPlanes(Format format) {
  if (TraitsOf(format).planes > 1) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("format is ", format, "; expected NV12, NV21, IYUV or YUV444"));
}

}  // namespace

absl::StatusOr<TensorInfo> PlaneInfo(Format format, int64_t width, int64_t height, int plane) {
  const int planes = TraitsOf(format).planes;
  if (plane < 0 || plane >= planes) {
    return absl::InvalidArgumentError(
        absl::StrCat("plane is ", plane, "; expected one of the ", planes, " of format ", format));
  }
  WEFT_RETURN_IF_ERROR(Shape(width, height).Validate("the image's size"));
  if (planes == 1) return TensorInfo::Create({width, height}, format);
  if (plane == 0 || format == Format::kYuv444) {
    return TensorInfo::Create({width, height}, Format::kU8);
  }
  return TensorInfo::Create({HalfUp(width), HalfUp(height)},
                            planes == 2 ? Format::kUv88 : Format::kU8);
}

absl::Status CheckPlanes(Format format, const std::array<Geometry, 3>& planes) {
  WEFT_RETURN_IF_ERROR(ExpectSeveralPlanes(format));
  const FeatureShape size = planes[0].feature_shape();
  for (int index = 0; index < 3; ++index) {
    Geometry expected;
    if (index < TraitsOf(format).planes) {
      WEFT_ASSIGN_OR_RETURN(const TensorInfo info,
                            PlaneInfo(format, size.width, size.height, index));
      expected = info.geometry();
    }
    const Geometry& plane = planes[index];
    if (!plane.shape.Matches(expected.shape) || plane.layout != expected.layout) {
      return absl::InvalidArgumentError(absl::StrCat("plane ", index, " is ", plane.shape, " ",
                                                     plane.layout, "; expected ", expected.shape,
                                                     " ", expected.layout, " in format ", format));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<PackedPlanes> PackPlanes(Format format, int64_t width, int64_t height,
                                        int64_t pitch) {
  WEFT_RETURN_IF_ERROR(ExpectSeveralPlanes(format));
  PackedPlanes packed;
  int64_t next = 0;
  for (int index = 0; index < TraitsOf(format).planes; ++index) {
    WEFT_ASSIGN_OR_RETURN(const TensorInfo info, PlaneInfo(format, width, height, index));
    Geometry& plane = packed.geometry[index] = info.geometry();
    const int64_t row = info.strides()[1];
    const bool halved = index > 0 && format == Format::kIyuv;
    const int64_t step = pitch == 0 ? row : halved ? HalfUp(pitch) : pitch;
    if (step < row) {
      return absl::InvalidArgumentError(absl::StrCat("pitch is ", pitch, "; expected room for the ",
                                                     row, " bytes in a row of plane ", index));
    }
    int64_t size = 0;
    const int64_t start = next;
    if (__builtin_mul_overflow(step, info.shape()[1], &size) ||
        __builtin_add_overflow(start, size, &next)) {
      return absl::InvalidArgumentError(absl::StrCat("the image is ", width, "x", height,
                                                     ", whose size in bytes overflows 64 bits"));
    }
    plane.PackFrom(AxesOf(plane.layout).y, step);
    if (plane.shape.empty()) continue;
    packed.offset[index] = start;
    packed.size = start + plane.Span(1).end;
  }
  return packed;
}

PlanarImage& PlanarImage::operator=(PlanarImage&& other) noexcept {
  memory_ = std::move(other.memory_);
  bytes_ = std::exchange(other.bytes_, {});
  planes_ = std::exchange(other.planes_, {});
  return *this;
}

absl::StatusOr<PlanarImage> PlanarImage::Create(Format format, int64_t width, int64_t height) {
  WEFT_ASSIGN_OR_RETURN(const PackedPlanes packed, PackPlanes(format, width, height, 0));
  PlanarImage image;
  WEFT_ASSIGN_OR_RETURN(image.memory_, AlignedBytes::Allocate(packed.size));
  image.bytes_ = {image.memory_.as<uint8_t>(), static_cast<size_t>(packed.size)};
  WEFT_ASSIGN_OR_RETURN(image.planes_, WrapPlanes(image.bytes_, format, width, height));
  return image;
}

}  // namespace weft
