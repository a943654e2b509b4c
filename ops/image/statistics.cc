module;

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernel/inline.h"
#include "tensor/status_macros.h"

module weft.ops.image.statistics;

import weft.iterate.reduce;
import weft.ops.image.channel_totals;
import weft.tensor.out_of_memory;

namespace weft {
namespace {

using image_ops::TotalsOf;

template <class T>
struct LeastAndGreatest {
  using Element = T;
  using Total = T;
  using Whole = T;
  static constexpr T kStart[2] = {Minimum::Identity<T>(), Maximum::Identity<T>()};
  static constexpr bool kHasPivot = false;

  WEFT_INLINE static void Add(const auto& column, T, T& least, T& greatest) {
    for (const T value : column) {
      least = Minimum{}(least, value);
      greatest = Maximum{}(greatest, value);
    }
  }
  WEFT_INLINE static T Merge(int which, T a, T b) {
    return which == 0 ? Minimum{}(a, b) : Maximum{}(a, b);
  }
};

template <class Sum>
struct TwoSums {
  using Total = Sum;
  static constexpr Sum kStart[2] = {};
  WEFT_INLINE static auto Merge(int, auto a, auto b) { return a + b; }
};

// The exact sums of v and of v * (255 - v). Unlike squares, four of those fit in 16 bits.
struct ByteSums : TwoSums<uint32_t> {
  using Element = uint8_t;
  using Whole = uint64_t;
  static constexpr bool kHasPivot = false;
  static_assert(image_ops::kRowsAtOnce <= 4 &&
                image_ops::kMostPixelsInTile <= UINT32_MAX / (127 * 128));

  WEFT_INLINE static void Add(const auto& column, Total, Total& values, Total& products) {
    uint16_t sum = 0;
    uint16_t squares = 0;
    for (const uint8_t value : column) {
      sum += value;
      squares += value * value;
    }
    values += sum;
    products += static_cast<uint16_t>(255 * sum - squares);
  }
};

// The sums of distances from a pivot, and of their squares. With a pixel as the pivot, a large mean
// does not drown a small deviation.
template <class T>
struct DistanceSums : TwoSums<double> {
  using Element = T;
  using Whole = double;
  static constexpr bool kHasPivot = true;

  WEFT_INLINE static void Add(const auto& column, double pivot, double& distances,
                              double& squares) {
#pragma clang fp contract(off)
    for (const T value : column) {
      distances += value - pivot;
      squares += (value - pivot) * (value - pivot);
    }
  }
};

// Returns `find(T{})` for the image's type T.
template <class Result, class Function>
absl::StatusOr<std::vector<Result>> ForEachChannel(const AnyView& image, Function find) {
  WEFT_RETURN_IF_ERROR(image.ValidateInput("image"));
  WEFT_RETURN_IF_ERROR(image_ops::CheckHasStatistics(image.type(), image.shape()));
  const DataType type = StorageType(image.type());
  return UnlessOutOfMemory("each channel's result", [&] {
    if (type == DataType::kU8) return find(uint8_t{});
    if (type == DataType::kU16) return find(uint16_t{});
    if (type == DataType::kS16) return find(int16_t{});
    return find(float{});
  });
}

template <class T>
absl::StatusOr<std::vector<Moments>> MomentsOf(const AnyView& image) {
  const int64_t channels = image.geometry().feature_shape().channels;
  const int64_t count = image.shape().element_count() / channels;
  const auto pixels = static_cast<double>(count);
  std::vector<Moments> all(channels);
  if constexpr (std::is_same_v<T, uint8_t>) {
    WEFT_ASSIGN_OR_RETURN(const auto totals, TotalsOf<ByteSums>(image));
    std::ranges::transform(totals, all.begin(), [&](const auto& each) {
      const __int128 sum = each[0];
      const auto spread = static_cast<double>((255 * sum - each[1]) * count - sum * sum);
      return Moments{static_cast<double>(each[0]) / pixels, std::sqrt(spread) / pixels};
    });
  } else {
    std::vector<double> pivots(channels);
    for (int64_t channel = 0; double& pivot : pivots) {
      pivot = *reinterpret_cast<const T*>(kernel::Surface::Of(image).At(0, 0, channel++, 0));
      if (!std::isfinite(pivot)) pivot = 0;
    }
    WEFT_ASSIGN_OR_RETURN(const auto totals, TotalsOf<DistanceSums<T>>(image, pivots.data()));
    std::ranges::transform(totals, pivots, all.begin(), [&](const auto& each, double pivot) {
      const double offset = each[0] / pixels;
      return Moments{pivot + offset, std::sqrt(std::max(each[1] / pixels - offset * offset, 0.0))};
    });
  }
  return all;
}

}  // namespace

absl::Status image_ops::CheckHasStatistics(DataType type, const Shape& shape) {
  using enum DataType;
  if (std::ranges::count(std::array{kU8, kU16, kS16, kF32}, StorageType(type)) == 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("image has type ", type, "; expected u8, u16, s16 or f32"));
  }
  if (!shape.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("image has shape ", shape, "; expected some pixels"));
}

absl::StatusOr<std::vector<Extremes>> MinMax(const AnyView& image) {
  return ForEachChannel<Extremes>(image, [&]<class T>(T) -> absl::StatusOr<std::vector<Extremes>> {
    WEFT_ASSIGN_OR_RETURN(const auto totals, TotalsOf<LeastAndGreatest<T>>(image));
    std::vector<Extremes> all(totals.size());
    std::ranges::transform(totals, all.begin(), [](const auto& each) {
      const auto [least, greatest] = each;
      // They are the wrong way round only if every value was NaN.
      return least <= greatest ? Extremes{static_cast<double>(least), static_cast<double>(greatest)}
                               : Extremes{NAN, NAN};
    });
    return all;
  });
}

absl::StatusOr<std::vector<Moments>> MeanDeviation(const AnyView& image) {
  return ForEachChannel<Moments>(image, [&]<class T>(T) { return MomentsOf<T>(image); });
}

}  // namespace weft
