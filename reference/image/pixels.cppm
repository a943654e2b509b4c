// What the image oracles share. They compute in double, straight from each operator's definition,
// and have no code in common with the operators. An oracle's output gives the size of its result.
module;

#include <cmath>
#include <concepts>
#include <cstdint>

export module weft.reference.image.pixels;

export import weft.border.element_at;
import weft.reference.feature_loops;
import weft.tensor.convert;

export namespace weft::reference {

// One channel of one batch of an image, with its border.
template <ReadableAccessor A>
struct Plane {
  const A& image;
  Border border;
  int64_t channel;
  int64_t batch;

  double operator()(int64_t x, int64_t y) const {
    return ElementAt(image, FeatureCoordinates(LayoutOf(image), batch, channel, y, x), border);
  }
};

// An accessor's extents, read by its own layout.
template <ReadableAccessor A>
FeatureShape SizeOfImage(const A& image) {
  return FeatureShape::Of(image.shape(), LayoutOf(image));
}

// Sets each element to `value(x, y, channel, batch)`. An integer rounds halves upward and
// saturates.
template <WritableAccessor Out, class Function>
void Generate(Out& out, Function value) {
  ForEachFeature(SizeOfImage(out), [&](int64_t batch, int64_t channel, int64_t y, int64_t x) {
    const double exact = value(x, y, channel, batch);
    out[FeatureCoordinates(LayoutOf(out), batch, channel, y, x)] =
        ConvertElement<ValueOf<Out>>(std::integral<ValueOf<Out>> ? std::floor(exact + 0.5) : exact);
  });
}

// The same from `value(plane, x, y)`, where `plane` is the same channel and batch of `in`.
template <ReadableAccessor In, WritableAccessor Out, class Function>
void MapPlanes(const In& in, const Border& border, Out& out, Function value) {
  Generate(out, [&](int64_t x, int64_t y, int64_t channel, int64_t batch) {
    return value(Plane<In>{in, border, channel, batch}, x, y);
  });
}

}  // namespace weft::reference
