// What lies beyond the edge of an image.
module;

#include <cstdint>
#include <string>

export module weft.border.mode;

export import weft.tensor.status;

export namespace weft {

// Shown for the row `abcd`.
enum class BorderMode : uint8_t {
  kUndefined,   // Outputs that would read beyond the edge are left unwritten.
  kConstant,    // vv|abcd|vv
  kReplicate,   // aa|abcd|dd
  kReflect,     // ba|abcd|dc
  kReflect101,  // cb|abcd|cb
  kWrap,        // cd|abcd|ab
};

// A border applies to the two spatial axes of a layout.
struct Border {
  BorderMode mode = BorderMode::kReplicate;
  // For kConstant. It is converted to the element type with ConvertElement.
  double value = 0;

  static constexpr Border Undefined() { return {BorderMode::kUndefined}; }
  static constexpr Border Constant(double value = 0) { return {BorderMode::kConstant, value}; }
  static constexpr Border Replicate() { return {BorderMode::kReplicate}; }
  static constexpr Border Reflect() { return {BorderMode::kReflect}; }
  static constexpr Border Reflect101() { return {BorderMode::kReflect101}; }
  static constexpr Border Wrap() { return {BorderMode::kWrap}; }

  friend constexpr bool operator==(const Border&, const Border&) = default;
};

// What BorderIndex gives where no element stands in.
inline constexpr int64_t kNoElement = -1;

// The index in [0, extent) of the element that stands in for `index`, however far outside that is.
// kNoElement for a constant or undefined border, and for an empty axis.
constexpr int64_t BorderIndex(BorderMode mode, int64_t index, int64_t extent) {
  if (index >= 0 && index < extent) return index;
  if (extent <= 0) return kNoElement;
  // A reflection is symmetric about the first element or just before it, so negatives fold over.
  const auto size = static_cast<uint64_t>(extent);
  const auto folded = static_cast<uint64_t>(index < 0 ? ~index : index);
  const auto reduce = [](uint64_t value, uint64_t period) {
    return value < period ? value : value % period;
  };
  switch (mode) {
    case BorderMode::kReplicate:
      return index < 0 ? 0 : extent - 1;
    case BorderMode::kReflect: {
      const uint64_t phase = reduce(folded, 2 * size);
      return static_cast<int64_t>(phase < size ? phase : 2 * size - 1 - phase);
    }
    case BorderMode::kReflect101: {
      if (extent == 1) return 0;
      const uint64_t phase = reduce(folded + (index < 0), 2 * size - 2);
      return static_cast<int64_t>(phase < size ? phase : 2 * size - 2 - phase);
    }
    case BorderMode::kWrap: {
      const auto phase = static_cast<int64_t>(reduce(folded, size));
      return index < 0 ? extent - 1 - phase : phase;
    }
    default:
      return kNoElement;
  }
}

// "undefined", "constant", "replicate", "reflect", "reflect101" or "wrap".
std::string ToString(BorderMode mode) {
  constexpr const char* kNames[] = {"undefined", "constant",   "replicate",
                                    "reflect",   "reflect101", "wrap"};
  return kNames[static_cast<int>(mode)];
}

// The mode, and the value of a constant: "constant 10".
std::string ToString(const Border& border) {
  if (border.mode != BorderMode::kConstant) return ToString(border.mode);
  return absl::StrCat(border.mode, " ", border.value);
}

}  // namespace weft
