// Morphology over a rectangle, which is anchored at (width / 2, height / 2). NaNs are left
// out, and a window of several NaNs alone gives an infinity.
export module weft.ops.image.morphology;

export import weft.ops.image.operator_support;

export namespace weft {

// The least value in the rectangle.
struct Erode {
  int width = 3;
  int height = width;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }
};

// The greatest value in the rectangle.
struct Dilate {
  int width = 3;
  int height = width;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }
};

}  // namespace weft
