module;

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "gles/entry_points.h"
#include "tensor/status_macros.h"

module weft.gles.linker;

import weft.gles.device;
import weft.gles.disk_cache;

namespace weft::gles::internal {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

// Mesa writes "0:12(3): error", NVIDIA "0(12) : error", and others "ERROR: 0:12:".
int LineNumberIn(std::string_view message) {
  const size_t at = std::min(message.find("0:"), message.find("0("));
  int number = 0;
  if (at != kNowhere)
    std::from_chars(message.data() + at + 2, message.data() + message.size(), number);
  return number;
}

// The compiler's log, with the line of source under each message.
std::string Annotate(std::string_view log, std::string_view source) {
  constexpr std::string_view kRestart = "\n#line 1\n";
  if (const size_t at = source.find(kRestart); at != kNowhere) {
    source.remove_prefix(at + kRestart.size());
  }
  std::string text;
  while (!log.empty()) {
    const std::string_view message = TakeLine(log);
    absl::StrAppend(&text, "\n", message);
    const int number = LineNumberIn(message);
    std::string_view rest = source;
    for (int skipped = 1; skipped < number && !rest.empty(); ++skipped) TakeLine(rest);
    if (number > 0 && !rest.empty()) absl::StrAppend(&text, "\n  ", number, " | ", TakeLine(rest));
  }
  return text;
}

// Shaders and programs report their outcome through calls of the same form.
absl::Status Outcome(Device& device, GLuint object, GLenum stage, std::string_view source) {
  const bool compile = stage == GL_COMPILE_STATUS;
  GLint good = GL_FALSE;
  (compile ? device.gl.glGetShaderiv : device.gl.glGetProgramiv)(object, stage, &good);
  WEFT_RETURN_IF_ERROR(device.Check("building a shader"));
  if (good) return absl::OkStatus();
  char log[4096] = {};
  (compile ? device.gl.glGetShaderInfoLog : device.gl.glGetProgramInfoLog)(object, sizeof(log),
                                                                           nullptr, log);
  return absl::InvalidArgumentError(
      absl::StrCat("the shader does not ", compile ? "compile:" : "link:", Annotate(log, source)));
}

absl::Status Build(Device& device, GLuint program, const std::string& source) {
  const Driver& gl = device.gl;
  const GLuint shader = gl.glCreateShader(GL_COMPUTE_SHADER);
  const char* text = source.c_str();
  gl.glShaderSource(shader, 1, &text, nullptr);
  gl.glCompileShader(shader);
  absl::Status status = Outcome(device, shader, GL_COMPILE_STATUS, source);
  if (status.ok()) {
    gl.glAttachShader(program, shader);
    gl.glLinkProgram(program);
    gl.glDetachShader(program, shader);
    status = Outcome(device, program, GL_LINK_STATUS, source);
  }
  gl.glDeleteShader(shader);
  return status;
}

absl::Status AtMost(int64_t value, int64_t limit, std::string_view what) {
  if (value <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the shader has ", value, " ", what, "; the limit is ", limit));
}

// GL does not say how much shared memory a program takes. So a copy that also takes all that the
// device has beyond the limit is linked, which fails if the program's own share is too large.
absl::Status CheckSharedMemory(Device& device, const std::string& source) {
  GLint real_limit = 0;
  device.gl.glGetIntegerv(GL_MAX_COMPUTE_SHARED_MEMORY_SIZE, &real_limit);
  const int limit = device.info.limits.shared_bytes;
  const int spare_words = (real_limit - limit) / 4;
  if (spare_words <= 0 || source.find("shared ") == kNowhere) return absl::OkStatus();
  const size_t body = source.find('\n', source.find("#version"));
  const std::string ballasted = absl::StrCat(
      source.substr(0, body), "\n#define main weft_main", source.substr(body),
      "\n#undef main\nshared highp uint weft_ballast[", spare_words,
      "];\nvoid main() { atomicAdd(weft_ballast[gl_LocalInvocationIndex], 1u); weft_main(); }\n");
  const GLuint probe = device.gl.glCreateProgram();
  absl::Status status = Build(device, probe, ballasted);
  device.gl.glDeleteProgram(probe);
  if (status.code() != absl::StatusCode::kInvalidArgument) return status;
  return absl::InvalidArgumentError(
      absl::StrCat("the shader has more shared memory than the limit of ", limit, " bytes"));
}

absl::Status CheckIsCore(Device& device, const std::string& source) {
  if (source.find("#version 310 es") == kNowhere || source.find("#extension") != kNowhere) {
    return absl::InvalidArgumentError(
        "the minimum mode takes only \"#version 310 es\" shaders with no #extension");
  }
  return CheckSharedMemory(device, source);
}

// Reads the program's interface, and holds it to the context's limits, which may be below GL's.
absl::Status Inspect(Device& device, Linked& program) {
  const Driver& gl = device.gl;
  const auto count = [&](GLenum interface) {
    GLint value = 0;
    gl.glGetProgramInterfaceiv(program.name, interface, GL_ACTIVE_RESOURCES, &value);
    return value;
  };
  const auto property = [&](GLenum interface, int index, GLenum name) {
    GLint value = 0;
    gl.glGetProgramResourceiv(program.name, interface, index, 1, &name, 1, nullptr, &value);
    return value;
  };
  for (int i = 0; i < count(GL_SHADER_STORAGE_BLOCK); ++i) {
    program.bindings =
        std::max(program.bindings, property(GL_SHADER_STORAGE_BLOCK, i, GL_BUFFER_BINDING) + 1);
  }
  if (const int uniforms = count(GL_UNIFORM); uniforms > 0) {
    const GLint type = property(GL_UNIFORM, 0, GL_TYPE);
    program.signed_uniform = type == GL_INT_VEC4;
    program.uniform_location = property(GL_UNIFORM, 0, GL_LOCATION);
    program.uniforms.resize(size_t{4} * property(GL_UNIFORM, 0, GL_ARRAY_SIZE));
    WEFT_RETURN_IF_ERROR(device.Check("inspecting a shader"));
    if (uniforms > 1 || program.uniform_location < 0 ||
        (type != GL_INT_VEC4 && type != GL_UNSIGNED_INT_VEC4)) {
      return absl::InvalidArgumentError(
          "the shader's uniforms must be a single uvec4 or ivec4, or one array of either");
    }
  }
  auto& size = program.group_size;
  gl.glGetProgramiv(program.name, GL_COMPUTE_WORK_GROUP_SIZE, size.data());
  WEFT_RETURN_IF_ERROR(device.Check("inspecting a shader"));

  const Limits& limits = device.info.limits;
  WEFT_RETURN_IF_ERROR(
      AtMost(size[0] * size[1] * size[2], limits.group_invocations, "invocations in a group"));
  for (int axis = 0; axis < 3; ++axis) {
    WEFT_RETURN_IF_ERROR(AtMost(size[axis], limits.group_size[axis], "invocations on one axis"));
  }
  WEFT_RETURN_IF_ERROR(AtMost(program.bindings, limits.storage_blocks, "storage bindings"));
  WEFT_RETURN_IF_ERROR(AtMost(std::ssize(program.uniforms), limits.uniform_words, "uniform words"));
  return device.info.minimum ? CheckIsCore(device, program.source) : absl::OkStatus();
}

absl::Status LoadOrBuild(Device& device, Linked& program) {
  // The disk cache shrugs off its own errors, which must not include those of earlier calls.
  WEFT_RETURN_IF_ERROR(device.Check("a GL call"));
  const bool on_disk = !device.options.program_cache.empty();
  if (on_disk && LoadProgram(device, program.name, program.source)) {
    ++device.statistics.programs_from_disk;
    return Inspect(device, program);
  }
  if (on_disk) {
    device.gl.glProgramParameteri(program.name, GL_PROGRAM_BINARY_RETRIEVABLE_HINT, GL_TRUE);
  }
  ++device.statistics.compiles;
  WEFT_RETURN_IF_ERROR(Build(device, program.name, program.source));
  if (on_disk) SaveProgram(device, program.name, program.source);
  return Inspect(device, program);
}

}  // namespace

struct Linker::Programs {
  // Each key views its program's own source.
  std::unordered_map<std::string_view, std::shared_ptr<Linked>> by_source;
};

Linker::Linker(Device& device) : device_(device), programs_(new Programs) {}

Linker::~Linker() {
  for (const auto& [source, program] : programs_->by_source) {
    program->device = nullptr;
    device_.Dispose([&gl = device_.gl, name = program->name] { gl.glDeleteProgram(name); });
  }
}

absl::StatusOr<std::shared_ptr<const Linked>> Linker::Get(std::string_view source) {
  auto& by_source = programs_->by_source;
  if (const auto found = by_source.find(source); found != by_source.end()) return found->second;
  auto program = std::make_shared<Linked>();
  program->device = &device_;
  program->source = source;
  program->name = device_.gl.glCreateProgram();
  if (absl::Status status = LoadOrBuild(device_, *program); !status.ok()) {
    device_.gl.glDeleteProgram(program->name);
    return status;
  }
  by_source.emplace(program->source, program);
  return program;
}

}  // namespace weft::gles::internal
