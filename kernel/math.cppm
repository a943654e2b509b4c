// The named operations on values. Where one takes several operands, any but one may be a plain
// number.
module;

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <type_traits>

#include "kernel/inline.h"

export module weft.kernel.math;

export import weft.kernel.value;

export namespace weft {

// `if_true` where `mask` is set, and `if_false` elsewhere. Both are always computed. Two plain
// numbers give the type of the first: `Select(bright, uint8_t{255}, 0)`.
template <class F, class A, class B>
  requires std::convertible_to<A, kernel::Common<A, B>> &&
           std::convertible_to<B, kernel::Common<A, B>>
WEFT_INLINE auto Select(const Value<bool, F>& mask, const A& if_true, const B& if_false) {
  using T = typename kernel::CommonOf<A, B>::Type;
  using Form = typename kernel::CommonOf<Value<bool, F>, A, B>::Form;
  using V = Value<T, Form>;
  return V(Form{}, Form::template Select<T>(Value<bool, Form>(mask).rep(), V(if_true).rep(),
                                            V(if_false).rep()));
}

// The least operand. As with std::min, if either float is NaN, the result is the first operand.
template <class A, class B, class... Rest>
  requires kernel::SameNumbers<A, B, Rest...>
WEFT_INLINE auto Min(const A& a, const B& b, const Rest&... rest) {
  using V = kernel::Common<A, B, Rest...>;
  V least = V::template Apply<kernel::Op::kMin>(a, b);
  ((least = V::template Apply<kernel::Op::kMin>(least, rest)), ...);
  return least;
}

// The greatest operand, with the same rule for NaN.
template <class A, class B, class... Rest>
  requires kernel::SameNumbers<A, B, Rest...>
WEFT_INLINE auto Max(const A& a, const B& b, const Rest&... rest) {
  using V = kernel::Common<A, B, Rest...>;
  V greatest = V::template Apply<kernel::Op::kMax>(a, b);
  ((greatest = V::template Apply<kernel::Op::kMax>(greatest, rest)), ...);
  return greatest;
}

// `high` wins if it is below `low`.
template <class X, class Low, class High>
  requires kernel::SameNumbers<X, Low, High>
WEFT_INLINE auto Clamp(const X& x, const Low& low, const High& high) {
  return Min(Max(kernel::Common<X, Low, High>(x), low), high);
}

// The same bits as another type of the same size.
template <KernelElement To, KernelElement T, class F>
  requires(sizeof(To) == sizeof(T))
WEFT_INLINE Value<To, F> BitCast(const Value<T, F>& x) {
  if constexpr (std::same_as<To, T>) {
    return x;
  } else {
    return {F{}, F::template BitCast<To, T>(x.rep())};
  }
}

// The lowest value of a signed type wraps to itself; AbsDiff(x, 0) does not.
template <KernelNumber T, class F>
WEFT_INLINE Value<T, F> Abs(const Value<T, F>& x) {
  if constexpr (std::same_as<T, float>) {
    return {F{}, F::template Unary<kernel::Op::kAbs>(x.rep())};
  } else if constexpr (std::is_signed_v<T>) {
    return Max(x, -x);
  } else {
    return x;
  }
}

// |a - b|. For integers it has the unsigned type of the same size, in which it always fits.
template <class A, class B>
  requires kernel::SameNumbers<A, B>
WEFT_INLINE auto AbsDiff(const A& a, const B& b) {
  using V = kernel::Common<A, B>;
  if constexpr (std::same_as<typename V::Type, float>) {
    return Abs(V(a) - V(b));
  } else {
    return BitCast<std::make_unsigned_t<typename V::Type>>(Max(a, b) - Min(a, b));
  }
}

// a * b + c. This is the only way in which floats fuse, and they do so only where the hardware can.
template <class A, class B, class C>
  requires kernel::SameNumbers<A, B, C>
WEFT_INLINE auto MulAdd(const A& a, const B& b, const C& c) {
  using V = kernel::Common<A, B, C>;
  if constexpr (std::same_as<typename V::Type, float>) {
    return V(typename V::Form{}, V::Form::MulAdd(V(a).rep(), V(b).rep(), V(c).rep()));
  } else {
    return V(a) * V(b) + V(c);
  }
}

// The sum, held at the ends of an integer's range. Floats simply add.
template <class A, class B>
  requires kernel::SameNumbers<A, B>
WEFT_INLINE auto SaturatingAdd(const A& first, const B& second) {
  using V = kernel::Common<A, B>;
  using Limits = std::numeric_limits<typename V::Type>;
  const V a = first;
  const V b = second;
  if constexpr (!Limits::is_integer) {
    return a + b;
  } else if constexpr (!Limits::is_signed) {
    return Min(a, ~b) + b;
  } else {
    return Clamp(a, Limits::min() - Min(b, 0), Limits::max() - Max(b, 0)) + b;
  }
}

// The difference, held at the ends of an integer's range. Floats simply subtract.
template <class A, class B>
  requires kernel::SameNumbers<A, B>
WEFT_INLINE auto SaturatingSubtract(const A& first, const B& second) {
  using V = kernel::Common<A, B>;
  using Limits = std::numeric_limits<typename V::Type>;
  const V a = first;
  const V b = second;
  if constexpr (!Limits::is_integer) {
    return a - b;
  } else if constexpr (!Limits::is_signed) {
    return Max(a, b) - b;
  } else {
    return Clamp(a, Limits::min() + Max(b, 0), Limits::max() + Min(b, 0)) - b;
  }
}

// x / 2^count to the nearest integer, halves upward, with no overflow on the way.
template <KernelInteger T, class F, class Count>
WEFT_INLINE auto RoundingShift(const Value<T, F>& x, const Count& count) {
  if constexpr (std::integral<Count>) {
    if (count == 0) return x;
    const Value<T, F> halves = x >> (static_cast<uint64_t>(count) - 1);
    return halves - (halves >> 1);
  } else {
    return (x >> count) + ((x >> (count - 1)) & Select(count == 0, T{0}, 1));
  }
}

// The greatest whole number that is not above x.
template <class F>
WEFT_INLINE Value<float, F> Floor(const Value<float, F>& x) {
  return {F{}, F::template Unary<kernel::Op::kFloor>(x.rep())};
}

// To the nearest whole number, ties to even.
template <class F>
WEFT_INLINE Value<float, F> Round(const Value<float, F>& x) {
  return {F{}, F::template Unary<kernel::Op::kRound>(x.rep())};
}

// NaN for a negative number.
template <class F>
WEFT_INLINE Value<float, F> Sqrt(const Value<float, F>& x) {
  return {F{}, F::template Unary<kernel::Op::kSqrt>(x.rep())};
}

// It is reliable on every back end, which `x != x` is not.
template <class F>
WEFT_INLINE Value<bool, F> IsNan(const Value<float, F>& x) {
  // Tested on the bits, since a GPU's compiler may assume that x == x.
  return (BitCast<int32_t>(x) & 0x7fffffff) > 0x7f800000;
}

// e^x, with a relative error under 3e-7 where the result is a normal float.
template <class F>
WEFT_INLINE Value<float, F> Exp(const Value<float, F>& x) {
  // x = n ln 2 + r. The first part of ln 2 has so few bits that its product with n is exact.
  const auto bounded = Min(89.0f, Max(-104.0f, x));
  const auto n = Round(bounded * 1.44269504f);
  const auto r = MulAdd(n, 2.12194440e-4f, MulAdd(n, -0.693359375f, bounded));
  auto series = MulAdd(r, 1.0f / 5040, 1.0f / 720);
  for (const float coefficient : {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f}) {
    series = MulAdd(series, r, coefficient);
  }
  // 2^n is applied in two halves, as on its own it may not be a normal float.
  const Value<int32_t, F> exponent(F{}, F::template Convert<int32_t, float>(n.rep()));
  const auto half = exponent >> 1;
  const auto scaled =
      series * BitCast<float>((half + 127) << 23) * BitCast<float>((exponent - half + 127) << 23);
  return Select(IsNan(x), x, scaled);
}

}  // namespace weft
