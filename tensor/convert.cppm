module;

#include <concepts>
#include <limits>
#include <type_traits>

export module weft.tensor.convert;

import weft.tensor.data_type;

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
    return To(static_cast<float>(value));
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
  } else {
    // The maximum may round up as a float; whatever is below that still fits.
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return __builtin_isnan(value) ? To{0} : static_cast<To>(__builtin_elementwise_rint(value));
  }
}

}  // namespace weft
