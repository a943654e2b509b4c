// The least work that uses the whole runtime, on tensors of three integers.
module;

#include <cstdint>
#include <vector>

#include "tensor/status_macros.h"

export module weft.tests.gles.round_trip;

export import weft.gles.program;
export import weft.gles.tensor;

export namespace weft::gles {

using Ints = Tensor<int32_t>;

inline constexpr char kAdd[] = R"(#version 310 es
layout(local_size_x = 4) in;
uniform ivec4 amount;
layout(std430, binding = 0) readonly buffer A { int a[]; };
layout(std430, binding = 1) writeonly buffer B { int b[]; };
void main() { b[gl_LocalInvocationIndex] = a[gl_LocalInvocationIndex] + amount.x; })";

absl::StatusOr<Ints> OneTwoThree(const Context& context) {
  const int32_t values[] = {1, 2, 3};
  return ToDevice(context, weft::View<const int32_t>(values, {3}));
}

absl::Status AddOne(const AnyView& from, const AnyView& to) {
  WEFT_ASSIGN_OR_RETURN(const Program program, Program::Compile(from.context(), kAdd));
  const Binding buffers[] = {Reads(from.buffer()), Writes(to.buffer())};
  const uint32_t amount[] = {1};
  return Dispatch(from.context(), program, buffers, amount, {});
}

absl::StatusOr<std::vector<int32_t>> Values(const AnyView& view) {
  std::vector<int32_t> values(3);
  WEFT_RETURN_IF_ERROR(Download(view, weft::View<int32_t>(values.data(), {3})));
  return values;
}

// Uploads (1, 2, 3), adds one, and checks what comes back.
absl::Status RoundTrip(const Context& context) {
  WEFT_ASSIGN_OR_RETURN(const Ints source, OneTwoThree(context));
  WEFT_ASSIGN_OR_RETURN(Ints sum, Ints::Create(context, {3}));
  WEFT_RETURN_IF_ERROR(AddOne(source, sum));
  WEFT_ASSIGN_OR_RETURN(const std::vector<int32_t> values, Values(sum));
  if (values == std::vector{2, 3, 4}) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("wrong values: ", absl::StrJoin(values, ", ")));
}

}  // namespace weft::gles
