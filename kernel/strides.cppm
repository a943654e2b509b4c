module;

#include <cstdint>

export module weft.kernel.strides;

export import weft.tensor.geometry;

export namespace weft::kernel {

// An image's strides in bytes, whatever its layout.
struct ImageStrides {
  int64_t x = 0;
  int64_t y = 0;
  int64_t channel = 0;
  int64_t batch = 0;

  static constexpr ImageStrides Of(const Geometry& geometry) {
    const LayoutAxes axes = AxesOf(geometry.layout);
    const Strides& strides = geometry.strides;
    return {strides[axes.x], strides[axes.y], strides[axes.channel], strides[axes.batch]};
  }

  // Whether the elements of a row follow one another.
  constexpr bool IsPacked(int64_t element_size, int64_t channels) const {
    return x == element_size * channels && (channels == 1 || channel == element_size);
  }

  friend constexpr bool operator==(const ImageStrides&, const ImageStrides&) = default;
};

}  // namespace weft::kernel
