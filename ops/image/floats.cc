module;

#include <cstdint>
#include <string_view>
#include <type_traits>

module weft.ops.image.floats;

import weft.kernel;
import weft.tensor.convert;

namespace weft::image_ops {
namespace {

constexpr auto kWiden = Elementwise([](auto v) { return Widen<float>(v); });

template <class T>
constexpr auto kRound = Elementwise([](auto v) { return Saturate<T>(Floor(v + 0.5f)); });

}  // namespace

Border BorderAfter(const AnyImage& in, double gain) {
  if (in.border().mode != BorderMode::kConstant) return in.border();
  return Border::Constant(gain * VisitType(in.type(), [&]<class T>(std::type_identity<T>) {
                            return static_cast<double>(ConvertElement<T>(in.border().value));
                          }));
}

Image<float> AsFloats(std::string_view name, const AnyImage& in) {
  const auto widen = []<class T>(const Image<T>& typed) {
    if constexpr (std::is_same_v<T, float>) {
      return typed;
    } else {
      return kWiden(typed).WithBorder(BorderAfter(typed, 1));
    }
  };
  return ForUsualType(name, in, widen).As<float>();
}

AnyImage RoundedTo(DataType type, const Image<float>& in) {
  if (type == DataType::kU8) return kRound<uint8_t>(in);
  if (type == DataType::kU16) return kRound<uint16_t>(in);
  if (type == DataType::kS16) return kRound<int16_t>(in);
  return in;
}

}  // namespace weft::image_ops
