// Where a view's elements lie, apart from their type and from whose memory holds them. Host and GPU
// views share it, and so does the code under the typed layer.
module;

#include <cstdint>
#include <string>
#include <string_view>

export module weft.tensor.geometry;

export import weft.tensor.region;

export namespace weft {

// The bytes [begin, end), as offsets from element (0, 0, ...).
struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }

  friend constexpr bool operator==(const ByteRange&, const ByteRange&) = default;
};

// The element at `at` lies ByteOffset(at, strides) bytes from element (0, 0, ...).
struct Geometry {
  Shape shape;
  Strides strides;
  Layout layout = Layout::kNchw;
  // How many of a parent's pixels filters may read on each side. The border starts beyond them.
  Padding margin = {};

  // Elements side by side, axis 0 fastest. Sizes that overflow wrap, and Validate refuses them.
  static constexpr Geometry Dense(const Shape& shape, int64_t element_size,
                                  Layout layout = Layout::kNchw) {
    Geometry geometry{.shape = shape, .strides = {}, .layout = layout};
    geometry.PackFrom(0, element_size);
    return geometry;
  }

  // An image in its usual layout, with rows `pitch` bytes apart.
  static constexpr Geometry Image(const FeatureShape& size, int64_t element_size, int64_t pitch) {
    const Layout layout = size.image_layout();
    Geometry geometry = Dense(size.In(layout), element_size, layout);
    geometry.PackFrom(AxesOf(layout).y, pitch);
    return geometry;
  }

  constexpr FeatureShape feature_shape() const { return FeatureShape::Of(shape, layout); }

  // Refuses an invalid shape, a negative margin, a stride that misaligns the elements, and offsets
  // that overflow. `name` starts the message. The queries below need a valid geometry.
  absl::Status Validate(std::string_view name, int64_t element_size) const;

  // From the lowest byte of any element, margin included, to the highest. Empty for no elements.
  ByteRange Span(int64_t element_size) const;

  // Whether the elements follow one another with no gap, axis 0 fastest.
  constexpr bool IsDense(int64_t element_size) const {
    int64_t stride = element_size;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] > 1 && strides[axis] != stride) return shape.empty();
      stride *= shape[axis];
    }
    return true;
  }

  // Whether each axis steps over all finer ones, so that no two elements share a byte. An output
  // must have this property, which a broadcast view lacks.
  bool HasDistinctElements(int64_t element_size) const;

  // Gives `axis` this stride, and packs the slower axes tightly after it.
  constexpr void PackFrom(int axis, int64_t stride) {
    for (; axis < kMaxRank; ++axis) {
      strides[axis] = stride;
      __builtin_mul_overflow(stride, shape[axis], &stride);
    }
  }

  friend constexpr bool operator==(const Geometry&, const Geometry&) = default;
};

// A view's place in an address space: in host memory, or within one GPU buffer.
struct Footprint {
  int64_t address;  // Of element (0, 0, ...).
  const Geometry& geometry;
  int64_t element_size;
};

// False only if the two share no byte, margins included. It tells apart ranges that do not meet,
// crops that stand side by side, and different channels of one image.
bool MayOverlap(const Footprint& a, const Footprint& b);

// Whether equal coordinates name the same bytes in both, as in a call made in place.
bool Coincide(const Footprint& a, const Footprint& b);

// "3x2 NCHW, strides (1, 5)".
std::string ToString(const Geometry& geometry);

}  // namespace weft
