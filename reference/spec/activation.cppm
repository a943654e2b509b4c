module;

#include <limits>

export module weft.reference.spec.activation;

export namespace weft {

// What a layer does to each result before storing it: a clamp, or hard-swish. The bounds are real
// numbers, also in a quantised layer. The default does nothing.
struct Activation {
  // max(x, 0), the same up to 6, and any bounds.
  static constexpr Activation Relu() { return {.min = 0}; }
  static constexpr Activation Relu6() { return Clamp(0, 6); }
  static constexpr Activation Clamp(float low, float high) { return {.min = low, .max = high}; }
  // x * clamp(x / 6 + 1 / 2, 0, 1).
  static constexpr Activation HardSwish() { return {.hard_swish = true}; }

  // NaN stays NaN.
  constexpr float operator()(float x) const {
    const auto clamp = [](float value, float low, float high) {
      return value < low ? low : (value > high ? high : value);
    };
    return hard_swish ? x * clamp(x / 6 + 0.5f, 0, 1) : clamp(x, min, max);
  }

  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
  bool hard_swish = false;  // It cannot be combined with bounds.
};

}  // namespace weft
