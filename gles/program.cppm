// Compute programs, and the one call that runs them.
module;

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

export module weft.gles.program;

export import weft.gles.buffer;
import weft.gles.linker;

export namespace weft::gles {

// A linked compute shader. Copies are cheap. It does not keep its context alive.
//
// Its storage blocks have bindings 0, 1, ..., and its only other input is at most one uniform: a
// uvec4 or ivec4, or an array of either.
class Program {
 public:
  Program() = default;

  // The program for GLSL ES `source`, compiled only the first time that the context sees this text.
  // An error quotes the lines that the compiler complains of.
  static absl::StatusOr<Program> Compile(const Context& context, std::string_view source);

  // These two need a compiled program.
  inline const std::string& source() const { return linked_->source; }
  inline const std::array<int, 3>& group_size() const { return linked_->group_size; }

  inline explicit operator bool() const { return linked_ != nullptr; }

  // For Dispatch.
  inline const internal::Linked& linked() const { return *linked_; }

 private:
  std::shared_ptr<const internal::Linked> linked_;
};

// A buffer as a dispatch uses it. It refers to `buffer`, which must outlive it.
struct Binding {
  const Buffer* buffer = nullptr;
  bool written = false;
};

// For a buffer that the shader only reads.
inline Binding Reads(const Buffer& buffer) { return {&buffer, false}; }

// For a buffer that the shader writes, whether or not it also reads it.
inline Binding Writes(const Buffer& buffer) { return {&buffer, true}; }

// How many work groups to run.
struct Groups {
  int64_t x = 1;
  int64_t y = 1;
  int64_t z = 1;

  // At least `count` groups, folded to fit any device. The shader takes its index as
  // `gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x`, and skips those past `count`.
  static constexpr Groups Folded(int64_t count) {
    const int64_t rows = (count + 65534) / 65535;
    return {rows == 0 ? 0 : (count + rows - 1) / rows, rows};
  }
};

// Submits `program` without waiting for it. Buffer i is bound whole at binding i, and `uniforms`
// fill the uniform, four words to an element. A barrier is issued first only if an earlier dispatch
// wrote one of the buffers, or read one that this one writes. A mapped buffer is an error.
absl::Status Dispatch(const Context& context, const Program& program,
                      std::span<const Binding> buffers, std::span<const uint32_t> uniforms,
                      const Groups& groups);

}  // namespace weft::gles
