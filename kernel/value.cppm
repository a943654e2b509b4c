// The numbers that a kernel's lambda computes with. The same lambda runs on every form of them, so
// it names them `auto`.
//
// They follow one set of rules. Nothing is promoted: both operands have one type, and so does the
// result. Integers wrap. A plain C++ number takes the type of the value beside it. Every operation
// is defined for every input.
module;

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "kernel/inline.h"

export module weft.kernel.value;

export import weft.kernel.scalar;

export namespace weft {

// A plain C++ number that may stand for a T: a fraction never silently becomes an integer.
template <class Host, class T>
concept ConstantOf = std::same_as<Host, T> ||
                     (KernelNumber<T> && std::integral<Host> && !std::same_as<Host, bool>) ||
                     (std::same_as<T, float> && std::floating_point<Host>);

// A T in each of the elements being computed. Value<bool> is a mask, as comparisons give.
template <class T, class F>
class Value {
  static constexpr bool kIsMask = std::same_as<T, bool>;
  static constexpr bool kHasBits = KernelInteger<T> || kIsMask;
  using Op = kernel::Op;
  using Mask = Value<bool, F>;

 public:
  using Type = T;
  using Form = F;
  using Rep = typename F::template Rep<T>;

  // Zero.
  WEFT_INLINE Value() : Value(T{}) {}

  template <ConstantOf<T> Host>
  WEFT_INLINE Value(Host constant) : rep_(F::template Constant<T>(constant)) {}

  // A value that is the same everywhere, such as a parameter, mixes with those that vary.
  template <std::same_as<kernel::Scalar> S>
    requires(!std::same_as<F, S>)
  WEFT_INLINE Value(const Value<T, S>& uniform) : Value(uniform.rep()) {}

  // For back ends.
  WEFT_INLINE Value(F, const Rep& rep) : rep_(rep) {}
  WEFT_INLINE const Rep& rep() const { return rep_; }
  template <Op kOp>
  WEFT_INLINE static Value Apply(const Value& a, const Value& b) {
    return {F{}, F::template Binary<kOp, T>(a.rep_, b.rep_)};
  }

  explicit operator bool() const {
    static_assert(sizeof(T) == 0,
                  "A kernel computes many pixels at once, so it cannot branch on one. "
                  "Use weft::Select(condition, if_true, if_false).");
    return false;
  }

  // clang-format off
  WEFT_INLINE friend Value operator+(const Value& a, const Value& b) requires KernelNumber<T> { return Apply<Op::kAdd>(a, b); }
  WEFT_INLINE friend Value operator-(const Value& a, const Value& b) requires KernelNumber<T> { return Apply<Op::kSubtract>(a, b); }
  WEFT_INLINE friend Value operator*(const Value& a, const Value& b) requires KernelNumber<T> { return Apply<Op::kMultiply>(a, b); }
  // Integers truncate; x / 0 is 0 and x % 0 is x.
  WEFT_INLINE friend Value operator/(const Value& a, const Value& b) requires KernelNumber<T> { return Apply<Op::kDivide>(a, b); }
  WEFT_INLINE friend Value operator%(const Value& a, const Value& b) requires KernelInteger<T> { return Apply<Op::kRemainder>(a, b); }

  WEFT_INLINE friend Value operator&(const Value& a, const Value& b) requires kHasBits { return Apply<Op::kAnd>(a, b); }
  WEFT_INLINE friend Value operator|(const Value& a, const Value& b) requires kHasBits { return Apply<Op::kOr>(a, b); }
  WEFT_INLINE friend Value operator^(const Value& a, const Value& b) requires kHasBits { return Apply<Op::kXor>(a, b); }
  WEFT_INLINE Value operator~() const requires KernelInteger<T> { return *this ^ static_cast<T>(-1); }

  // Both sides are always evaluated.
  WEFT_INLINE friend Value operator&&(const Value& a, const Value& b) requires kIsMask { return a & b; }
  WEFT_INLINE friend Value operator||(const Value& a, const Value& b) requires kIsMask { return a | b; }
  WEFT_INLINE Value operator!() const requires kIsMask { return *this ^ true; }

  WEFT_INLINE friend Mask operator<(const Value& a, const Value& b) requires KernelNumber<T> { return Compare<Op::kLess>(a, b); }
  WEFT_INLINE friend Mask operator>(const Value& a, const Value& b) requires KernelNumber<T> { return Compare<Op::kLess>(b, a); }
  WEFT_INLINE friend Mask operator<=(const Value& a, const Value& b) requires KernelNumber<T> { return Compare<Op::kLessOrEqual>(a, b); }
  WEFT_INLINE friend Mask operator>=(const Value& a, const Value& b) requires KernelNumber<T> { return Compare<Op::kLessOrEqual>(b, a); }
  WEFT_INLINE friend Mask operator==(const Value& a, const Value& b) requires KernelNumber<T> { return Compare<Op::kEqual>(a, b); }
  WEFT_INLINE friend Mask operator!=(const Value& a, const Value& b) requires KernelNumber<T> { return !Compare<Op::kEqual>(a, b); }

  WEFT_INLINE Value& operator+=(const Value& other) { return *this = *this + other; }
  WEFT_INLINE Value& operator-=(const Value& other) { return *this = *this - other; }
  WEFT_INLINE Value& operator*=(const Value& other) { return *this = *this * other; }
  WEFT_INLINE Value& operator/=(const Value& other) { return *this = *this / other; }
  WEFT_INLINE Value& operator&=(const Value& other) { return *this = *this & other; }
  WEFT_INLINE Value& operator|=(const Value& other) { return *this = *this | other; }
  WEFT_INLINE Value& operator^=(const Value& other) { return *this = *this ^ other; }
  // clang-format on

  WEFT_INLINE Value operator-() const
    requires KernelNumber<T>
  {
    // For floats the zero is -0, which makes the negative of 0 come out as -0.
    return static_cast<T>(-T{0}) - *this;
  }

  // A count that is negative, or the width or more, shifts every bit out. `>>` keeps the sign.
  WEFT_INLINE friend Value operator<<(const Value& a, const Value& count)
    requires KernelInteger<T>
  {
    return Apply<Op::kShiftLeft>(a, count & kLastBit) & count.OnesIfShiftable();
  }

  WEFT_INLINE friend Value operator>>(const Value& a, const Value& count)
    requires KernelInteger<T>
  {
    const Value keep = count.OnesIfShiftable();
    if constexpr (std::is_signed_v<T>) {
      return Apply<Op::kShiftRight>(a, (count | ~keep) & kLastBit);
    } else {
      return Apply<Op::kShiftRight>(a, count & kLastBit) & keep;
    }
  }

  template <std::integral Count>
    requires KernelInteger<T>
  WEFT_INLINE Value operator<<(Count count) const {
    return static_cast<uint64_t>(count) <= kLastBit ? Apply<Op::kShiftLeft>(*this, count) : Value();
  }

  template <std::integral Count>
    requires KernelInteger<T>
  WEFT_INLINE Value operator>>(Count count) const {
    if (static_cast<uint64_t>(count) <= kLastBit) return Apply<Op::kShiftRight>(*this, count);
    return std::is_signed_v<T> ? Apply<Op::kShiftRight>(*this, kLastBit) : Value();
  }

 private:
  static constexpr int kLastBit = sizeof(T) * 8 - 1;

  template <Op kOp>
  WEFT_INLINE static Mask Compare(const Value& a, const Value& b) {
    return {F{}, F::template Compare<kOp, T>(a.rep_, b.rep_)};
  }

  WEFT_INLINE Value OnesIfShiftable() const {
    const Mask in_range = (*this & static_cast<T>(~kLastBit)) == 0;
    return {F{}, F::template Select<T>(in_range.rep(), (~Value()).rep_, Value().rep_)};
  }

  Rep rep_;
};

}  // namespace weft

export namespace weft::kernel {

// The type and form of one operand. A plain number has the scalar form, and yields to a value's
// type.
template <class X>
struct OperandTraits {
  static constexpr bool kIsValue = false;
  using Type = std::conditional_t<std::floating_point<X>, float, X>;
  using Form = Scalar;
};

template <class T, class F>
struct OperandTraits<Value<T, F>> {
  static constexpr bool kIsValue = true;
  using Type = T;
  using Form = F;
};

// The same for several: the type of the first value, in the first form that is not scalar.
template <class X, class... Rest>
struct CommonOf : OperandTraits<X> {};

template <class X, class Next, class... Rest>
struct CommonOf<X, Next, Rest...> {
  using Head = OperandTraits<X>;
  using Tail = CommonOf<Next, Rest...>;
  static constexpr bool kIsValue = Head::kIsValue || Tail::kIsValue;
  using Type = typename std::conditional_t<Tail::kIsValue && !Head::kIsValue, Tail, Head>::Type;
  using Form =
      typename std::conditional_t<std::same_as<typename Head::Form, Scalar>, Tail, Head>::Form;
};

// The value to which all of these operands convert.
template <class... X>
using Common = Value<typename CommonOf<X...>::Type, typename CommonOf<X...>::Form>;

// Values of one number type, and constants that suit it.
template <class... X>
concept SameNumbers = CommonOf<X...>::kIsValue && KernelNumber<typename CommonOf<X...>::Type> &&
                      (std::convertible_to<X, Common<X...>> && ...);

}  // namespace weft::kernel
