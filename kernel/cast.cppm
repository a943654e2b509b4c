// Conversions between the types of values. Each says what happens to a number that does not fit.
module;

#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "kernel/inline.h"

export module weft.kernel.cast;

export import weft.kernel.math;
import weft.kernel.x86;

namespace weft {

template <class To, class T, class F>
WEFT_INLINE Value<To, F> Converted(const Value<T, F>& x) {
  if constexpr (std::same_as<To, T>) {
    return x;
  } else {
    return {F{}, F::template Convert<To, T>(x.rep())};
  }
}

// The exponents of binary32 and binary16 differ in their bias by this much, in a float's bits.
inline constexpr int32_t kHalfRebias = (127 - 15) << 23;

template <class F>
WEFT_INLINE Value<float, F> FloatFromHalf(const Value<Float16, F>& x) {
  if constexpr (F::kConvertsHalves) {
    return Converted<float>(x);
  } else {
    const auto bits = Converted<int32_t>(BitCast<uint16_t>(x));
    const auto size = bits & 0x7fff;
    const auto normal = (size << 13) + Select(size >= 0x7c00, 2 * kHalfRebias, kHalfRebias);
    const auto subnormal = BitCast<int32_t>(Converted<float>(size) * 0x1p-24f);
    return BitCast<float>(Select(size < 0x400, subnormal, normal) | ((bits ^ size) << 16));
  }
}

template <class F>
WEFT_INLINE Value<Float16, F> HalfFromFloat(const Value<float, F>& x) {
  if constexpr (F::kConvertsHalves) {
    return Converted<Float16>(x);
  } else {
    const auto bits = BitCast<int32_t>(x);
    const auto size = bits & 0x7fffffff;
    const auto normal = Min((size - kHalfRebias + 0xfff + ((size >> 13) & 1)) >> 13, 0x7c00);
    const auto subnormal = Converted<int32_t>(Round(Min(1.0f, Abs(x)) * 0x1p24f));
    const auto half = Select(IsNan(x), 0x7e00, Select(Abs(x) < 0x1p-14f, subnormal, normal));
    return BitCast<Float16>(Converted<uint16_t>(half | ((bits >> 16) & 0x8000)));
  }
}

// Whether every T is exactly some To.
template <class To, class T>
consteval bool Holds() {
  if constexpr (std::integral<T> && std::integral<To>) {
    return std::in_range<To>(std::numeric_limits<T>::min()) &&
           std::in_range<To>(std::numeric_limits<T>::max());
  } else {
    return std::same_as<To, T> || (sizeof(T) < sizeof(To) && !std::integral<To>);
  }
}

}  // namespace weft

export namespace weft {

// The nearest To. An integer is held at the ends of its range, rounds ties to even and takes NaN as
// 0.
template <KernelElement To, KernelElement T, class F>
WEFT_INLINE Value<To, F> Saturate(const Value<T, F>& x) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::same_as<To, T>) {
    return x;
  } else if constexpr (std::same_as<T, Float16>) {
    return Saturate<To>(FloatFromHalf(x));
  } else if constexpr (std::same_as<To, Float16>) {
    return HalfFromFloat(Converted<float>(x));
  } else if constexpr (std::same_as<To, float>) {
    return Converted<float>(x);
  } else if constexpr (std::integral<T>) {
    Value<T, F> held = x;
    if constexpr (std::cmp_greater(Limits::min(), std::numeric_limits<T>::min())) {
      held = Max(held, Limits::min());
    }
    if constexpr (std::cmp_less(Limits::max(), std::numeric_limits<T>::max())) {
      held = Min(held, Limits::max());
    }
    return Converted<To>(held);
  } else {
    constexpr auto kLow = static_cast<float>(Limits::min());
    constexpr auto kHigh = static_cast<float>(Limits::max());
    // NaN fails the comparison below and becomes kLow, which is right only for unsigned types.
    const auto number = Limits::is_signed ? Select(IsNan(x), 0.0f, x) : x;
    if constexpr (sizeof(To) < 4 && kernel::HasX86<F, float>) {
      // There NaN, like whatever is too low, becomes INT32_MIN.
      return Saturate<To>(Value<int32_t, F>(
          F{}, kernel::PerRegister<int32_t, F>(kernel::X86<F::kRegisterBytes>::Round,
                                               Min(number, kHigh).rep())));
    } else if constexpr (sizeof(To) < 4) {
      // The integer saturation changes nothing, but lets the compiler narrow with packing
      // instructions.
      return Saturate<To>(
          Converted<int32_t>(Min(kHigh, Round(Select(number > kLow, number, kLow)))));
    } else {
      const auto whole = Round(Select(number > kLow, number, kLow));
      // kHigh has rounded up to a power of two, which does not fit.
      return Select(whole < kHigh, Converted<To>(Min(kHigh * (1 - 0x1p-24f), whole)),
                    Limits::max());
    }
  }
}

// As static_cast, and defined everywhere: an integer wraps; a float is truncated and then
// saturates.
template <KernelElement To, KernelElement T, class F>
WEFT_INLINE Value<To, F> Cast(const Value<T, F>& x) {
  if constexpr (!std::integral<To>) {
    return Saturate<To>(x);
  } else if constexpr (std::integral<T>) {
    return Converted<To>(x);
  } else {
    const auto real = Saturate<float>(x);
    const auto size = Floor(Abs(real));
    return Saturate<To>(Select(real < 0, -size, size));
  }
}

// The same number in a type that holds every value of this one. Anything else does not compile.
template <KernelElement To, KernelElement T, class F>
  requires(Holds<To, T>())
WEFT_INLINE Value<To, F> Widen(const Value<T, F>& x) {
  return Cast<To>(x);
}

// (a * b) >> 16 for 16-bit integers: a fixed-point product that is one instruction on a CPU.
template <class A, class B>
  requires kernel::SameNumbers<A, B> && (sizeof(typename kernel::Common<A, B>::Type) == 2)
WEFT_INLINE auto MulHigh(const A& a, const B& b) {
  using V = kernel::Common<A, B>;
  using T = typename V::Type;
  using F = typename V::Form;
  if constexpr (kernel::HasX86<F, T>) {
    return V(F{}, kernel::PerRegister<T, F>(
                      kernel::X86<F::kRegisterBytes>::template MulHigh<std::is_signed_v<T>>,
                      V(a).rep(), V(b).rep()));
  } else {
    using Wide = std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>;
    return Cast<T>((Widen<Wide>(V(a)) * Widen<Wide>(V(b))) >> 16);
  }
}

}  // namespace weft
