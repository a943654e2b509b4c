// Correlation with weights that are known only at run time. A window's anchor is its element
// (width / 2, height / 2), and the result has the input's type.
module;

#include <span>

export module weft.ops.image.filter;

export import weft.ops.image.operator_support;

export namespace weft {

// The weighted sum of a window. The number of weights is a multiple of `width`.
struct Filter2d {
  std::span<const float> weights;  // Row by row.
  int width;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }
};

// Filter2d with the outer product of two lists of weights.
struct SeparableFilter {
  std::span<const float> across;
  std::span<const float> down = across;

  AnyImage Apply(const AnyImage& in) const;
  template <ImageLike I>
  I operator()(const I& in) const {
    return image_ops::Like<I>(Apply(in));
  }

  // The result before it is rounded.
  Image<float> InFloats(const AnyImage& in) const;
};

}  // namespace weft
