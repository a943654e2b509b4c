// Oracles for resizing, warping and pyramids.
module;

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

export module weft.reference.image.resampling;

export import weft.reference.image.filters;

export namespace weft::reference {

// The value between pixels, whose centres are at whole numbers.
template <class P>
double Interpolate(const P& plane, double x, double y) {
  const auto left = static_cast<int64_t>(std::floor(x));
  const auto top = static_cast<int64_t>(std::floor(y));
  const auto row = [&](int64_t at) {
    return std::lerp(plane(left, at), plane(left + 1, at), x - std::floor(x));
  };
  return std::lerp(row(top), row(top + 1), y - std::floor(y));
}

// To the size of `out`: the pixel under each centre.
template <ReadableAccessor In, WritableAccessor Out>
void ResizeNearest(const In& in, Out&& out) {
  const FeatureShape from = SizeOfImage(in);
  const FeatureShape to = SizeOfImage(out);
  MapPlanes(in, {}, out, [&](const auto& plane, int64_t x, int64_t y) {
    return plane((2 * x + 1) * from.width / (2 * to.width),
                 (2 * y + 1) * from.height / (2 * to.height));
  });
}

// To the size of `out`: the four pixels around each centre.
template <ReadableAccessor In, WritableAccessor Out>
void ResizeBilinear(const In& in, const Border& border, Out&& out) {
  const FeatureShape from = SizeOfImage(in);
  const FeatureShape to = SizeOfImage(out);
  const auto origin = [](int64_t i, int64_t before, int64_t after) {
    return static_cast<double>((2 * i + 1) * before - after) / static_cast<double>(2 * after);
  };
  MapPlanes(in, border, out, [&](const auto& plane, int64_t x, int64_t y) {
    return Interpolate(plane, origin(x, from.width, to.width), origin(y, from.height, to.height));
  });
}

// To the size of `out`: the mean of what each pixel covers.
template <ReadableAccessor In, WritableAccessor Out>
void ResizeArea(const In& in, Out&& out) {
  const FeatureShape from = SizeOfImage(in);
  const FeatureShape to = SizeOfImage(out);
  // The share of output i that input j covers.
  const auto share = [](int64_t i, int64_t j, int64_t before, int64_t after) {
    const int64_t overlap =
        std::min((i + 1) * before, (j + 1) * after) - std::max(i * before, j * after);
    return static_cast<double>(overlap) / static_cast<double>(before);
  };
  MapPlanes(in, {}, out, [&](const auto& plane, int64_t x, int64_t y) {
    double sum = 0;
    for (int64_t row = y * from.height / to.height; row * to.height < (y + 1) * from.height;
         ++row) {
      for (int64_t column = x * from.width / to.width; column * to.width < (x + 1) * from.width;
           ++column) {
        sum += plane(column, row) * share(x, column, from.width, to.width) *
               share(y, row, from.height, to.height);
      }
    }
    return sum;
  });
}

// `m` takes an output position to its place in the input.
template <ReadableAccessor In, WritableAccessor Out>
void WarpAffine(const In& in, const std::array<double, 6>& m, bool nearest, const Border& border,
                Out&& out) {
  MapPlanes(in, border, out, [&](const auto& plane, double x, double y) {
    const double column = m[0] * x + m[1] * y + m[2];
    const double row = m[3] * x + m[4] * y + m[5];
    return nearest ? plane(std::llrint(column), std::llrint(row)) : Interpolate(plane, column, row);
  });
}

// The 5x5 Gaussian at every second column and row.
template <ReadableAccessor In, WritableAccessor Out>
void PyramidDown(const In& in, const Border& border, Out&& out) {
  const Stamp stamp = Outer(GaussianWeights(5, 0), GaussianWeights(5, 0));
  MapPlanes(in, border, out, [&](const auto& plane, int64_t x, int64_t y) {
    return Weigh(plane, stamp, 2 * x, 2 * y);
  });
}

// The Gaussian of the image with zeros between its pixels, made up for by a factor of 4.
template <ReadableAccessor In, WritableAccessor Out>
void PyramidUp(const In& in, const Border& border, Out&& out) {
  const Stamp stamp = Outer(GaussianWeights(5, 0), GaussianWeights(5, 0));
  MapPlanes(in, border, out, [&](const auto& plane, int64_t x, int64_t y) {
    const auto spread = [&](int64_t i, int64_t j) {
      return i % 2 == 0 && j % 2 == 0 ? plane(i / 2, j / 2) : 0;
    };
    return 4 * Weigh(spread, stamp, x, y);
  });
}

}  // namespace weft::reference
