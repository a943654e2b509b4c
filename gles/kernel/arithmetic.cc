module;

#include <charconv>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

module weft.gles.kernel.arithmetic;

namespace weft::gles::internal {
namespace {

using kernel::Interval;
using kernel::Op;
using kernel::RangeOf;

// GLSL leaves division by zero undefined, and % for negative operands too.
constexpr std::string_view kDivide =
    R"(uint Divide(uint a, uint b) { return b == 0u ? 0u : a / max(b, 1u); }
int Divide(int a, int b) {
  int size = int(Divide(uint(a < 0 ? -a : a), uint(b < 0 ? -b : b)));
  return (a ^ b) < 0 ? -size : size;
}
)";

// Half-precision values are only moved, so they are held as their bits.
DataType Held(DataType type) { return type == DataType::kF16 ? DataType::kU16 : type; }

std::string_view Symbol(Op op, bool on_masks) {
  // clang-format off
  switch (op) {
    case Op::kAdd:         return " + ";
    case Op::kSubtract:    return " - ";
    case Op::kMultiply:    return " * ";
    case Op::kDivide:      return " / ";
    case Op::kRemainder:   return " % ";
    case Op::kAnd:         return on_masks ? " && " : " & ";
    case Op::kOr:          return on_masks ? " || " : " | ";
    case Op::kXor:         return on_masks ? " ^^ " : " ^ ";
    case Op::kShiftLeft:   return " << ";
    case Op::kShiftRight:  return " >> ";
    case Op::kLess:        return " < ";
    case Op::kLessOrEqual: return " <= ";
    default:               return " == ";
  }
  // clang-format on
}

// The shortest text that reads back as the same float.
std::string FloatLiteral(uint32_t bits) {
  const auto value = kernel::FromBits<float>(bits);
  if (bits != 0 && !std::isnormal(value))
    return absl::StrCat("uintBitsToFloat(0x", absl::Hex(bits), "u)");
  char digits[32];
  const std::string text(digits, std::to_chars(digits, digits + sizeof(digits), value).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

}  // namespace

std::string_view Arithmetic::TypeName(DataType type) {
  if (type == kernel::kMaskType) return "bool";
  return type == DataType::kF32 ? "float" : type == DataType::kU32 ? "uint" : "int";
}

Number Arithmetic::Constant(DataType type, uint32_t bits) {
  type = Held(type);
  const Interval all = RangeOf(type);
  if (type == kernel::kMaskType) return {{bits != 0 ? "true" : "false"}, type, all};
  if (type == DataType::kF32) return {{FloatLiteral(bits)}, type, all};
  const int64_t value = bits > all.last ? bits - all.size() : bits;
  const Term text =
      value == INT32_MIN ? Cat("(1 << 31)") : Cat(value, type == DataType::kU32 ? "u" : "");
  return {text, type, {value, value}};
}

Number Arithmetic::Let(DataType type, const Term& expression, const Interval& range) {
  const bool is_precise = precise_ && type == DataType::kF32;
  // Past 32 bits a value has wrapped. A narrow type's low bits are still right.
  const Interval held = RangeOf(type == DataType::kU32 || IsFloat(type) ? type : DataType::kS32);
  return {writer_.Let(is_precise ? "precise float" : TypeName(type), expression), type,
          held.Contains(range) ? range : held};
}

Number Arithmetic::Let(DataType type, const Term& expression) {
  return Let(Held(type), expression, RangeOf(Held(type)));
}

Number Arithmetic::Extract(DataType type, const Term& word, const Term& shift) {
  type = Held(type);
  if (type == DataType::kF32) return Let(type, Cat("uintBitsToFloat(", word, ")"));
  if (SizeOf(type) == 4) return Let(type, Cat(TypeName(type), "(", word, ")"));
  const Term field = Cat(", ", shift, ", ", 8 * SizeOf(type), ")");
  return Let(type, IsSigned(type) ? Cat("bitfieldExtract(int(", word, ")", field)
                                  : Cat("int(bitfieldExtract(", word, field, ")"));
}

Term Arithmetic::Bits(const Number& number) {
  return Cat(number.type == DataType::kF32 ? "floatBitsToUint(" : "uint(", number, ")");
}

Number Arithmetic::Wrapped(const Number& number) {
  const Interval all = RangeOf(number.type);
  if (all.Contains(number.range)) return number;
  return Let(number.type, IsSigned(number.type) ? Cat("bitfieldExtract(", number, ", 0, ",
                                                      8 * SizeOf(number.type), ")")
                                                : Cat(number, " & ", all.last));
}

Number Arithmetic::Convert(DataType type, const Number& from) {
  const bool narrows = !IsFloat(type) && SizeOf(type) <= SizeOf(from.type);
  const Number source = narrows ? from : Wrapped(from);
  if (TypeName(type) == TypeName(source.type)) return {source, type, source.range};
  const Term converted = Cat(TypeName(type), "(", source, ")");
  return IsFloat(type) || IsFloat(source.type) ? Let(type, converted)
                                               : Let(type, converted, source.range);
}

Number Arithmetic::Divide(Op op, const Number& a, const Number& b) {
  const Interval range = RangeOf(op, a.type, a.range, b.range);
  if (a.range.first >= 0 && b.range.first > 0)
    return Let(a.type, Cat(a, Symbol(op, false), b), range);
  writer_.Declare(kDivide);
  const Term quotient = Cat("Divide(", a, ", ", b, ")");
  return Let(a.type, op == Op::kDivide ? quotient : Cat(a, " - ", quotient, " * ", b), range);
}

Number Arithmetic::OnFloats(Op op, std::span<const Number> x) {
  constexpr DataType kFloat = DataType::kF32;
  switch (op) {
    case Op::kAbs:
      return Let(kFloat, Cat("abs(", x[0], ")"));
    case Op::kFloor:
      return Let(kFloat, Cat("floor(", x[0], ")"));
    case Op::kRound:
      return Let(kFloat, Cat("roundEven(", x[0], ")"));
    case Op::kSqrt:
      return Let(kFloat, Cat(x[0], " < 0.0 ? uintBitsToFloat(0x7fc00000u) : sqrt(", x[0], ")"));
    default:
      return Let(kFloat, precise_ ? Cat("fma(", x[0], ", ", x[1], ", ", x[2], ")")
                                  : Cat(x[0], " * ", x[1], " + ", x[2]));
  }
}

Number Arithmetic::Apply(Op op, DataType type, std::span<const Number> operands) {
  type = Held(type);
  const Number& first = operands[0];
  if (op >= Op::kAbs && op <= Op::kMulAdd) return OnFloats(op, operands);
  if (op == Op::kSelect) {
    return Let(type, Cat(first, " ? ", operands[1], " : ", operands[2]),
               Hull(operands[1].range, operands[2].range));
  }
  if (op == Op::kBitCast && (IsFloat(type) || IsFloat(first.type)))
    return Extract(type, Bits(first), {});
  if (op == Op::kBitCast || op == Op::kConvert) return Convert(type, first);

  // The low bits of these results depend on the low bits alone.
  const bool modular = op <= Op::kMultiply || (op >= Op::kAnd && op <= Op::kShiftLeft);
  const Number a = modular ? first : Wrapped(first);
  const Number b = modular && op != Op::kShiftLeft ? operands[1] : Wrapped(operands[1]);
  const bool is_integer = a.type != kernel::kMaskType && !IsFloat(a.type);
  if (is_integer && (op == Op::kDivide || op == Op::kRemainder)) return Divide(op, a, b);
  if (is_integer && (op == Op::kMin || op == Op::kMax)) {
    // Saturating casts clamp to bounds that often cannot be reached.
    if (a.range.last <= b.range.first) return op == Op::kMin ? a : b;
    if (b.range.last <= a.range.first) return op == Op::kMin ? b : a;
  }
  const Term expression = op == Op::kMin || op == Op::kMax
                              ? Cat(op == Op::kMin ? "min(" : "max(", a, ", ", b, ")")
                              : Cat(a, Symbol(op, a.type == kernel::kMaskType), b);
  if (IsFloat(type) && op <= Op::kMultiply && !precise_) {
    // A zero that the driver cannot see through stops it fusing and reordering.
    return Let(type, Cat("intBitsToFloat(floatBitsToInt(", expression, ") ^ ",
                         writer_.Uniform(Word::kZero), ")"));
  }
  if (!is_integer || type == kernel::kMaskType) return Let(type, expression);
  const DataType held = type == DataType::kU32 ? type : DataType::kS32;
  return Let(type, expression, RangeOf(op, held, a.range, b.range));
}

}  // namespace weft::gles::internal
