// The primitive operations. Each form of value (scalar, lanes, traced) implements these and nothing
// else; every other operation is written once, in terms of them.
module;

#include <concepts>
#include <cstdint>

export module weft.kernel.op;

export import weft.tensor.data_type;

export namespace weft {

// The integers that kernels compute with.
template <class T>
concept KernelInteger =
    std::same_as<T, uint8_t> || std::same_as<T, int8_t> || std::same_as<T, uint16_t> ||
    std::same_as<T, int16_t> || std::same_as<T, uint32_t> || std::same_as<T, int32_t>;

// The types that have arithmetic in a kernel.
template <class T>
concept KernelNumber = KernelInteger<T> || std::same_as<T, float>;

// What a kernel's images may hold. Float16 can only be converted and selected.
template <class T>
concept KernelElement = KernelNumber<T> || std::same_as<T, Float16>;

}  // namespace weft

export namespace weft::kernel {

// The operations that each form implements. All others are built from these.
enum class Op : uint8_t {
  // Operands and result have one type, and integers wrap.
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,     // Integers truncate, and x / 0 is 0.
  kRemainder,  // Integers only. It has the sign of x, and x % 0 is x.
  kMin,        // b < a ? b : a
  kMax,        // a < b ? b : a
  kAnd,        // These three also combine masks.
  kOr,
  kXor,
  kShiftLeft,  // The count is less than the width.
  kShiftRight,

  // The result is a mask.
  kLess,
  kLessOrEqual,
  kEqual,

  // Floats only.
  kAbs,
  kSqrt,
  kFloor,
  kRound,   // Ties to even.
  kMulAdd,  // a * b + c, rounded once or twice.

  kSelect,   // mask ? b : c
  kConvert,  // Integers wrap. A float that becomes an integer is whole and within range.
  kBitCast,

  // Only traces hold the rest: see Node.
  kConstant,
  kParameter,
  kTableSize,
  kLookup,
  kTap,
  kSample,
  kCoordinate,
  kLoopIndex,
  kLoopCarried,
  kLoopResult,
};

// What a kernel can know about the element that it computes.
enum class Coordinate : uint8_t { kX, kY, kChannel, kBatch, kWidth, kHeight };

// A value of any kernel type as 32 bits, zero-extended, and back.
template <class T>
constexpr uint32_t ToBits(T value) {
  if constexpr (sizeof(T) == 4) {
    return __builtin_bit_cast(uint32_t, value);
  } else if constexpr (sizeof(T) == 2) {
    return __builtin_bit_cast(uint16_t, value);
  } else {
    return __builtin_bit_cast(uint8_t, value);
  }
}

// The inverse of ToBits.
template <class T>
constexpr T FromBits(uint32_t bits) {
  if constexpr (sizeof(T) == 4) {
    return __builtin_bit_cast(T, bits);
  } else if constexpr (sizeof(T) == 2) {
    return __builtin_bit_cast(T, static_cast<uint16_t>(bits));
  } else {
    return __builtin_bit_cast(T, static_cast<uint8_t>(bits));
  }
}

}  // namespace weft::kernel
