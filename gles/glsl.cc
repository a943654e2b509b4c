module;

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

module weft.gles.glsl;

namespace weft::gles::internal {
namespace {

struct Coding {
  std::string_view decode;  // From `word` and `shift`.
  std::string_view encode;  // From `value`.
};

Coding CodingOf(DataType type) {
  using enum DataType;
  switch (StorageType(type)) {
    case kU8:
      return {"(word >> shift) & 0xffu", "value"};
    case kS8:
      return {"bitfieldExtract(int(word), shift, 8)", "uint(value)"};
    case kU16:
      return {"(word >> shift) & 0xffffu", "value"};
    case kS16:
      return {"bitfieldExtract(int(word), shift, 16)", "uint(value)"};
    case kS32:
      return {"int(word)", "uint(value)"};
    case kF16:
      return {"unpackHalf2x16(word >> shift).x", "packHalf2x16(vec2(value, 0.0))"};
    case kBF16:
      return {"uintBitsToFloat((word >> shift) << 16)",
              "isnan(value) ? 0x7fc0u : (floatBitsToUint(value) + 0x7fffu + "
              "((floatBitsToUint(value) >> 16) & 1u)) >> 16"};
    case kF32:
      return {"uintBitsToFloat(word)", "floatBitsToUint(value)"};
    default:
      return {"word", "value"};
  }
}

}  // namespace

absl::StatusOr<const Program*> Specialize(const Context& context, const void* owner,
                                          std::initializer_list<Setting> settings,
                                          absl::FunctionRef<std::string()> body,
                                          std::initializer_list<Setting> more) {
  uint64_t digest = 1;
  for (const auto& list : {settings, more}) {
    for (const Setting& setting : list) digest = Mix(digest, setting.value);
  }
  return context.Cached<Program>(owner, digest, [&] {
    std::string source(kPreamble);
    for (const auto& list : {settings, more}) {
      for (const auto& [name, value] : list)
        absl::StrAppend(&source, "#define ", name, " ", value, "\n");
    }
    return Program::Compile(context, source + body());
  });
}

std::string_view ValueType(DataType type) {
  if (IsFloat(type)) return "float";
  return IsSigned(type) ? "int" : "uint";
}

std::string DeclareElements(std::string_view name, int binding, DataType type, bool written) {
  const Coding coding = CodingOf(type);
  const std::string word = absl::StrCat(name, "_words[at >> 2]");
  std::string text =
      absl::StrCat("layout(std430, binding = ", binding, ") ", written ? "" : "readonly ",
                   "buffer ", name, "_block { uint ", name, "_words[]; };\n",   //
                   ValueType(type), " ", name, "_get(int at) {\n",              //
                   "  uint word = ", word, ";\n  int shift = (at & 3) * 8;\n",  //
                   "  return ", coding.decode, ";\n}\n");
  if (!written) return text;
  absl::StrAppend(&text, "void ", name, "_set(int at, ", ValueType(type), " value) {\n",
                  "  uint bits = ", coding.encode, ";\n");
  if (SizeOf(type) == 4) return absl::StrCat(text, "  ", word, " = bits;\n}\n");
  return absl::StrCat(text, "  int shift = (at & 3) * 8;\n",                                      //
                      "  uint mask = ", SizeOf(type) == 1 ? "0xffu" : "0xffffu", " << shift;\n",  //
                      "  atomicAnd(", word, ", ~mask);\n",                                        //
                      "  atomicOr(", word, ", (bits << shift) & mask);\n}\n");
}

}  // namespace weft::gles::internal
