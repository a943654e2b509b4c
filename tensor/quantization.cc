module;

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module weft.tensor.quantization;

namespace weft {
namespace {

template <class T>
T ForChannel(const std::vector<T>& values, int64_t channel, T otherwise) {
  if (values.size() == 1) return values[0];
  return static_cast<size_t>(channel) < values.size() ? values[channel] : otherwise;
}

}  // namespace

Quantization Quantization::PerChannel(std::vector<float> scales, std::vector<int32_t> zero_points) {
  Quantization quantization;
  quantization.scales_ = std::move(scales);
  quantization.zero_points_ = std::move(zero_points);
  return quantization;
}

UniformQuantization Quantization::channel(int64_t index) const {
  return {ForChannel(scales_, index, 1.0f), ForChannel(zero_points_, index, 0)};
}

absl::Status Quantization::Validate(std::string_view name, int64_t channels) const {
  for (const float scale : scales_) {
    if (!std::isfinite(scale) || scale <= 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(name, " has scale ", scale, "; expected a positive, finite number"));
    }
  }
  for (const size_t count : {scales_.size(), zero_points_.size()}) {
    if (count > 1 && std::cmp_not_equal(count, channels)) {
      return absl::InvalidArgumentError(
          absl::StrCat(name, " has ", scales_.size(), " scales and ", zero_points_.size(),
                       " zero points; expected one, or one for each of ", channels, " channels"));
    }
  }
  return absl::OkStatus();
}

bool operator==(const Quantization& a, const Quantization& b) {
  const auto count = std::max(std::ssize(a.zero_points_), std::ssize(b.zero_points_));
  for (int64_t index = 0; index < count; ++index) {
    if (a.channel(index).zero_point != b.channel(index).zero_point) return false;
  }
  return a.scales_ == b.scales_;
}

std::string ToString(const Quantization& quantization) {
  if (quantization.empty()) return "not quantised";
  if (!quantization.per_channel()) return ToString(quantization.uniform());
  return absl::StrCat("scales {", absl::StrJoin(quantization.scales(), ", "), "}, zero points {",
                      absl::StrJoin(quantization.zero_points(), ", "), "}");
}

std::string ToString(UniformQuantization quantization) {
  return absl::StrCat("scale ", quantization.scale, ", zero point ", quantization.zero_point);
}

}  // namespace weft
