// Pieces of GLSL that weft's hand-written shaders share.
module;

#include <cstdint>
#include <initializer_list>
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

// For a >= 0 and b > 0.
constexpr int64_t CeilDivide(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The groups that cover a flat range.
constexpr Groups FlatGroups(int64_t items) { return Groups::Folded(CeilDivide(items, kFlatGroup)); }

// A uniform word. Negative values wrap, and an ivec4 reads them back.
constexpr uint32_t Word(int64_t value) { return static_cast<uint32_t>(value); }

// Folds `value` into a digest, as a variant for Context::Cached.
constexpr uint64_t Mix(uint64_t digest, uint64_t value) {
  digest = (digest + value) * 0x9e3779b97f4a7c15;
  return digest ^ digest >> 29;
}

// A macro by which a shader is specialised.
struct Setting {
  const char* name;
  int64_t value;
};

// The program made of the preamble, a #define for each of `settings` and `more`, and `body()`. A
// later call with the same `owner` and values finds it without building any text, so they must
// determine the body.
absl::StatusOr<const Program*> Specialize(const Context& context, const void* owner,
                                          std::initializer_list<Setting> settings,
                                          absl::FunctionRef<std::string()> body,
                                          std::initializer_list<Setting> more = {});

// "float", "int" or "uint": how a shader holds a value of `type`, which has at most four bytes.
std::string_view ValueType(DataType type);

// Declares `uint NAME_words[]` at `binding`, with `NAME_get(int byte)` and, if it is written,
// `NAME_set(int byte, value)`, which keeps an integer's low bits. Setting an element smaller than a
// word leaves its neighbours alone, even while other invocations set them.
std::string DeclareElements(std::string_view name, int binding, DataType type, bool written);

}  // namespace weft::gles::internal
