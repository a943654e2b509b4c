// Windows along one axis, built from shorter ones. Each stage covers several times what the one
// before did, so the cost grows with the logarithm of the size, and no sum ever subtracts.
module;

#include <cstdint>

export module weft.ops.image.line;

export import weft.ops.image.operator_support;

export namespace weft::image_ops {

// A window of `size` pixels along x (axis 0) or y, anchored at size / 2.
struct Line {
  int axis;
  int size;

  constexpr int dx() const { return axis == 0; }
  constexpr int dy() const { return axis == 1; }

  // The original image, for a stage that covers `covered` pixels. Its position i is the start of
  // the window of output i, and there are as many more as later stages will read.
  template <class T>
  MappedImage<T> FromOriginal(const Image<T>& in, int covered) const {
    return Shifted(in, size - covered, -(size / 2));
  }

  // An earlier stage's result, for one that covers `more` pixels than it did. Only the first stage
  // meets the border: all that later ones read exists.
  template <class T>
  MappedImage<T> FromStage(const Image<T>& stage, int more) const {
    return Shifted(stage.WithBorder(Border::Undefined()), -more, 0);
  }

 private:
  template <class T>
  MappedImage<T> Shifted(const Image<T>& in, int64_t growth, int64_t offset) const {
    const int64_t extent = axis == 0 ? in.size().width : in.size().height;
    const AxisMap map{.extent = extent == 0 ? 0 : extent + growth, .offset = offset};
    return axis == 0 ? in.MappedX(map) : in.MappedY(map);
  }
};

}  // namespace weft::image_ops
