// Gaussian smoothing, and the pyramids built on it.
export module weft.ops.image.gaussian;

export import weft.ops.image.operator_support;

export namespace weft {

// Sizes are odd. A sigma of 0 is derived from the size; up to 9 that means OpenCV's fixed weights.
// For u8, weights are multiples of 1/256 as they are there.
struct GaussianBlur {
  int width = 3;
  int height = width;
  double sigma = 0;
  double sigma_y = sigma;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }
};

// GaussianBlur{5} at every second column and row. The size is halved, rounding up.
struct PyramidDown {
  static AnyImage Apply(const AnyImage& in);
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }
};

// Doubles the size: even positions weigh three neighbours 1:6:1, and odd ones weigh two alike.
struct PyramidUp {
  static AnyImage Apply(const AnyImage& in);
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }
};

}  // namespace weft
