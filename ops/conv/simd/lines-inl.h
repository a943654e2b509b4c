// Reading Lines of any type, a vector at a time. Compiled once for each target.
#if defined(WEFT_OPS_CONV_SIMD_LINES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_OPS_CONV_SIMD_LINES_INL_H_
#undef WEFT_OPS_CONV_SIMD_LINES_INL_H_
#else
#define WEFT_OPS_CONV_SIMD_LINES_INL_H_
#endif

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "hwy/highway.h"
#include "ops/conv/simd/arithmetic-inl.h"
#include "ops/conv/simd/lines.h"

HWY_BEFORE_NAMESPACE();
namespace weft::conv::HWY_NAMESPACE {

// Calls `visit(start, count)` for each kStep values of [0, length), and for those left over.
template <int64_t kStep = kLanes>
HWY_INLINE void ForEachVector(int64_t length, auto visit) {
  int64_t start = 0;
  WEFT_NO_UNROLL for (; start + kStep <= length; start += kStep) {
    visit(start, std::integral_constant<size_t, kStep>());
  }
  if (start < length) visit(start, static_cast<size_t>(length - start));
}

// Calls `visit(T{})` with the C++ type of a map's elements.
HWY_INLINE void WithType(Value type, auto visit) {
  if (type == Value::kFloat) visit(float{});
  if (type == Value::kSigned) visit(int8_t{});
  if (type == Value::kUnsigned) visit(uint8_t{});
}

// `count` values of type T from `start` on, converted to the lanes of `tag`. The rest are zero.
template <class T, class D>
HWY_INLINE hn::Vec<D> LoadAs(D tag, const std::byte* line, int64_t start, size_t count) {
  using To = hn::TFromD<D>;
  if constexpr (std::is_same_v<T, To>) {
    return hn::LoadN(tag, reinterpret_cast<const T*>(line) + start, count);
  } else if constexpr (std::is_same_v<To, float>) {
    return hn::ConvertTo(tag, LoadAs<T>(kI32, line, start, count));
  } else {
    return hn::PromoteTo(tag, LoadAs<T>(hn::Rebind<T, D>(), line, start, count));
  }
}

}  // namespace weft::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WEFT_OPS_CONV_SIMD_LINES_INL_H_
