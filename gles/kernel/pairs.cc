module;

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

module weft.gles.kernel.pairs;

namespace weft::gles::internal {
namespace {

using kernel::Interval;
using kernel::Op;

constexpr Interval kHalfWord{0, 0xffff};

// The bits of the positive, normal half-precision floats, which are in the order of their values.
// GPUs compare two of those at once, though not two integers.
constexpr Interval kOrderedHalves{0x0400, 0x7bff};

// Parting a pair takes about this many operations, and storing it whole about that many.
constexpr int kWorthParting = 4;
constexpr int kWorthStoring = 2;

// Longer chains are left as they are, which bounds the recursion.
constexpr int kMaxDepth = 200;

// `value` in both halves.
Term Twice(int64_t value) {
  return Cat("0x", absl::Hex(static_cast<uint32_t>(value * 0x10001)), "u");
}

// A bias that is a multiple of `unit` and takes `range` into `bounds`: `preferred` or 0 if it can.
std::optional<int64_t> BiasFor(const Interval& range, const Interval& bounds, int64_t preferred,
                               int64_t unit = 1) {
  const int64_t least = (bounds.first - range.first + unit - 1) & -unit;
  for (const int64_t bias : {preferred, int64_t{0}, least}) {
    if (bias % unit == 0 && bounds.Contains(range + Interval{bias, bias})) return bias;
  }
  return std::nullopt;
}

bool IsInteger(const Number& number) {
  return number.type != kernel::kMaskType && !IsFloat(number.type);
}

}  // namespace

Term Pairs::WithBias(const Pair& pair, int64_t bias) {
  if (pair.bits.text.empty()) return Twice(bias - pair.bias);
  const int64_t more = bias - pair.bias;
  if (more == 0) return pair.bits;
  // With no carry it is an or, which a GPU may merge with the mask before it.
  const bool carries =
      !kHalfWord.Contains({more, more}) ||
      !Interval::Below(more & -more).Contains(pair.range + Interval{pair.bias, pair.bias});
  return Let(Cat(pair.bits, carries ? " + " : " | ", Twice(more)));
}

Term Pairs::Joined(const Half& low, const Half& high) {
  if (low.which == 0 && high.which == 0)
    return Let(Cat("bitfieldInsert(", low.word, ", ", high.word, ", 16, 16)"));
  if (high.which == 0) return Let(Cat(low.word, " >> 16 | ", high.word, " << 16"));
  if (low.which == 0 && low.word.text == high.word.text) return low.word;
  const Term first = low.which == 0 ? low.word : Let(Cat(low.word, " >> 16"));
  return Let(Cat("bitfieldInsert(", high.word, ", ", first, ", 0, 16)"));
}

std::optional<Pair> Pairs::Loaded(const Number& a, const Number& b) {
  const auto& x = arithmetic_.OriginOf(a)->operands;
  const auto& y = arithmetic_.OriginOf(b)->operands;
  const auto first = static_cast<int>(x[1].range.first);
  const auto second = static_cast<int>(y[1].range.first);
  if (a.range != b.range || a.range.first != 0) return std::nullopt;
  if (first % 16 != second % 16) return Pair{Let(Cat("uint(", a, " + ", b, " * 65536)")), a.range};
  Term bits = Joined({x[0], first / 16}, {y[0], second / 16});
  if (first % 16 != 0) bits = Let(Cat(bits, " >> 8"));
  return Pair{a.range == kHalfWord ? bits : Let(Cat(bits, " & ", Twice(0xff))), a.range};
}

// `scalar` is y, if that is the same for both pixels.
std::optional<Pair> Pairs::Apply(Op op, const Pair& x, const Pair& y, const Number& scalar) {
  const bool is_constant = y.bits.text.empty();
  const int64_t constant = y.range.first;
  switch (op) {
    case Op::kAdd:
    case Op::kSubtract: {
      const bool adds = op == Op::kAdd;
      const int64_t bias = adds ? x.bias + y.bias : x.bias - y.bias;
      if (is_constant) return Pair{x.bits, {}, bias};
      const Term left = x.bits.text.empty() ? Cat("0u") : x.bits;
      return Pair{Let(Cat(left, adds ? " + " : " - ", y.bits)), {}, bias};
    }
    case Op::kShiftLeft:
    case Op::kMultiply: {
      if (scalar.text.empty() || (op == Op::kShiftLeft && !is_constant)) return std::nullopt;
      const Term factor = Cat(op == Op::kMultiply ? " * uint(" : " << (", scalar, ")");
      if (!is_constant || x.bits.text.empty()) return Pair{Let(Cat(WithBias(x, 0), factor)), {}};
      const int64_t times = op == Op::kMultiply ? constant : int64_t{1} << (constant & 31);
      return Pair{Let(Cat(x.bits, factor)), {}, static_cast<int32_t>(x.bias * times)};
    }
    case Op::kShiftRight: {
      if (!is_constant || !Interval::Below(16).Contains(y.range)) return std::nullopt;
      const std::optional<int64_t> bias = BiasFor(x.range, kHalfWord, x.bias, 1 << constant);
      if (!bias) return std::nullopt;
      const Term shifted = Let(Cat(WithBias(x, *bias), " >> ", constant));
      return Pair{Let(Cat(shifted, " & ", Twice(0xffff >> constant))), {}, *bias >> constant};
    }
    case Op::kMin:
    case Op::kMax: {
      const std::optional<int64_t> bias =
          BiasFor(Hull(x.range, y.range), kOrderedHalves, x.bits.text.empty() ? y.bias : x.bias);
      if (!bias) return std::nullopt;
      const Term left = WithBias(x, *bias);
      return Pair{Let(Cat("packHalf2x16(", op == Op::kMin ? "min" : "max", "(unpackHalf2x16(", left,
                          "), unpackHalf2x16(", WithBias(y, *bias), ")))")),
                  {},
                  *bias};
    }
    case Op::kAnd:
    case Op::kOr:
    case Op::kXor: {
      if (!kHalfWord.Contains(Hull(x.range, y.range))) return std::nullopt;
      const Term left = WithBias(x, 0);
      const std::string_view symbol = op == Op::kAnd ? " & " : op == Op::kOr ? " | " : " ^ ";
      return Pair{Let(Cat(left, symbol, WithBias(y, 0))), {}};
    }
    default:
      return std::nullopt;
  }
}

std::optional<Pair> Pairs::Make(const Number& a, const Number& b, int depth) {
  const Interval range = Hull(a.range, b.range);
  if (!IsInteger(a) || !IsInteger(b) || range.size() > kHalfWord.size()) return std::nullopt;
  if (range.size() == 1) return Pair{{}, range, -range.first};
  if (a.text == b.text) return Pair{Let(Cat("uint(", a, ") * 0x10001u")), range};
  const Origin* const x = arithmetic_.OriginOf(a);
  const Origin* const y = arithmetic_.OriginOf(b);
  if (x == nullptr || y == nullptr || x->op != y->op || depth > kMaxDepth) return std::nullopt;
  if (x->op == Op::kTap) return Loaded(a, b);
  if (x->op == Op::kConvert && x->operands[0].range == a.range && y->operands[0].range == b.range)
    return PairOf(x->operands[0], y->operands[0], depth + 1);
  if (x->operands.size() != 2) return std::nullopt;

  const auto is_shared = [&](size_t i) { return x->operands[i].text == y->operands[i].text; };
  const size_t second = x->op == Op::kMultiply && is_shared(0) ? 0 : 1;
  const auto& left = PairOf(x->operands[1 - second], y->operands[1 - second], depth + 1);
  const auto& right = PairOf(x->operands[second], y->operands[second], depth + 1);
  if (!left || !right) return std::nullopt;
  std::optional<Pair> pair =
      Apply(x->op, *left, *right, is_shared(second) ? x->operands[second] : Number{});
  if (pair) {
    pair->range = range;
    pair->operations = std::min(left->operations + right->operations + 1, kWorthParting);
    // GPUs take the least or greatest of three integers at once, which is as good as a pair.
    const Origin* const inner = arithmetic_.OriginOf(x->operands[0]);
    if ((x->op == Op::kMin || x->op == Op::kMax) && inner != nullptr && inner->op == x->op)
      pair->operations = std::max(left->operations, right->operations);
  }
  return pair;
}

const std::optional<Pair>& Pairs::PairOf(const Number& a, const Number& b, int depth) {
  const Twins twins{a.text, b.text};
  if (const auto found = pairs_.find(twins); found != pairs_.end()) return found->second;
  return pairs_.emplace(twins, Make(a, b, depth)).first->second;
}

void Pairs::Part(const Number& a, const Number& b, int depth) {
  const Origin* const x = arithmetic_.OriginOf(a);
  const Origin* const y = arithmetic_.OriginOf(b);
  if (x == nullptr || y == nullptr || x->op != y->op || x == y || depth > kMaxDepth ||
      a.level != kBody || b.level != kBody || !parted_.emplace(a.text, b.text).second) {
    return;
  }
  const std::optional<Pair>& pair = PairOf(a, b, depth);
  if (!pair || pair->operations < (depth == 0 ? kWorthStoring : kWorthParting)) {
    for (size_t i = 0; i < x->operands.size(); ++i) Part(x->operands[i], y->operands[i], depth + 1);
    return;
  }
  const int64_t bias = BiasFor(pair->range, kHalfWord, pair->bias).value_or(0);
  const Term bits = WithBias(*pair, bias);
  for (int which = 0; which < 2; ++which) {
    const Number& half = which == 0 ? a : b;
    if (!lanes_.try_emplace(half.text, Lane{*pair, which}).second) continue;
    const std::string_view type = Arithmetic::TypeName(half.type);
    writer_.Define(
        half.text,
        Cat(type, " ", half, " = ", type, "(int(", bits, which == 0 ? " & 0xffffu)" : " >> 16)",
            bias == 0 ? "" : absl::StrCat(" - (", static_cast<int32_t>(bias), ")"), ");\n")
            .text,
        bias == 0 ? 1 : 2);
  }
}

void Pairs::Join(const Number& a, const Number& b) { Part(a, b, 0); }

// One 16-bit element, or two bytes. Its word is empty unless they lie in like halves of pairs.
Pairs::Half Pairs::HalfOf(std::span<const Number> elements) {
  const auto first = lanes_.find(elements.front().text);
  const auto last = lanes_.find(elements.back().text);
  if (first == lanes_.end() || last == lanes_.end()) return {};
  const auto& [low, which] = first->second;
  const auto& [high, other] = last->second;
  if (elements.size() == 1) {
    if (kHalfWord.Contains(low.range)) return {WithBias(low, 0), which};
    if (!kernel::RangeOf(DataType::kS16).Contains(low.range)) return {};
    return {Let(Cat(WithBias(low, 0x8000), " ^ ", Twice(0x8000))), which};
  }
  const std::optional<int64_t> low_bias = BiasFor(low.range, kHalfWord, low.bias, 256);
  const std::optional<int64_t> high_bias = BiasFor(high.range, kHalfWord, high.bias, 256);
  if (which != other || !low_bias || !high_bias) return {};
  const auto byte = [&](const Pair& pair, int64_t bias) {
    const Term bits = WithBias(pair, bias);
    return bias == 0 && pair.range.last < 256 ? bits : Let(Cat(bits, " & ", Twice(0xff)));
  };
  const Term even = byte(low, *low_bias);
  return {Let(Cat(even, " + ", byte(high, *high_bias), " * 256u")), which};
}

Term Pairs::WordOf(std::span<const Number> elements) {
  const int count = static_cast<int>(elements.size());
  if (count > 1) {
    const Half low = HalfOf(elements.first(count / 2));
    const Half high = HalfOf(elements.last(count / 2));
    if (!low.word.text.empty() && !high.word.text.empty()) return Joined(low, high);
  }
  Term word = Arithmetic::Bits(elements[0]);
  for (int part = 1; part < count; ++part) {
    word = Cat("bitfieldInsert(", word, ", ", Arithmetic::Bits(elements[part]), ", ",
               32 / count * part, ", ", 32 / count, ")");
  }
  return writer_.Let("uint", word, count - 1);
}

}  // namespace weft::gles::internal
