module;

#include <cstddef>
#include <cstdint>

export module weft.iterate.rows.plane;

export namespace weft::rows {

// Elements in two dimensions, with strides in bytes.
struct Plane {
  std::byte* origin;
  int64_t x_stride;
  int64_t y_stride;

  inline std::byte* At(int64_t x, int64_t y) const { return origin + x * x_stride + y * y_stride; }
  inline Plane From(int64_t x, int64_t y) const { return {At(x, y), x_stride, y_stride}; }
  inline Plane Transposed() const { return {origin, y_stride, x_stride}; }

  template <class T>
  inline T* Row(int64_t y) const {
    return reinterpret_cast<T*>(origin + y * y_stride);
  }
};

// Copies `width` x `height` elements of `size` bytes between planes that do not overlap. Rows,
// reversed rows, repeated values and transpositions all use vectors.
void CopyPlane(Plane from, Plane to, int64_t width, int64_t height, int64_t size);

}  // namespace weft::rows
