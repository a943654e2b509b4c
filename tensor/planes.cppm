// Images whose luma and chroma lie in separate planes: NV12, NV21, IYUV and YUV444.
//
// A subsampled plane has (width + 1) / 2 x (height + 1) / 2 pixels, so odd sizes lose nothing.
module;

#include <array>
#include <concepts>
#include <cstdint>
#include <span>
#include <utility>

#include "tensor/status_macros.h"

export module weft.tensor.planes;

export import weft.tensor.info;
export import weft.tensor.subview;
export import weft.tensor.view;
import weft.tensor.memory;

namespace weft {

// Whether `planes`, of which the unused ones are empty, have the shapes that `format` asks for.
absl::Status CheckPlanes(Format format, const std::array<Geometry, 3>& planes);

// Planes that follow one another in a buffer.
struct PackedPlanes {
  std::array<Geometry, 3> geometry;
  std::array<int64_t, 3> offset = {};
  int64_t size = 0;  // Up to the last plane's last pixel.
};

absl::StatusOr<PackedPlanes> PackPlanes(Format format, int64_t width, int64_t height,
                                        int64_t pitch);

}  // namespace weft

export namespace weft {

// The dense tensor for one plane of an image of this size, in any format.
absl::StatusOr<TensorInfo> PlaneInfo(Format format, int64_t width, int64_t height, int plane);

// The views of an image's planes. V is a view of bytes, on the host or on the GPU.
template <Viewable V>
  requires std::same_as<ValueOf<V>, uint8_t>
class Planes {
 public:
  Planes() = default;

  // Planes that may lie anywhere, in the format's order. The interleaved chroma of NV12 and NV21 is
  // {2, W, H} in NHWC, and every other plane is {W, H}.
  static absl::StatusOr<Planes> Create(Format format, V luma, V second, V third = {}) {
    WEFT_RETURN_IF_ERROR(
        CheckPlanes(format, {luma.geometry(), second.geometry(), third.geometry()}));
    Planes planes;
    planes.format_ = format;
    planes.planes_ = {std::move(luma), std::move(second), std::move(third)};
    return planes;
  }

  // From the planes of any view type that converts, such as writable ones.
  template <std::convertible_to<V> Other>
  Planes(const Planes<Other>& other)
      : format_(other.format()), planes_{other.plane(0), other.plane(1), other.plane(2)} {}

  Format format() const { return format_; }
  int64_t width() const { return planes_[0].geometry().shape[0]; }
  int64_t height() const { return planes_[0].geometry().shape[1]; }
  int plane_count() const { return TraitsOf(format_).planes; }

  // Plane 0, 1 or 2 as it is stored. One that the format lacks is empty.
  const V& plane(int index) const { return planes_[index]; }

  // Each component as a {W, H} image of its own size, wherever the format keeps it.
  const V& y() const { return planes_[0]; }
  StridedViewType<V> u() const { return Chroma(0); }
  StridedViewType<V> v() const { return Chroma(1); }

 private:
  StridedViewType<V> Chroma(int index) const {
    if (plane_count() != 2) return planes_[1 + index];
    return *Slice(planes_[1], 0, format_ == Format::kNv21 ? 1 - index : index);
  }

  Format format_ = Format::kUnknown;
  std::array<V, 3> planes_;
};

// The planes of a frame in one buffer, as cameras and decoders deliver it. `pitch` is the luma's,
// in bytes, and IYUV's chroma has half of it, rounded up. With 0, no row has any padding.
template <class T>
absl::StatusOr<Planes<View<T>>> WrapPlanes(std::span<T> memory, Format format, int64_t width,
                                           int64_t height, int64_t pitch = 0) {
  WEFT_ASSIGN_OR_RETURN(const PackedPlanes packed, PackPlanes(format, width, height, pitch));
  if (std::ssize(memory) < packed.size) {
    return absl::InvalidArgumentError(absl::StrCat("memory has ", memory.size(),
                                                   " bytes; expected at least ", packed.size,
                                                   " for ", width, "x", height, " ", format));
  }
  const auto plane = [&](int index) {
    return View<T>(memory.data() + packed.offset[index], packed.geometry[index]);
  };
  return Planes<View<T>>::Create(format, plane(0), plane(1), plane(2));
}

// Owns a zeroed frame whose planes follow one another with no padding. It can be moved but not
// copied, and its views stay valid across a move.
class PlanarImage {
 public:
  PlanarImage() = default;
  PlanarImage(PlanarImage&& other) noexcept { *this = std::move(other); }
  PlanarImage& operator=(PlanarImage&& other) noexcept;

  static absl::StatusOr<PlanarImage> Create(Format format, int64_t width, int64_t height);

  Planes<View<uint8_t>> planes() & { return planes_; }
  Planes<View<const uint8_t>> planes() const& { return planes_; }
  void planes() const&& = delete;

  // The whole frame, as a raw video file holds it.
  std::span<uint8_t> bytes() { return bytes_; }
  std::span<const uint8_t> bytes() const { return bytes_; }

 private:
  AlignedBytes memory_;
  std::span<uint8_t> bytes_;
  Planes<View<uint8_t>> planes_;
};

}  // namespace weft
