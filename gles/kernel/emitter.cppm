// Turns one group of stages into a GLSL ES 3.10 compute shader.
module;

#include <array>
#include <string>
#include <vector>

export module weft.gles.kernel.emitter;

export import weft.gles.kernel.fusion;
export import weft.gles.kernel.memory;

export namespace weft::gles::internal {

// Tables of up to this many words in all follow the other words of the uniform. Larger ones are in
// a buffer, at the binding after the images.
inline constexpr int kUniformTableWords = 512;

// All that a shader's text depends on, beside the structure of the graph.
struct Target {
  Tiling tiling;
  int storage_blocks;
  bool precise;  // The driver has GL_EXT_gpu_shader5.
  bool tables_in_buffer;
  bool unaligned;  // Some output's rows are not aligned, so most likely the inputs' are not.
};

struct Shader {
  std::string source;
  std::vector<Word> words;
  std::vector<Stored> images;  // Those written come first.
  bool has_tables;
  bool relays;  // Its blocks are stored by way of shared memory.
  // In pixels, and 0 if the group is too large for any block. See Grid.
  std::array<int, 2> block;
  // The fewest columns that fill whole words of every image written.
  int word_columns;
  std::array<int, 2> group_size;
};

// If the group has more images than there are storage blocks, the last few that it reads share one.
Shader Emit(const Pipeline& pipeline, const Group& group, const Target& target);

}  // namespace weft::gles::internal
