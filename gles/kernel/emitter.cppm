// Turns one group of stages into a GLSL ES 3.10 compute shader.
module;

#include <array>
#include <string>
#include <vector>

export module weft.gles.kernel.emitter;

export import weft.gles.kernel.fusion;
export import weft.gles.kernel.memory;
export import weft.gles.kernel.tiling;

export namespace weft::gles::internal {

// Tables of up to this many words in all follow the other words of the uniform. Larger ones are in
// a buffer, at the binding after the images.
inline constexpr int kUniformTableWords = 512;

// All that a shader's text depends on, beside the structure of the graph.
struct Target {
  Tiling tiling;
  int storage_blocks;
  bool precise;  // The driver has GL_EXT_gpu_shader5.
  // Each channel is a plane with invocations of its own, rather than part of a pixel.
  bool planar;
  bool tables_in_buffer;
};

struct Shader {
  std::string source;
  std::vector<Word> words;
  std::vector<Stored> images;
  std::array<int, 2> block;  // In pixels.
  bool has_tables;
};

// Whether a border is chosen by selecting a value, which takes other code than choosing a place.
inline bool SelectsBorder(const Border& border, kernel::ArgumentKind kind) {
  return border.mode == BorderMode::kConstant ||
         (border.mode == BorderMode::kUndefined && kind == kernel::ArgumentKind::kSamples);
}

// If the group has more images than there are storage blocks, the last few that it reads share one.
Shader Emit(const kernel::Graph& graph, const Group& group, const Target& target);

}  // namespace weft::gles::internal
