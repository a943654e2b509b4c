// SIMD values, on the compiler's target-neutral vectors. Which instructions they become is decided
// by the row loop into which they are inlined.
module;

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "kernel/inline.h"

export module weft.kernel.lanes;

export import weft.kernel.op;

export namespace weft::kernel {

// The compiler's vector of kCount values of T.
template <class T, int kCount>
struct VectorOf {
  using Type [[gnu::vector_size(kCount * sizeof(T))]] = T;
};
// A mask's lanes are 0 or -1.
template <int kCount>
struct VectorOf<bool, kCount> : VectorOf<int8_t, kCount> {};
template <int kCount>
struct VectorOf<Float16, kCount> : VectorOf<uint16_t, kCount> {};
template <class T, int kCount>
using Vector = typename VectorOf<T, kCount>::Type;

// Vectors cross function boundaries only inside this, since how a bare one is passed depends on the
// instruction set.
template <class T, int kCount>
struct Register {
  Vector<T, kCount> lanes;
};

// The form of `kLanes` numbers, on a machine with registers of `kBytes`. The count is the same for
// every type, so a widened value spans more registers and a kernel never sees halves.
template <int kLanes, int kBytes>
struct Lanes {
  static constexpr int kCount = kLanes;
  static constexpr int kRegisterBytes = kBytes;

#if defined(__x86_64__)
  static constexpr bool kIsSse2 = kBytes == 16;
#else
  static constexpr bool kIsSse2 = false;
#endif
  static constexpr bool kConvertsHalves = !kIsSse2;

  template <class T>
  using Rep = Register<T, kCount>;

  template <class T, class Host>
  WEFT_INLINE static Rep<T> Constant(Host value) {
    if constexpr (std::same_as<T, bool>) {
      return {Constant<int8_t>(value ? -1 : 0).lanes};
    } else if constexpr (std::same_as<T, Float16>) {
      return {Constant<uint16_t>(value.bits()).lanes};
    } else {
      // Subtracting zero broadcasts, and unlike adding it keeps the sign of -0.
      return {static_cast<T>(value) - V<T>{}};
    }
  }

  template <Op kOp, class T>
  WEFT_INLINE static Rep<T> Binary(const Rep<T>& first, const Rep<T>& second) {
    const V<T>& a = first.lanes;
    const V<T>& b = second.lanes;
    using Wrapping = V<typename WrappingOf<T>::type>;
    const auto x = __builtin_bit_cast(Wrapping, a);
    const auto y = __builtin_bit_cast(Wrapping, b);
    if constexpr (kOp == Op::kAdd) return {__builtin_bit_cast(V<T>, x + y)};
    if constexpr (kOp == Op::kSubtract) return {__builtin_bit_cast(V<T>, x - y)};
    if constexpr (kOp == Op::kMultiply) return {__builtin_bit_cast(V<T>, x * y)};
    if constexpr (kOp == Op::kDivide) return Divide<T>(first, second);
    if constexpr (kOp == Op::kRemainder) {
      const auto quotient = __builtin_bit_cast(Wrapping, Divide<T>(first, second).lanes);
      return {__builtin_bit_cast(V<T>, x - quotient * y)};
    }
    if constexpr (kOp == Op::kMin && std::integral<T>) return {__builtin_elementwise_min(a, b)};
    if constexpr (kOp == Op::kMax && std::integral<T>) return {__builtin_elementwise_max(a, b)};
    if constexpr (kOp == Op::kMin && !std::integral<T>) return {b < a ? b : a};
    if constexpr (kOp == Op::kMax && !std::integral<T>) return {a < b ? b : a};
    if constexpr (kOp == Op::kAnd) return {a & b};
    if constexpr (kOp == Op::kOr) return {a | b};
    if constexpr (kOp == Op::kXor) return {a ^ b};
    if constexpr (kOp == Op::kShiftLeft) return {__builtin_bit_cast(V<T>, x << y)};
    if constexpr (kOp == Op::kShiftRight) return {a >> b};
  }

  template <Op kOp, class T>
  WEFT_INLINE static Rep<bool> Compare(const Rep<T>& a, const Rep<T>& b) {
    if constexpr (kOp == Op::kLess) {
      return {__builtin_convertvector(a.lanes < b.lanes, V<bool>)};
    } else if constexpr (kOp == Op::kLessOrEqual) {
      return {__builtin_convertvector(a.lanes <= b.lanes, V<bool>)};
    } else {
      return {__builtin_convertvector(a.lanes == b.lanes, V<bool>)};
    }
  }

  template <Op kOp>
  WEFT_INLINE static Rep<float> Unary(const Rep<float>& a) {
    if constexpr (kOp == Op::kAbs) {
      return {__builtin_elementwise_abs(a.lanes)};
    } else if constexpr (kOp == Op::kSqrt) {
      return {__builtin_elementwise_sqrt(a.lanes)};
    } else if constexpr (kIsSse2) {
      // SSE2 cannot round. Adding 2^23 pushes the fraction out; larger floats have none.
      const V<float> size = __builtin_elementwise_abs(a.lanes);
      const V<float> whole = size < 0x1p23f ? (size + 0x1p23f) - 0x1p23f : size;
      const V<float> nearest = __builtin_elementwise_copysign(whole, a.lanes);
      return {kOp == Op::kRound ? nearest : nearest > a.lanes ? nearest - 1.0f : nearest};
    } else if constexpr (kOp == Op::kFloor) {
      return {__builtin_elementwise_floor(a.lanes)};
    } else {
      return {__builtin_elementwise_roundeven(a.lanes)};
    }
  }

  WEFT_INLINE static Rep<float> MulAdd(const Rep<float>& a, const Rep<float>& b,
                                       const Rep<float>& c) {
#pragma clang fp contract(on)
    return {a.lanes * b.lanes + c.lanes};
  }

  template <class T>
  WEFT_INLINE static Rep<T> Select(const Rep<bool>& mask, const Rep<T>& a, const Rep<T>& b) {
    return {__builtin_convertvector(mask.lanes, decltype(a.lanes < b.lanes)) ? a.lanes : b.lanes};
  }

  template <class To, class From>
  WEFT_INLINE static Rep<To> Convert(const Rep<From>& a) {
    if constexpr (std::same_as<From, Float16>) {
      return {__builtin_convertvector(__builtin_bit_cast(V<_Float16>, a.lanes), V<To>)};
    } else if constexpr (std::same_as<To, Float16>) {
      return {__builtin_bit_cast(V<To>, __builtin_convertvector(a.lanes, V<_Float16>))};
    } else {
      return {__builtin_convertvector(a.lanes, V<To>)};
    }
  }

  template <class To, class From>
  WEFT_INLINE static Rep<To> BitCast(const Rep<From>& a) {
    return {__builtin_bit_cast(V<To>, a.lanes)};
  }

 private:
  template <class T>
  using V = Vector<T, kCount>;

  template <class T>
  using WrappingOf =
      std::conditional_t<KernelInteger<T>, std::make_unsigned<T>, std::type_identity<T>>;

  template <class T>
  WEFT_INLINE static Rep<T> Divide(const Rep<T>& a, const Rep<T>& b) {
    if constexpr (std::same_as<T, float>) {
      return {a.lanes / b.lanes};
    } else {
      // The compiler turns division by a constant into a multiplication.
      const T least = __builtin_reduce_min(b.lanes);
      if (__builtin_constant_p(least) && least > 0) return {a.lanes / b.lanes};

      // No instruction set divides integer lanes, but a wide enough float does so exactly.
      using Real = V<std::conditional_t<sizeof(T) == 4, double, float>>;
      using Whole = V<std::conditional_t<sizeof(T) == 4, T, int32_t>>;
      const V<T> one = Constant<T>(1).lanes;
      const auto negates = std::is_signed_v<T> ? b.lanes == -one : b.lanes != b.lanes;
      const V<T> divisor = (b.lanes == 0) | negates ? one : b.lanes;
      const Real real =
          __builtin_convertvector(a.lanes, Real) / __builtin_convertvector(divisor, Real);
      const V<T> quotient = __builtin_convertvector(__builtin_convertvector(real, Whole), V<T>);
      // For 0 and -1 the quotient is the product, which cannot trap.
      return {(b.lanes == 0) | negates ? Binary<Op::kMultiply, T>(a, b).lanes : quotient};
    }
  }
};

}  // namespace weft::kernel
