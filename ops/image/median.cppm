export module weft.ops.image.median;

export import weft.ops.image.operator_support;

export namespace weft {

// The median of a square whose size is odd, up to 255.
struct Median {
  int size = 3;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }
};

}  // namespace weft
