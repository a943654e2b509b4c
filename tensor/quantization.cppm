// How stored integers stand for real numbers: real = (stored - zero point) * scale.
module;

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

export module weft.tensor.quantization;

export import weft.tensor.status;
export import weft.tensor.text;
import weft.tensor.convert;

export namespace weft {

// One scale and one zero point.
struct UniformQuantization {
  float scale = 1;
  int32_t zero_point = 0;

  // The meaning of an integer with `position` fraction bits.
  static inline UniformQuantization FixedPoint(int position) {
    return {.scale = __builtin_ldexpf(1, -position)};
  }

  friend constexpr bool operator==(const UniformQuantization&,
                                   const UniformQuantization&) = default;
};

// How Quantize turns a number of steps into a whole one.
enum class QuantizeRounding : uint8_t { kNearestAway, kNearestEven, kTowardZero };

// Rounds value / scale, adds the zero point, and saturates. NaN gives the zero point.
template <std::integral T>
inline T Quantize(float value, UniformQuantization quantization,
                  QuantizeRounding rounding = QuantizeRounding::kNearestAway) {
  const float exact = value / quantization.scale;
  const double steps = rounding == QuantizeRounding::kNearestAway   ? __builtin_roundf(exact)
                       : rounding == QuantizeRounding::kNearestEven ? __builtin_rintf(exact)
                                                                    : __builtin_truncf(exact);
  return ConvertElement<T>((__builtin_isnan(steps) ? 0 : steps) + quantization.zero_point);
}

// The real number that `stored` stands for.
template <std::integral T>
constexpr float Dequantize(T stored, UniformQuantization quantization) {
  return static_cast<float>(static_cast<double>(stored) - quantization.zero_point) *
         quantization.scale;
}

// No quantisation, one scale for the whole tensor, or one for each channel. Zero points that are
// left out are 0.
class Quantization {
 public:
  Quantization() = default;
  explicit Quantization(float scale) : scales_{scale} {}
  Quantization(float scale, int32_t zero_point) : scales_{scale}, zero_points_{zero_point} {}
  Quantization(UniformQuantization uniform) : Quantization(uniform.scale, uniform.zero_point) {}

  static Quantization PerChannel(std::vector<float> scales, std::vector<int32_t> zero_points = {});

  bool empty() const { return scales_.empty(); }
  bool per_channel() const { return scales_.size() > 1; }
  std::span<const float> scales() const { return scales_; }
  std::span<const int32_t> zero_points() const { return zero_points_; }

  // The parameters of one channel; a single scale or zero point serves all. With no quantisation
  // they are scale 1 and zero point 0.
  UniformQuantization channel(int64_t index) const;
  UniformQuantization uniform() const { return channel(0); }

  // Refuses a scale that is not positive and finite, and lists that do not suit `channels`.
  absl::Status Validate(std::string_view name, int64_t channels) const;

  friend bool operator==(const Quantization& a, const Quantization& b);

 private:
  std::vector<float> scales_;
  std::vector<int32_t> zero_points_;
};

// The scales and zero points, for messages.
std::string ToString(const Quantization& quantization);
std::string ToString(UniformQuantization quantization);

}  // namespace weft
