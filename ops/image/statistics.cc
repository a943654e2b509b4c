module;

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "kernel/inline.h"
#include "tensor/status_macros.h"

module weft.ops.image.statistics;

import weft.iterate.scratch;
import weft.kernel;

namespace weft {
namespace {

// More rows at once would be more streams than a CPU prefetches.
constexpr int kStripRows = 16;

template <class At>
WEFT_INLINE auto RowsInStrip(const At& at, const auto& height) {
  return Min(height - at.y * kStripRows, kStripRows);
}

constexpr auto kExtremes =
    Kernel<Position{}, Taps{0, kStripRows}>([](auto at, auto in, auto height) {
      using T = TypeOf<decltype(in)>;
      using Limits = std::numeric_limits<T>;
      constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
      constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::min();
      return Fold(RowsInStrip(at, height), std::tuple{kHighest, kLowest},
                  [&](auto dy, auto so_far) {
                    const auto& [least, greatest] = so_far;
                    const auto value = in(0, dy);
                    return std::tuple{Select(value < least, value, least),
                                      Select(value > greatest, value, greatest)};
                  });
    }).WithLanesOf<uint8_t>();

// The sum, and the sum of squared distances from the strip's mean. Values are measured from the
// strip's first, so a large mean does not drown a small deviation.
constexpr auto kMoments =
    Kernel<Position{}, Taps{0, kStripRows}>([](auto at, auto in, auto height, auto scale) {
      const auto value = [&](auto dy) {
        if constexpr (std::is_same_v<TypeOf<decltype(in)>, float>) {
          return in(0, dy) * scale;
        } else {
          return Widen<float>(in(0, dy));
        }
      };
      const auto rows = RowsInStrip(at, height);
      const auto first = value(0);
      const auto [sum, squares] = Fold(rows, std::tuple{0.0f, 0.0f}, [&](auto dy, auto so_far) {
        const auto distance = value(dy) - first;
        return std::tuple{std::get<0>(so_far) + distance,
                          MulAdd(distance, distance, std::get<1>(so_far))};
      });
      return std::tuple{MulAdd(first, Cast<float>(rows), sum),
                        squares - sum * (sum / Cast<float>(rows))};
    }).WithLanesOf<uint8_t>();

// Both results of a strip kernel.
struct Strips {
  Scratch memory;
  FeatureShape size;
  int64_t bytes;

  template <class T>
  const T* Row(int result, int64_t row) const {
    return reinterpret_cast<const T*>(memory.data() + result * bytes) +
           row * size.width * size.channels;
  }
};

template <class K, class... Rest>
absl::StatusOr<Strips> Reduce(const Geometry& image, DataType result, image_ops::StripRunner run,
                              const K& kernel, Rest... rest) {
  WEFT_RETURN_IF_ERROR(image.shape.Validate("image"));
  if (image.shape.empty())
    return absl::InvalidArgumentError(
        absl::StrCat("image has shape ", image.shape, "; expected some pixels"));
  FeatureShape size = image.feature_shape();
  const auto height = static_cast<int32_t>(size.height);
  size.height = (size.height + kStripRows - 1) / kStripRows;
  const Geometry geometry = Geometry::Dense(size.In(Layout::kNhwc), SizeOf(result), Layout::kNhwc);
  const int64_t bytes = __builtin_align_up(geometry.shape.element_count() * SizeOf(result), 64);
  WEFT_ASSIGN_OR_RETURN(Scratch memory, Scratch::Borrow(2 * bytes));
  const auto strips = [&](const AnyImage& any) {
    std::array<AnyImage, 2> both = {any, any};
    image_ops::ForUsualType("a statistic", any, [&](const auto& in) {
      std::tie(both[0], both[1]) = kernel(in.Strided(1, kStripRows), height, rest...);
      return in;
    });
    return both;
  };
  WEFT_RETURN_IF_ERROR(
      run(strips, {memory.data(), result, geometry}, {memory.data() + bytes, result, geometry}));
  return Strips{std::move(memory), size, bytes};
}

// The last steps keep an accumulator for each column, as a loop along a row then vectorises.
template <class T>
std::vector<Extremes> FinishExtremes(const Strips& strips) {
  const auto [width, height, channels, batches] = strips.size;
  T* const __restrict least = const_cast<T*>(strips.Row<T>(0, 0));
  T* const __restrict greatest = const_cast<T*>(strips.Row<T>(1, 0));
  const int64_t count = width * channels;
  for (int64_t start = count; start < height * batches * count; start += count) {
    for (int64_t i = 0; i < count; ++i) least[i] = std::min(least[i], least[start + i]);
    for (int64_t i = 0; i < count; ++i) greatest[i] = std::max(greatest[i], greatest[start + i]);
  }
  std::vector<Extremes> all(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    T low = least[channel];
    T high = greatest[channel];
    for (int64_t i = channel; i < count; i += channels) {
      low = std::min(low, least[i]);
      high = std::max(high, greatest[i]);
    }
    // They are the wrong way round only if every value was NaN.
    all[channel] = low <= high ? Extremes{static_cast<double>(low), static_cast<double>(high)}
                               : Extremes{NAN, NAN};
  }
  return all;
}

std::vector<Moments> FinishMoments(const Strips& strips, int64_t image_height, double scale) {
  const auto [width, height, channels, batches] = strips.size;
  const double pixels = static_cast<double>(width * image_height * batches);
  std::vector<Moments> all(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double pivot = strips.Row<float>(0, 0)[channel] /
                         static_cast<double>(std::min<int64_t>(image_height, kStripRows));
    double sum = 0;
    double squares = 0;
    for (int64_t row = 0; row < height * batches; ++row) {
#pragma clang fp reassociate(on)
      const auto rows = static_cast<double>(
          std::min<int64_t>(image_height - row % height * kStripRows, kStripRows));
      const double per_row = 1 / rows;
      const float* const sums = strips.Row<float>(0, row) + channel;
      const float* const spreads = strips.Row<float>(1, row) + channel;
#pragma clang loop interleave_count(4)
      for (int64_t x = 0; x < width; ++x) {
        const double distance = sums[x * channels] - rows * pivot;
        sum += distance;
        squares += spreads[x * channels] + distance * distance * per_row;
      }
    }
    const double offset = sum / pixels;
    all[channel] = {(pivot + offset) / scale,
                    std::sqrt(std::max(squares / pixels - offset * offset, 0.0)) / scale};
  }
  return all;
}

absl::Status RunOnHost(const AnyView& image, image_ops::StripKernel kernel, const AnyView& first,
                       const AnyView& second) {
  return Run(kernel, image, Outputs(first, second));
}

}  // namespace

absl::StatusOr<std::vector<Extremes>> image_ops::MinMaxBy(DataType type, const Geometry& image,
                                                          StripRunner run) {
  WEFT_ASSIGN_OR_RETURN(const Strips strips, Reduce(image, type, run, kExtremes));
  return VisitType(type, [&]<class T>(std::type_identity<T>) {
    return FinishExtremes<std::conditional_t<KernelNumber<T>, T, float>>(strips);
  });
}

absl::StatusOr<std::vector<Moments>> image_ops::MeanDeviationBy(const Geometry& image,
                                                                StripRunner run) {
  std::vector<Moments> moments;
  // The squares of floats past 2^60 or so overflow, so such an image is tried again, scaled down.
  for (const float scale : {1.0f, 0x1p-70f}) {
    WEFT_ASSIGN_OR_RETURN(const Strips strips, Reduce(image, DataType::kF32, run, kMoments, scale));
    const std::vector<Moments> found = FinishMoments(strips, image.feature_shape().height, scale);
    const auto is_finite = [](const Moments& each) { return std::isfinite(each.deviation); };
    if (moments.empty()) moments = found;
    for (size_t channel = 0; channel < found.size(); ++channel) {
      if (!is_finite(moments[channel])) moments[channel] = found[channel];
    }
    if (std::ranges::all_of(moments, is_finite)) break;
  }
  return moments;
}

absl::StatusOr<std::vector<Extremes>> MinMax(const AnyView& image) {
  return image_ops::MinMaxBy(image.type(), image.geometry(),
                             [&](auto... each) { return RunOnHost(image, each...); });
}

absl::StatusOr<std::vector<Moments>> MeanDeviation(const AnyView& image) {
  return image_ops::MeanDeviationBy(image.geometry(),
                                    [&](auto... each) { return RunOnHost(image, each...); });
}

}  // namespace weft
