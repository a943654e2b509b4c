// The 16-bit floating-point types. They are for storage: arithmetic happens on the float to which
// they convert.
module;

#include <bit>
#include <cstdint>

export module weft.tensor.half;

export namespace weft {

// IEEE 754 binary16. Conversion from float rounds to nearest, ties to even.
class Float16 {
 public:
  Float16() = default;
  constexpr explicit Float16(float value) : value_(static_cast<_Float16>(value)) {}
  constexpr operator float() const { return value_; }

  static constexpr Float16 FromBits(uint16_t bits) { return std::bit_cast<Float16>(bits); }
  constexpr uint16_t bits() const { return std::bit_cast<uint16_t>(value_); }

 private:
  _Float16 value_;
};

// The upper half of a float. Conversion from float rounds to nearest, ties to even.
class BFloat16 {
 public:
  BFloat16() = default;
  constexpr explicit BFloat16(float value) : bits_(Round(std::bit_cast<uint32_t>(value))) {}
  constexpr operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

  static constexpr BFloat16 FromBits(uint16_t bits) { return std::bit_cast<BFloat16>(bits); }
  constexpr uint16_t bits() const { return bits_; }

 private:
  static constexpr uint16_t Round(uint32_t bits) {
    // Rounding could turn a NaN into an infinity, so a NaN is truncated and made quiet instead.
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    return (is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }

  uint16_t bits_;
};

}  // namespace weft
