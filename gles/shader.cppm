// Your own GLSL on weft's tensors, with binding, strides, packing and the dispatch handled.
//
//   const gles::Shader brighten(R"(
//     void Kernel(ivec4 at) { result_store(at, min(image_load(at) + lift, 255u)); })");
//   brighten.Run({gles::Input("image", in), gles::Output("result", out), gles::Value("lift", 9u)});
module;

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

export module weft.gles.shader;

export import weft.gles.view;

export namespace weft::gles {

// Something that a shader knows by name. Make it with Input, Output or Value.
struct Argument {
  std::string_view name;
  std::optional<AnyView> view = {};
  bool written = false;
  DataType type = DataType::kUnknown;
  uint32_t bits = 0;
};

// A tensor of at most four axes, with elements of at most four bytes. The shader gets
//
//   ivec4 NAME_shape;
//   VALUE NAME_load(ivec4 at);  // Beyond the view and its margin, the nearest element.
//
// where VALUE is float, int or uint, whichever holds the element.
inline Argument Input(std::string_view name, const AnyView& view) { return {name, view}; }

// The same with `void NAME_store(ivec4 at, VALUE value)`, which keeps an integer's low bits and
// does nothing outside the view. It may not overlap another argument.
inline Argument Output(std::string_view name, const AnyView& view) { return {name, view, true}; }

// A float, int or uint, which can change from run to run with no new compile.
template <Element T>
  requires(sizeof(T) == 4)
inline Argument Value(std::string_view name, T value) {
  return {.name = name, .type = kDataTypeOf<T>, .bits = std::bit_cast<uint32_t>(value)};
}

// GLSL ES 3.10 that defines `void Kernel(ivec4 at)`. It is compiled once for each context and set
// of argument names and types. Errors give line numbers in this text.
class Shader {
 public:
  // Nothing is compiled until Run.
  explicit Shader(std::string source);

  // Submits a call of Kernel for every coordinate of the first output, or of `domain`. The calls
  // run in any order.
  absl::Status Run(std::initializer_list<Argument> arguments,
                   const std::optional<Shape>& domain = {}) const;

 private:
  std::string source_;
  uint64_t digest_;
};

}  // namespace weft::gles
