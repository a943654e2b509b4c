export module weft.ops.image.box;

export import weft.ops.image.operator_support;

export namespace weft {

// The mean of a rectangle, anchored at (width / 2, height / 2).
struct BoxBlur {
  int width = 3;
  int height = width;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }

  // The rectangle's sum, where `width` and `height` are allowed.
  Image<float> Sum(const Image<float>& in) const;
};

}  // namespace weft
