module;

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "kernel/inline.h"

module weft.ops.image.median;

import weft.kernel;
import weft.kernel.surface;
import weft.ops.image.histogram_median;
import weft.ops.image.sorting_network;

namespace weft {
namespace {

using image_ops::Sorted;

constexpr int kMaxSize = 255;

// From this size on, histograms beat counting on the CPU.
constexpr int kLeastSizeForHistograms = 13;

template <class V>
WEFT_INLINE V Middle(const V& a, const V& b, const V& c) {
  return Max(Min(a, b), Min(Max(a, b), c));
}

// With its rows and then its columns sorted, a window has its median near the rising diagonal.
constexpr auto kMedian3 = Stencil<1>([](auto in) {
  const auto row = [&](int dy) { return Sorted<3>([&](int x) { return in(x - 1, dy); }); };
  const auto a = row(-1);
  const auto b = row(0);
  const auto c = row(1);
  return Middle(Max(a[0], b[0], c[0]), Middle(a[1], b[1], c[1]), Min(a[2], b[2], c[2]));
});

// At larger sizes it pays to sort each column once, for all the windows that hold it.
template <int kSize>
constexpr auto kSortDown = Stencil<0, kSize / 2>([](auto in) {
  const auto column = Sorted<kSize>([&](int y) { return in(0, y - kSize / 2); });
  return std::apply([](const auto&... rank) { return std::tuple{rank...}; }, column);
});

template <int kSize>
constexpr auto kPickAcross = Stencil<kSize / 2, 0>([](auto... rank) {
  return image_ops::MedianOfSorted(
      std::array{Sorted<kSize>([&](int x) { return rank(x - kSize / 2, 0); })...});
});

template <int kSize, class T>
Image<T> ByNetwork(const Image<T>& in) {
  const auto pick = [&](const auto&... rank) {
    return kPickAcross<kSize>(rank.WithBorder(in.border())...);
  };
  return std::apply(pick, kSortDown<kSize>(in));
}

// Finds the median a bit at a time, from the top: it has a bit if at most half the window is below
// it.
constexpr auto kSearch =
    Kernel<Taps{}>([](auto in, auto size, auto bits) {
      using T = TypeOf<decltype(in)>;
      using Count = std::conditional_t<sizeof(T) == 1, uint16_t, T>;
      const auto radius = size / 2;
      return Fold(bits, T{0}, [&](auto bit, auto found) {
        const auto trial = found | Cast<T>(1 << (bits - 1 - bit));
        const auto below = Fold(size, Count{0}, [&](auto j, auto total) {
          return total + Widen<Count>(Fold(size, T{0}, [&](auto i, auto count) {
                   return count + Select(in(i - radius, j - radius) < trial, T{1}, 0);
                 }));
        });
        return Select(below <= Cast<Count>(size * size / 2), trial, found);
      });
    })
        .WithLanesOf<uint8_t, 2>()
        .Unrolled();

// Unsigned integers that are in the same order as the values, and back.
template <class V>
WEFT_INLINE auto RankOf(const V& v) {
  if constexpr (std::is_same_v<TypeOf<V>, float>) {
    return BitCast<uint32_t>(BitCast<int32_t>(v) >> 31 | INT32_MIN) ^ BitCast<uint32_t>(v);
  } else {
    return BitCast<uint16_t>(v) ^ 0x8000;
  }
}

constexpr auto kToRank = Elementwise([](auto v) { return RankOf(v); });
constexpr auto kFromRank = Elementwise([](auto v) {
  if constexpr (sizeof(TypeOf<decltype(v)>) == 4) {
    return BitCast<float>(BitCast<uint32_t>(~BitCast<int32_t>(v) >> 31 | INT32_MIN) ^ v);
  } else {
    return BitCast<int16_t>(v ^ 0x8000);
  }
});

// Networks run on ranks too, as a CPU has twice as many units for an integer's Min as for a
// float's.
template <class T>
Image<T> LargeMedian(const Image<T>& in, int size) {
  if constexpr (std::is_unsigned_v<T>) {
    if (size == 5) return ByNetwork<5>(in);
    if (size == 7 && !in.on_gpu()) return ByNetwork<7>(in);
    const bool by_histogram = sizeof(T) == 1 && size >= kLeastSizeForHistograms;
    return kSearch.WithCpuRows(by_histogram ? image_ops::HistogramMedian(size, in.size().channels)
                                            : kernel::HandWritten{})(in, size, int{8 * sizeof(T)});
  } else {
    // The border's constant has a rank too.
    const Value<T, kernel::Scalar> constant =
        kernel::FromBits<T>(kernel::BorderBits(in.border(), in.type()));
    const Border border{in.border().mode, static_cast<double>(RankOf(constant).rep())};
    return kFromRank(LargeMedian(kToRank(in).WithBorder(border), size));
  }
}

}  // namespace

AnyImage Median::Apply(const AnyImage& in) const {
  if (!image_ops::CheckWindow("Median", in, size, size, true, kMaxSize)) return in;
  return image_ops::ForUsualType("Median", in, [&]<class T>(const Image<T>& typed) {
    if (size == 1) return typed;
    return size == 3 ? kMedian3(typed) : LargeMedian(typed, size);
  });
}

}  // namespace weft
