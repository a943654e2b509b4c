// Algorithms that make one value of many. They take valid accessors, as element access does, and
// read large ones from all threads.
module;

#include <algorithm>
#include <atomic>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

export module weft.iterate.reduce;

export import weft.tensor.concepts;
import weft.iterate.executor;
import weft.iterate.rows.direct;
import weft.iterate.rows.map;
import weft.iterate.rows.walk;

namespace weft {

// The type in which T does arithmetic: float for the 16-bit floats.
template <class T>
using Arithmetic = std::conditional_t<std::is_class_v<T>, float, T>;

template <class Total, class T, class Combine>
[[gnu::always_inline]] inline Total ReduceRows(const rows::Plane& plane, int64_t width,
                                               int64_t height, const Total& identity,
                                               const Combine& combine) {
  // The compiler may not reorder float arithmetic, so the vector's lanes are spelled out.
  constexpr int kLanes = std::floating_point<Total> ? 128 / sizeof(Total) : 1;
  Total lanes[kLanes];
  std::fill_n(lanes, kLanes, identity);
  Total rest = identity;
  for (int64_t y = 0; y < height; ++y) {
    const T* const row = plane.Row<const T>(y);
    int64_t x = 0;
    for (; x + kLanes <= width; x += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) {
        lanes[lane] = combine(lanes[lane], static_cast<Total>(row[x + lane]));
      }
    }
    for (; x < width; ++x) rest = combine(rest, static_cast<Total>(row[x]));
  }
  for (const Total& lane : lanes) rest = combine(rest, lane);
  return rest;
}

}  // namespace weft

export namespace weft {

// Adds in 64 bits, wrapping for integers.
struct Sum {
  template <class T>
  static constexpr auto Identity() {
    if constexpr (std::integral<T>) {
      return std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>{0};
    } else {
      return 0.0;
    }
  }
  constexpr double operator()(double a, double b) const { return a + b; }
  template <std::integral T>
  constexpr T operator()(T a, T b) const {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  }
};

// The least value that is not NaN. With none, it is the type's greatest, or infinity.
struct Minimum {
  template <class T>
  static constexpr Arithmetic<T> Identity() {
    using Limits = std::numeric_limits<Arithmetic<T>>;
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  }
  template <class T>
  constexpr T operator()(T a, T b) const {
    return b < a ? b : a;
  }
};

// The greatest value that is not NaN. With none, it is the type's least, or minus infinity.
struct Maximum {
  template <class T>
  static constexpr Arithmetic<T> Identity() {
    using Limits = std::numeric_limits<Arithmetic<T>>;
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  }
  template <class T>
  constexpr T operator()(T a, T b) const {
    return b > a ? b : a;
  }
};

// Converts each element to Total and combines them all. `combine` must be associative and
// commutative, up to rounding, and leave a value unchanged when given `identity`.
//
// The order depends only on the accessor's shape and strides, so a float result is the same for any
// thread count and instruction set.
template <ReadableAccessor A, std::semiregular Total, class Combine>
  requires std::is_invocable_r_v<Total, const Combine&, Total, Total> &&
           std::constructible_from<Total, ValueOf<A>>
Total Reduce(const A& accessor, Total identity, const Combine& combine) {
  constexpr int64_t kMostPieces = 64;
  rows::Operand operand[] = {rows::Input(accessor)};
  const rows::Walk walk(operand, /*has_output=*/false);
  const int64_t pieces = std::min(walk.MostPieces(), kMostPieces);
  Total totals[kMostPieces];
  ParallelFor(pieces, [&](int64_t piece) {
    Total total = identity;
    walk.RunPiece(piece, pieces, [&](const rows::Plane* plane, int64_t width, int64_t height) {
      total =
          combine(total, rows::Vectorized([&] {
                    return ReduceRows<Total, ValueOf<A>>(*plane, width, height, identity, combine);
                  }));
    });
    totals[piece] = total;
  });
  for (int64_t piece = 1; piece < pieces; ++piece) totals[0] = combine(totals[0], totals[piece]);
  return totals[0];
}

// The same with a reducer that knows its identity: `Reduce(image, Maximum{})`.
template <ReadableAccessor A, class Reducer>
  requires requires { Reducer::template Identity<ValueOf<A>>(); }
auto Reduce(const A& accessor, const Reducer& reducer) {
  return Reduce(accessor, Reducer::template Identity<ValueOf<A>>(), reducer);
}

// Whether the shapes match and `==` holds for every element, which it does not for a NaN. If the
// two state different layouts, they are matched by pixel and channel. Compare says how two differ.
template <ReadableAccessor A, ReadableAccessor B>
  requires std::same_as<ValueOf<A>, ValueOf<B>> && std::equality_comparable<ValueOf<A>>
bool Equal(const A& a, const B& b) {
  using T = ValueOf<A>;
  std::atomic<bool> equal = true;
  const auto compare = [&](const rows::Plane* planes, int64_t width, int64_t height) {
    for (int64_t y = 0; y < height && equal.load(std::memory_order_relaxed); ++y) {
      const T* const left = planes[0].Row<const T>(y);
      const T* const right = planes[1].Row<const T>(y);
      if constexpr (std::integral<T>) {
        if (!std::equal(left, left + width, right)) equal = false;
      } else {
        rows::Vectorized([&] {
          int differs = 0;
          for (int64_t x = 0; x < width; ++x) differs |= !(left[x] == right[x]);
          if (differs != 0) equal = false;
        });
      }
    }
  };
  if (rows::RunDirect</*kWrites=*/false>(compare, a, b)) return equal;
  rows::Operand operands[] = {rows::Input(a), rows::Input(b)};
  if (!rows::Align(operands[1], operands[0], /*broadcast=*/false)) return false;
  rows::Walk(operands, /*has_output=*/false).Run(compare);
  return equal;
}

}  // namespace weft
