module;

#include <cstdint>
#include <string_view>

module weft.gles.kernel.places;

namespace weft::gles::internal {
namespace {

// BorderIndex for a BorderMode that reflects or wraps. No % has a negative operand.
constexpr std::string_view kFold = R"(int Fold(int at, int first, int last, int mode) {
  int count = last - first + 1;
  int skip = int(mode == 4 && count > 1);
  int period = mode == 5 ? count : 2 * (count - skip);
  uint folded = at < first ? ~uint(at - first) + uint(skip) : uint(at - first);
  int phase = int(folded % uint(period));
  if (mode == 5) return at < first ? last - phase : first + phase;
  return first + (phase < count ? phase : period - 1 + skip - phase);
}
)";
static_assert(static_cast<int>(BorderMode::kReflect101) == 4 &&
              static_cast<int>(BorderMode::kWrap) == 5);

// By the two words of a Divisor.
constexpr std::string_view kFloorDivide = R"(int FloorDivide(int a, int factor, int shift) {
  int sign = a >> 31;
  uint high, low;
  umulExtended(uint(a ^ sign) << 1, uint(factor), high, low);
  return int(high >> shift) ^ sign;
}
)";

constexpr int kFloorDivideCost = 7;
constexpr int kFoldCost = 40;

}  // namespace

Place Mapped(Writer& writer, const Place& place, Reading reading, const AxisMap& map,
             OperandAxis of) {
  const auto uniform = [&](Word::Kind kind) { return writer.Uniform(kind, of.operand, of.axis); };
  if (reading == Reading::kShifted) {
    const Term start = Cat(place.Start(), " + ", uniform(Word::kShiftX));
    return {writer.Let("int", start), 1, place.offset};
  }
  const bool fixed = reading == Reading::kFixed;
  if (fixed && map.scale == 0) return {{"0"}, 1, map(0)};
  if (fixed && place.step * map.scale % map.divisor == 0)
    return {place.base, place.step * map.scale / map.divisor, map(place.offset)};
  writer.Declare(kFloorDivide);
  const Divisor divisor(fixed ? map.divisor : 1);
  const Term terms =
      fixed ? Cat(map.scale, " + ", map.offset, ", int(", divisor.factor(), "u), ", divisor.shift())
            : Cat(uniform(Word::kScaleX), " + ", uniform(Word::kShiftX), ", ",
                  uniform(Word::kFactorX), ", ", uniform(Word::kFactorShiftX));
  const Term quotient = Cat("FloorDivide(", place.Position(), " * ", terms, ")");
  return {writer.Let("int", quotient, kFloorDivideCost)};
}

Place Resolved(Writer& writer, const Place& place, BorderCode code, kernel::ImageId image,
               OperandAxis of) {
  if (code == BorderCode::kNone) return place;
  const Term first = writer.Uniform(Word::kFirstX, image, of.axis);
  const Term last = writer.Uniform(Word::kLastX, image, of.axis);
  const Term arguments = Cat(place.Position(), ", ", first, ", ", last);
  if (code != BorderCode::kFold) return {writer.Let("int", Cat("clamp(", arguments, ")"), 2)};
  writer.Declare(kFold);
  const Term mode = writer.Uniform(Word::kBorderMode, of.operand);
  return {writer.Let("int", Cat("Fold(", arguments, ", ", mode, ")"), kFoldCost)};
}

Term Inside(Writer& writer, const Place& place, kernel::ImageId image, int axis) {
  const Term first = writer.Uniform(Word::kFirstX, image, axis);
  const Term last = writer.Uniform(Word::kLastX, image, axis);
  return writer.Let("bool",
                    Cat(place.Position(), " >= ", first, " && ", place.Position(), " <= ", last));
}

}  // namespace weft::gles::internal
