// What image operators have in common. Each is a struct of parameters that is a function of images,
// so it can be given to Run, on the host or the GPU, or be a stage of a user's pipeline:
//
//   Run(GaussianBlur{5}, in, out, Border::Reflect101());
//   Run([](auto in) { return kMine(GaussianBlur{5}(in)); }, in, out);
//
// They are compiled once, for run-time types. Unless one says otherwise it takes u8, u16, s16 and
// f32, and treats any number of channels each alone. Integer results round halves upward and
// saturate.
module;

#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

export module weft.ops.image.operator_support;

export import weft.kernel.image;

export namespace weft {

// An Image or an AnyImage.
template <class I>
concept ImageLike = std::derived_from<I, AnyImage>;

// The greatest width or height of a filter's window.
inline constexpr int kMaxWindow = 4095;

}  // namespace weft

export namespace weft::image_ops {

// `result` as a typed image if I is one: of type T, or by default of I's own.
template <ImageLike I, class T = void>
inline auto Like(const AnyImage& result) {
  if constexpr (std::same_as<I, AnyImage>) {
    return result;
  } else {
    return result.As<std::conditional_t<std::is_void_v<T>, typename I::value_type, T>>();
  }
}

// Returns `apply(in.As<T>())` for the T that `in` has. `name` is the operator's, for the error.
template <class... T, class Function>
AnyImage ForType(std::string_view name, const AnyImage& in, Function apply) {
  AnyImage result = in;
  const auto attempt = [&]<class U>(std::type_identity<U>) {
    if (in.type() != kDataTypeOf<U>) return false;
    result = apply(in.As<U>());
    return true;
  };
  if (!in.ok() || (attempt(std::type_identity<T>{}) || ...)) return result;
  const DataType types[] = {kDataTypeOf<T>...};
  return in.Fail(absl::StrCat(name, " got an image of ", in.type(), "; expected ",
                              absl::StrJoin(types, ", ")));
}

// ForType for u8, u16, s16 and f32.
template <class Function>
AnyImage ForUsualType(std::string_view name, const AnyImage& in, Function apply) {
  return ForType<uint8_t, uint16_t, int16_t, float>(name, in, apply);
}

// Whether a window's size is allowed. If not, it fails the pipeline.
bool CheckWindow(std::string_view name, const AnyImage& in, int64_t width, int64_t height, bool odd,
                 int most = kMaxWindow) {
  const auto fits = [&](int64_t size) {
    return size >= 1 && size <= most && (!odd || size % 2 == 1);
  };
  if (fits(width) && fits(height)) return in.ok();
  in.Fail(absl::StrCat(name, " has a window of ", width, "x", height, "; expected ",
                       odd ? "odd " : "", "sizes from 1 to ", most));
  return false;
}

}  // namespace weft::image_ops
