module;

#include <concepts>
#include <utility>

export module weft.border.bordered;

export import weft.border.mode;
export import weft.tensor.view;
import weft.border.element_at;

export namespace weft {

// An accessor that can be read at any distance outside another on the two spatial axes, as with
// ElementAt. It keeps that accessor as Held says.
//
//   Bordered image(view, Border::Reflect101());
//   int left = image(-1, 0);
//
// With a `frame`, which must not be negative, its shape is larger by so many pixels on each side
// and its coordinates start at the frame's corner. Copying it then gives a padded image.
template <ReadableAccessor A>
class Bordered {
 public:
  using value_type = ValueOf<A>;

  template <ReadableAccessor B>
  constexpr Bordered(B&& accessor, const Border& border, const Padding& frame = {})
      : accessor_(std::forward<B>(accessor)), border_(border), frame_(frame) {}

  constexpr Shape shape() const {
    Shape shape = accessor_.shape();
    if (frame_.empty()) return shape;
    const LayoutAxes axes = AxesOf(layout());
    shape.Set(axes.x, frame_.left + shape[axes.x] + frame_.right);
    shape.Set(axes.y, frame_.top + shape[axes.y] + frame_.bottom);
    return shape;
  }
  constexpr Layout layout() const { return LayoutOf(accessor_); }
  constexpr Footprint footprint() const
    requires requires(const A& accessor) { accessor.footprint(); }
  {
    return accessor_.footprint();
  }

  [[gnu::always_inline]] constexpr value_type operator[](const Coordinates& at) const {
    return ElementAt(accessor_, at - FeatureCoordinates(layout(), 0, 0, frame_.top, frame_.left),
                     border_);
  }
  [[gnu::always_inline]] constexpr value_type operator()(std::integral auto... indices) const {
    return (*this)[{indices...}];
  }

 private:
  A accessor_;
  Border border_;
  Padding frame_;
};

// The accessor is kept as Held says.
template <ReadableAccessor A>
Bordered(A&&, Border) -> Bordered<Held<A>>;
template <ReadableAccessor A>
Bordered(A&&, Border, Padding) -> Bordered<Held<A>>;

}  // namespace weft
