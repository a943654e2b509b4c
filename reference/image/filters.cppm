// Oracles for filters over a window, which is anchored at (width / 2, height / 2).
module;

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

export module weft.reference.image.filters;

export import weft.reference.image.pixels;

export namespace weft::reference {

// Weights, row by row.
struct Stamp {
  int width;
  std::vector<double> weights;
};

// The 2-D weights of a separable filter.
Stamp Outer(const std::vector<double>& across, const std::vector<double>& down) {
  Stamp stamp{static_cast<int>(across.size()), {}};
  for (const double y : down) {
    for (const double x : across) stamp.weights.push_back(x * y);
  }
  return stamp;
}

// Equal weights that add up to 1.
Stamp BoxStamp(int width, int height) {
  return Outer(std::vector(width, 1.0 / width), std::vector(height, 1.0 / height));
}

// With sigma 0, the fixed weights up to size 9, and beyond that a sigma that suits the size.
std::vector<double> GaussianWeights(int size, double sigma) {
  const std::vector<double> fixed[] = {{1},
                                       {1, 2, 1},
                                       {1, 4, 6, 4, 1},
                                       {2, 7, 14, 18, 14, 7, 2},
                                       {4, 13, 30, 51, 60, 51, 30, 13, 4}};
  std::vector<double> weights;
  const double spread = sigma > 0 ? sigma : 0.15 * size + 0.35;
  for (int i = -(size / 2); i <= size / 2; ++i)
    weights.push_back(std::exp(-i * i / (2 * spread * spread)));
  if (sigma == 0 && size <= 9) weights = fixed[size / 2];
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= sum;
  return weights;
}

// Binomial weights, differenced `order` times.
std::vector<double> SobelWeights(int order, int size) {
  std::vector<double> weights = {1};
  for (int k = 1; k < size - order; ++k) weights.push_back(weights.back() * (size - order - k) / k);
  for (int pass = 0; pass < order; ++pass) {
    weights.push_back(0);
    std::adjacent_difference(weights.begin(), weights.end(), weights.begin());
    for (double& weight : weights) weight = -weight;
  }
  return weights;
}

// The derivative of order `dx` along x and `dy` along y, unscaled.
Stamp SobelStamp(int dx, int dy, int size) {
  return Outer(SobelWeights(dx, size), SobelWeights(dy, size));
}

// The first derivative along x if `dx` is 1, and otherwise along y.
Stamp ScharrStamp(int dx) {
  return dx == 1 ? Outer({-1, 0, 1}, {3, 10, 3}) : Outer({3, 10, 3}, {-1, 0, 1});
}

// Five points for size 1, and otherwise the sum of both second Sobel derivatives.
Stamp LaplacianStamp(int size) {
  if (size == 1) return {3, {0, 1, 0, 1, -4, 1, 0, 1, 0}};
  Stamp stamp = SobelStamp(2, 0, size);
  for (size_t i = 0; const double weight : SobelStamp(0, 2, size).weights)
    stamp.weights[i++] += weight;
  return stamp;
}

// The weighted sum around (x, y).
template <class P>
double Weigh(const P& plane, const Stamp& stamp, int64_t x, int64_t y) {
  const int64_t count = std::ssize(stamp.weights);
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    sum += stamp.weights[i] * plane(x + i % stamp.width - stamp.width / 2,
                                    y + i / stamp.width - count / stamp.width / 2);
  }
  return sum;
}

// Filter2d, and with the stamps above every linear filter.
template <ReadableAccessor In, WritableAccessor Out>
void Correlate(const In& in, const Stamp& stamp, const Border& border, Out&& out) {
  MapPlanes(in, border, out,
            [&](const auto& plane, int64_t x, int64_t y) { return Weigh(plane, stamp, x, y); });
}

// Which of a window's values is taken.
enum class Rank { kLeast, kMedian, kGreatest };

// Erode, Median and Dilate.
template <ReadableAccessor In, WritableAccessor Out>
void RankFilter(const In& in, Rank rank, int width, int height, const Border& border, Out&& out) {
  std::vector<double> window(static_cast<size_t>(width) * height);
  MapPlanes(in, border, out, [&](const auto& plane, int64_t x, int64_t y) {
    for (int i = 0; i < width * height; ++i)
      window[i] = plane(x + i % width - width / 2, y + i / width - height / 2);
    const auto wanted = window.begin() + (std::ssize(window) - 1) * static_cast<int>(rank) / 2;
    std::nth_element(window.begin(), wanted, window.end());
    return *wanted;
  });
}

}  // namespace weft::reference
