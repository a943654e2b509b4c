module;

#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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
  if (type == DataType::kF32) {
    const auto real = kernel::FromBits<float>(bits);
    if (!(std::abs(real) < 0x1p31f)) return {{FloatLiteral(bits)}, type, all};
    const Interval near{std::llround(std::floor(real)), std::llround(std::ceil(real))};
    return {{FloatLiteral(bits)}, type, near, near.size() == 1};
  }
  const int64_t value = bits > all.last ? bits - all.size() : bits;
  const Term text =
      value == INT32_MIN ? Cat("(1 << 31)") : Cat(value, type == DataType::kU32 ? "u" : "");
  return {text, type, {value, value}};
}

Number Arithmetic::Let(DataType type, const Term& expression, const Interval& range) {
  const bool is_precise = precise_ && type == DataType::kF32;
  // Past 32 bits a value has wrapped. A narrow type's low bits are still right.
  const Interval held = RangeOf(TypeName(type) == "int" ? DataType::kS32 : type);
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
  // bitfieldExtract is one instruction only if its field is a constant.
  if (!IsSigned(type) && shift.varies)
    return Let(type, Cat("int(", word, " >> ", shift, ") & ", RangeOf(type).last));
  const Term field = Cat(", ", shift, ", ", 8 * SizeOf(type), ")");
  return Let(type, IsSigned(type) ? Cat("bitfieldExtract(int(", word, ")", field)
                                  : Cat("int(bitfieldExtract(", word, field, ")"));
}

Number Arithmetic::Extract(DataType type, const Term& word, int shift) {
  return Noted(Extract(type, word, Cat(shift)), Op::kTap,
               std::array{Number{word, DataType::kU32, RangeOf(DataType::kU32)},
                          Constant(DataType::kS32, shift)});
}

Number Arithmetic::FromUniform(DataType type, const Term& word) {
  type = Held(type);
  if (TypeName(type) == "int" && !(IsSigned(type) && SizeOf(type) < 4))
    return {word, type, RangeOf(type)};
  return Extract(type, Cat("uint(", word, ")"), Cat("0"));
}

Number Arithmetic::Noted(Number result, Op op, std::span<const Number> operands) {
  origins_.try_emplace(result.text, Origin{op, {operands.begin(), operands.end()}});
  return result;
}

const Origin* Arithmetic::OriginOf(const Term& value) const {
  const auto found = origins_.find(value.text);
  return found == origins_.end() ? nullptr : &found->second;
}

Term Arithmetic::Bits(const Number& number) {
  return Cat(number.type == DataType::kF32 ? "floatBitsToUint(" : "uint(", number, ")");
}

Number Arithmetic::Wrapped(const Number& number) {
  const Interval all = RangeOf(number.type);
  if (all.Contains(number.range)) return number;
  if (IsSigned(number.type)) {
    return Noted(
        Let(number.type, Cat("bitfieldExtract(", number, ", 0, ", 8 * SizeOf(number.type), ")")),
        Op::kBitCast, {&number, 1});
  }
  return Apply(Op::kAnd, number.type, std::array{number, Constant(number.type, all.last)});
}

Number Arithmetic::Convert(DataType type, const Number& from) {
  const bool narrows = !IsFloat(type) && SizeOf(type) <= SizeOf(from.type);
  const Number source = narrows ? from : Wrapped(from);
  if (TypeName(type) == TypeName(source.type)) return {source, type, source.range};
  Term converted = Cat(TypeName(type), "(", source, ")");
  if (IsFloat(source.type) && Interval{-(1 << 22), 1 << 22}.Contains(source.range)) {
    // Adding 1.5 * 2^23 leaves it in the low bits, and is several times as fast as a conversion.
    converted = Cat(TypeName(type), "(floatBitsToInt(", source, " + 12582912.0) - 0x4b400000)");
  }
  Number result = IsFloat(type) ? Let(type, converted) : Let(type, converted, source.range);
  result.whole = true;
  return Noted(result, Op::kConvert, {&source, 1});
}

Number Arithmetic::Select(DataType type, std::span<const Number> x) {
  Interval range = Hull(x[1].range, x[2].range);
  if (const Origin* const mask = OriginOf(x[0]); mask != nullptr && mask->op == Op::kLess) {
    const Number& low = mask->operands[0];
    const Number& high = mask->operands[1];
    // Saturate bounds a float from below by choosing the greater, which also does away with NaN.
    if (IsFloat(type) && low.text == x[2].text && high.text == x[1].text)
      range.first = x[2].range.first;
    // To count the lesser of narrow integers, adding the sign of their difference is quickest.
    if (!IsFloat(low.type) && SizeOf(low.type) < 4 && TypeName(type) == "int" &&
        x[1].range == Interval{1, 1} && x[2].range == Interval{0, 0}) {
      return Let(type, Cat("int(uint(", low, " - ", high, ") >> 31)"), range);
    }
  }
  Number result = Let(type, Cat(x[0], " ? ", x[1], " : ", x[2]), range);
  result.whole = x[1].whole && x[2].whole;
  return Noted(result, Op::kSelect, x);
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
    case Op::kRound: {
      if (x[0].whole) return x[0];
      const Term rounded = Cat(op == Op::kFloor ? "floor(" : "roundEven(", x[0], ")");
      return {Let(kFloat, rounded), kFloat, x[0].range, true};
    }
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
  if (op == Op::kSelect) return Select(type, operands);
  if (op == Op::kBitCast && (IsFloat(type) || IsFloat(first.type)))
    return Extract(type, Bits(first), Term{});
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
  if (is_integer && op == Op::kMultiply && b.range == Interval{1, 1}) return first;
  const Term expression = op == Op::kMin || op == Op::kMax
                              ? Cat(op == Op::kMin ? "min(" : "max(", a, ", ", b, ")")
                              : Cat(a, Symbol(op, a.type == kernel::kMaskType), b);
  if (IsFloat(type) && op <= Op::kMultiply && !precise_) {
    // A zero that the driver cannot see through stops it fusing and reordering.
    return Noted(Let(type, Cat("intBitsToFloat(floatBitsToInt(", expression, ") ^ ",
                               writer_.Uniform(Word::kZero), ")")),
                 op, std::array{a, b});
  }
  Interval range = RangeOf(type);
  if ((is_integer && type != kernel::kMaskType) || op == Op::kMin)
    range = RangeOf(op, type == DataType::kU32 ? type : DataType::kS32, a.range, b.range);
  Number result = Let(type, expression, range);
  result.whole = (op == Op::kMin || op == Op::kMax) && a.whole && b.whole;
  return Noted(result, op, std::array{a, b});
}

}  // namespace weft::gles::internal
