// Pieces of GLSL that weft's hand-written shaders share.
module;

#include <cstdint>
#include <string>
#include <string_view>

export module weft.gles.glsl;

export import weft.gles.program;
export import weft.tensor.data_type;

export namespace weft::gles::internal {

// Starts every shader. `GroupIndex()` undoes Groups::Folded.
inline constexpr std::string_view kPreamble = R"(#version 310 es
precision highp float;
precision highp int;
int GroupIndex() { return int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x); }
)";

// The group size of shaders that give each invocation one item of a flat range, numbered `Item()`.
// A range has under 2^31 items, and Item() is unsigned because the last groups may pass that.
inline constexpr int kFlatGroup = 128;
inline constexpr std::string_view kFlatLayout = R"(layout(local_size_x = 128) in;
uint Item() { return uint(GroupIndex()) * 128u + gl_LocalInvocationID.x; }
)";

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr Groups FlatGroups(int64_t items) { return Groups::Folded(CeilDiv(items, kFlatGroup)); }

// A uniform word. Negative values wrap, and an ivec4 reads them back.
constexpr uint32_t Word(int64_t value) { return static_cast<uint32_t>(value); }

// "#define NAME value", as a line.
std::string Define(std::string_view name, int64_t value) {
  return absl::StrCat("#define ", name, " ", value, "\n");
}

// "float", "int" or "uint": how a shader holds a value of `type`, which has at most four bytes.
std::string_view ValueType(DataType type);

// Declares `uint NAME_words[]` at `binding`, with `NAME_get(int byte)` and, if it is written,
// `NAME_set(int byte, value)`, which keeps an integer's low bits. Setting an element smaller than a
// word leaves its neighbours alone, even while other invocations set them.
std::string DeclareElements(std::string_view name, int binding, DataType type, bool written);

}  // namespace weft::gles::internal
