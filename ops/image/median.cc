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

namespace weft {
namespace {

constexpr int kMaxSize = 255;

// From this size on, histograms beat counting on the CPU.
constexpr int kLeastSizeForHistograms = 13;

template <class V>
WEFT_INLINE void Order(V& low, V& high) {
  const V least = Min(low, high);
  high = Max(low, high);
  low = least;
}

template <class V>
WEFT_INLINE V Middle(const V& a, const V& b, const V& c) {
  return Max(Min(a, b), Min(Max(a, b), c));
}

// A sorting network. Whatever of it the caller does not use is never computed.
template <class V, size_t kCount>
WEFT_INLINE std::array<V, kCount> Sorted(std::array<V, kCount> v) {
  if constexpr (kCount == 3) {
    Order(v[0], v[1]), Order(v[1], v[2]), Order(v[0], v[1]);
  } else {
    Order(v[0], v[3]), Order(v[1], v[4]), Order(v[0], v[2]), Order(v[1], v[3]), Order(v[0], v[1]);
    Order(v[2], v[4]), Order(v[1], v[2]), Order(v[3], v[4]), Order(v[2], v[3]);
  }
  return v;
}

// With its columns and then its rows sorted, a window has its median near the rising diagonal.
constexpr auto kMedian3 = Stencil<1>([](auto in) {
  const auto column = [&](int dx) { return Sorted(std::array{in(dx, -1), in(dx, 0), in(dx, 1)}); };
  const auto a = column(-1);
  const auto b = column(0);
  const auto c = column(1);
  return Middle(Max(a[0], b[0], c[0]), Middle(a[1], b[1], c[1]), Min(a[2], b[2], c[2]));
});

// At this size it pays to sort each column once, for all the windows that hold it.
constexpr auto kSort5 = Stencil<0, 2>([](auto in) {
  const auto v = Sorted(std::array{in(0, -2), in(0, -1), in(0, 0), in(0, 1), in(0, 2)});
  return std::tuple{v[0], v[1], v[2], v[3], v[4]};
});

template <class In>
WEFT_INLINE auto SortedRow(const In& in) {
  return Sorted(std::array{in(-2, 0), in(-1, 0), in(0, 0), in(1, 0), in(2, 0)});
}

constexpr auto kPick5 = Stencil<2, 0>([](auto first, auto second, auto third, auto fourth,
                                         auto fifth) {
  const auto a = SortedRow(first);
  const auto b = SortedRow(second);
  const auto c = SortedRow(third);
  const auto d = SortedRow(fourth);
  const auto e = SortedRow(fifth);
  return Middle(Max(a[3], b[2], c[1], d[0]), Sorted(std::array{a[4], b[3], c[2], d[1], e[0]})[2],
                Min(b[4], c[3], d[2], e[1]));
});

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
    }).WithLanesOf<uint8_t, 2>();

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

template <class T>
Image<T> Search(const Image<T>& in, int size) {
  constexpr int kBits = 8 * sizeof(T);
  if constexpr (std::is_unsigned_v<T>) {
    const bool by_histogram = sizeof(T) == 1 && size >= kLeastSizeForHistograms;
    return kSearch.WithCpuRows(by_histogram ? image_ops::HistogramMedian(size, in.size().channels)
                                            : kernel::HandWritten{})(in, size, kBits);
  } else {
    // The border's constant has a rank too.
    const Value<T, kernel::Scalar> constant =
        kernel::FromBits<T>(kernel::BorderBits(in.border(), in.type()));
    const Border border{in.border().mode, static_cast<double>(RankOf(constant).rep())};
    return kFromRank(Search(kToRank(in).WithBorder(border), size));
  }
}

}  // namespace

AnyImage Median::Apply(const AnyImage& in) const {
  if (!image_ops::CheckWindow("Median", in, size, size, true, kMaxSize)) return in;
  return image_ops::ForUsualType("Median", in, [&]<class T>(const Image<T>& typed) {
    if (size == 1) return typed;
    if (size == 3) return kMedian3(typed);
    if (size > 5) return Search(typed, size);
    return std::apply(
        [&](const auto&... rank) { return kPick5(rank.WithBorder(typed.border())...); },
        kSort5(typed));
  });
}

}  // namespace weft
