module;

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "kernel/inline.h"

export module weft.kernel.scalar;

export import weft.kernel.op;

export namespace weft::kernel {

// The form of a single number. The reference back end computes in it, and so does SIMD code for
// whatever is the same in every lane: parameters, loop counters, the row.
struct Scalar {
  template <class T>
  using Rep = T;

  static constexpr bool kConvertsHalves = true;

  template <class T, class Host>
  WEFT_INLINE static T Constant(Host value) {
    return static_cast<T>(value);
  }

  template <Op kOp, class T>
  WEFT_INLINE static T Binary(T a, T b) {
    // Integer results are computed in 64 bits, where nothing overflows, and then wrap.
    using Wide = std::conditional_t<std::integral<T>, int64_t, T>;
    using Wrapping = std::conditional_t<std::integral<T>, uint32_t, T>;
    const auto x = static_cast<Wrapping>(a);
    const auto y = static_cast<Wrapping>(b);
    if constexpr (kOp == Op::kAdd) return static_cast<T>(x + y);
    if constexpr (kOp == Op::kSubtract) return static_cast<T>(x - y);
    if constexpr (kOp == Op::kMultiply) return static_cast<T>(x * y);
    if constexpr (kOp == Op::kDivide) {
      return std::integral<T> && b == 0 ? T{0} : static_cast<T>(Wide{a} / Wide{b});
    }
    if constexpr (kOp == Op::kRemainder) return b == 0 ? a : static_cast<T>(Wide{a} % Wide{b});
    if constexpr (kOp == Op::kMin) return b < a ? b : a;
    if constexpr (kOp == Op::kMax) return a < b ? b : a;
    if constexpr (kOp == Op::kAnd) return static_cast<T>(x & y);
    if constexpr (kOp == Op::kOr) return static_cast<T>(x | y);
    if constexpr (kOp == Op::kXor) return static_cast<T>(x ^ y);
    if constexpr (kOp == Op::kShiftLeft) return static_cast<T>(x << y);
    if constexpr (kOp == Op::kShiftRight) return static_cast<T>(a >> y);
  }

  template <Op kOp, class T>
  WEFT_INLINE static bool Compare(T a, T b) {
    return kOp == Op::kLess ? a < b : kOp == Op::kLessOrEqual ? a <= b : a == b;
  }

  template <Op kOp>
  WEFT_INLINE static float Unary(float a) {
    if constexpr (kOp == Op::kAbs) return __builtin_elementwise_abs(a);
    if constexpr (kOp == Op::kSqrt) return __builtin_elementwise_sqrt(a);
    if constexpr (kOp == Op::kFloor) return __builtin_elementwise_floor(a);
    if constexpr (kOp == Op::kRound) return __builtin_elementwise_rint(a);
  }

  WEFT_INLINE static float MulAdd(float a, float b, float c) {
#pragma clang fp contract(on)
    return a * b + c;
  }

  template <class T>
  WEFT_INLINE static T Select(bool mask, T a, T b) {
    return mask ? a : b;
  }

  template <class To, class From>
  WEFT_INLINE static To Convert(From a) {
    return static_cast<To>(a);
  }

  template <class To, class From>
  WEFT_INLINE static To BitCast(From a) {
    return __builtin_bit_cast(To, a);
  }
};

}  // namespace weft::kernel
