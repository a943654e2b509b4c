module;

#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

export module weft.tensor.convert;

import weft.tensor.data_type;

namespace weft {

// `value` as a float whose last bit is set if anything was lost. Rounding that to a narrower type
// gives what rounding `value` itself would, which is not so for the nearest float.
template <class From>
inline float RoundToOdd(From value) {
  const auto nearest = static_cast<float>(value);
  if constexpr (std::numeric_limits<From>::digits <= std::numeric_limits<float>::digits) {
    return nearest;
  } else {
    using Exact = std::conditional_t<std::integral<From> && sizeof(From) == 8, long double, double>;
    const auto exact = static_cast<Exact>(value);
    if (nearest == exact || __builtin_isnan(nearest)) return nearest;
    const bool rounded_outward = (nearest > exact) == (exact > 0);
    return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - rounded_outward) | 1);
  }
}

}  // namespace weft

export namespace weft {

// The value of type To that is nearest to `value`, with ties to even. An integer saturates at the
// ends of its range, and takes NaN as 0.
template <Element To, Element From>
inline To ConvertElement(From value) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::same_as<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return ConvertElement<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(RoundToOdd(value));
  } else if constexpr (std::floating_point<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::integral<From>) {
    if constexpr (std::is_signed_v<From> && (std::is_unsigned_v<To> || sizeof(To) < sizeof(From))) {
      if (value < static_cast<From>(Limits::min())) value = Limits::min();
    }
    if constexpr (Limits::digits < std::numeric_limits<From>::digits) {
      if (value > static_cast<From>(Limits::max())) value = Limits::max();
    }
    return static_cast<To>(value);
  } else if constexpr (Limits::digits <= std::numeric_limits<From>::digits) {
    // Both ends are exact in From, so clamping first gives a form that vectorises.
    value = __builtin_isnan(value) ? 0 : value;
    value = value < Limits::min() ? Limits::min() : value;
    value = value > Limits::max() ? Limits::max() : value;
    return static_cast<To>(__builtin_elementwise_rint(value));
  } else {
    // The maximum may round up as a float; whatever is below that still fits.
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return __builtin_isnan(value) ? To{0} : static_cast<To>(__builtin_elementwise_rint(value));
  }
}

}  // namespace weft
