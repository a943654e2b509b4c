module;

#include <algorithm>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "tensor/status_macros.h"

module weft.gles.shader;

import weft.gles.glsl;

namespace weft::gles {
namespace {

using internal::Word;

constexpr int kAxes = 4;
constexpr size_t kMaxArguments = 32;

// weft_u[0] is the domain and weft_u[1].x its size. A value then takes one element, and a tensor
// five: its offset, strides, shape, and lowest and highest coordinates.
constexpr int kDomainVectors = 2;
constexpr int kTensorVectors = 5;

constexpr std::string_view kMain = R"(
int weft_Offset(ivec4 at, int first) {
  at *= weft_u[first + 1];
  return weft_u[first].x + at.x + at.y + at.z + at.w;
}
void Kernel(ivec4 at);
void main() {
  if (Item() >= uint(weft_u[1].x)) return;
  weft_SetValues();
  ivec4 size = weft_u[0];
  int item = int(Item());
  int row = item / size.x;
  int plane = row / size.y;
  Kernel(ivec4(item - row * size.x, row - plane * size.y, plane % size.z, plane / size.z));
}
#line 1
)";

uint64_t Digest(std::string_view text) { return std::hash<std::string_view>{}(text); }

bool IsIdentifier(std::string_view name) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  return !name.empty() && kLetters.find(name[0]) != name.npos &&
         std::ranges::all_of(name, [&](char c) {
           return c == '_' || (c >= '0' && c <= '9') || kLetters.find(c) != name.npos;
         });
}

absl::Status ExpectFourAxes(std::string_view name, const Shape& shape) {
  WEFT_RETURN_IF_ERROR(shape.Validate(name));
  if (shape.significant_rank() <= kAxes && shape.element_count() <= INT32_MAX) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      name, " has shape ", shape, "; expected at most four axes and 2^31 - 1 elements"));
}

absl::Status Validate(const Argument& argument, std::span<const Argument> all) {
  const std::string_view name = argument.name;
  if (!IsIdentifier(name)) {
    return absl::InvalidArgumentError(
        absl::StrCat("an argument is named \"", name, "\"; expected a GLSL identifier"));
  }
  if (!argument.view) return absl::OkStatus();
  const AnyView& view = *argument.view;
  WEFT_RETURN_IF_ERROR(argument.written ? view.ValidateOutput(name) : view.ValidateInput(name));
  WEFT_RETURN_IF_ERROR(ExpectFourAxes(name, view.shape()));
  if (SizeOf(view.type()) > 4) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " has type ", view.type(), "; expected at most 32 bits"));
  }
  for (const Argument& other : all.first(&argument - all.data())) {
    if (!other.view) continue;
    WEFT_RETURN_IF_ERROR(view.ExpectContext(name, other.view->context()));
    if ((argument.written || other.written) && MayOverlap(view, *other.view)) {
      return absl::InvalidArgumentError(
          absl::StrCat(name, " overlaps ", other.name, "; to work in place, load from the output"));
    }
  }
  return absl::OkStatus();
}

std::string DeclareTensor(const Argument& argument, int binding, int first) {
  const std::string_view name = argument.name;
  const std::string_view value = internal::ValueType(argument.view->type());
  std::string text = absl::StrCat(
      internal::DeclareElements(name, binding, argument.view->type(), argument.written),  //
      "#define ", name, "_shape weft_u[", first + 2, "]\n",                               //
      value, " ", name, "_load(ivec4 at) { return ", name, "_get(weft_Offset(clamp(at, weft_u[",
      first + 3, "], weft_u[", first + 4, "]), ", first, ")); }\n");
  if (!argument.written) return text;
  return absl::StrCat(text, "void ", name, "_store(ivec4 at, ", value, " value) {\n",
                      "  if (all(lessThan(uvec4(at), uvec4(", name, "_shape)))) ", name,
                      "_set(weft_Offset(at, ", first, "), value);\n}\n");
}

// A value is a global that is set before Kernel runs, so that its name stays an ordinary one.
std::string Compose(std::span<const Argument> arguments, std::string_view source) {
  std::string declarations;
  std::string assignments;
  int next = kDomainVectors;
  for (int binding = 0; const Argument& argument : arguments) {
    if (argument.view) {
      declarations +=
          DeclareTensor(argument, binding++, std::exchange(next, next + kTensorVectors));
      continue;
    }
    const std::string_view type = internal::ValueType(argument.type);
    absl::StrAppend(&declarations, type, " ", argument.name, ";\n");
    absl::StrAppend(&assignments, "  ", argument.name, " = ",
                    IsFloat(argument.type) ? "intBitsToFloat" : type, "(weft_u[", next++,
                    "].x);\n");
  }
  return absl::StrCat(internal::kFlatLayout, "uniform ivec4 weft_u[", next, "];\n",
                      "int weft_Offset(ivec4 at, int first);\n", declarations,
                      "void weft_SetValues() {\n", assignments, "}", kMain, source);
}

void WriteTensorWords(const AnyView& view, uint32_t* words) {
  words[0] = Word(view.offset());
  for (int axis = 0; axis < kAxes; ++axis) {
    words[4 + axis] = Word(view.strides()[axis]);
    words[8 + axis] = Word(view.shape()[axis]);
    words[16 + axis] = Word(view.shape()[axis] - 1);
  }
  const LayoutAxes axes = AxesOf(view.layout());
  words[12 + axes.x] = Word(-view.margin().left);
  words[12 + axes.y] = Word(-view.margin().top);
  words[16 + axes.x] += view.margin().right;
  words[16 + axes.y] += view.margin().bottom;
}

}  // namespace

Shader::Shader(std::string source) : source_(std::move(source)), digest_(Digest(source_)) {}

absl::Status Shader::Run(std::initializer_list<Argument> arguments,
                         const std::optional<Shape>& domain) const {
  const auto* output = std::ranges::find(arguments, true, &Argument::written);
  if (output == arguments.end() || arguments.size() > kMaxArguments) {
    return absl::InvalidArgumentError(
        absl::StrCat("a shader needs an Output among at most ", kMaxArguments, " arguments"));
  }
  for (const Argument& argument : arguments) WEFT_RETURN_IF_ERROR(Validate(argument, arguments));
  const Shape size = domain.value_or(output->view->shape());
  WEFT_RETURN_IF_ERROR(ExpectFourAxes("domain", size));
  if (size.empty()) return absl::OkStatus();

  uint32_t words[4 * (kDomainVectors + kMaxArguments * kTensorVectors)] = {
      Word(size[0]), Word(size[1]), Word(size[2]), Word(size[3]), Word(size.element_count())};
  uint32_t* next = words + 4 * kDomainVectors;
  Binding buffers[kMaxArguments];
  size_t bound = 0;
  uint64_t variant = digest_;
  for (const Argument& argument : arguments) {
    const DataType type = argument.view ? argument.view->type() : argument.type;
    const int role = argument.view ? 1 + argument.written : 0;
    variant = internal::Mix(internal::Mix(variant, Digest(argument.name)),
                            static_cast<int>(type) * 3 + role);
    if (!argument.view) {
      *std::exchange(next, next + 4) = argument.bits;
    } else if (argument.view->shape().empty()) {
      return absl::InvalidArgumentError(absl::StrCat(argument.name, " has no element to load"));
    } else {
      WriteTensorWords(*argument.view, std::exchange(next, next + 4 * kTensorVectors));
      buffers[bound++] = {&argument.view->buffer(), argument.written};
    }
  }

  const Context& context = output->view->context();
  WEFT_ASSIGN_OR_RETURN(const Program* program, context.Cached<Program>(&kMain, variant, [&] {
    return Program::Compile(context,
                            absl::StrCat(internal::kPreamble, Compose(arguments, source_)));
  }));
  return Dispatch(context, *program, {buffers, bound}, {words, next},
                  internal::FlatGroups(size.element_count()));
}

}  // namespace weft::gles
