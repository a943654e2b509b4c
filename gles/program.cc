module;

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "gles/entry_points.h"
#include "tensor/status_macros.h"

module weft.gles.program;

import weft.gles.device;
import weft.gles.linker;

namespace weft::gles {
namespace {

using internal::Device;
using internal::Linked;
using internal::Linker;
using internal::Storage;

absl::Status CheckBuffers(const Context& context, const Linked& program,
                          std::span<const Binding> buffers) {
  const int most = context.limits().storage_blocks;
  if (std::ssize(buffers) < program.bindings || std::ssize(buffers) > most) {
    return absl::InvalidArgumentError(absl::StrCat("the dispatch has ", buffers.size(),
                                                   " buffers; expected ", program.bindings, " to ",
                                                   most));
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Buffer* buffer = buffers[i].buffer;
    if (buffer == nullptr || buffer->context() != context) {
      return absl::InvalidArgumentError(absl::StrCat("buffer ", i, " is not of this context"));
    }
    const Storage& storage = *buffer->storage();
    if (storage.writer || storage.readers > 0) {
      return absl::FailedPreconditionError(
          absl::StrCat("buffer ", i, " of the dispatch is mapped; unmap it first"));
    }
    WEFT_RETURN_IF_ERROR(storage.damage);
  }
  return absl::OkStatus();
}

absl::Status CheckGroups(const Groups& groups, const Limits& limits) {
  const int64_t counts[] = {groups.x, groups.y, groups.z};
  for (int axis = 0; axis < 3; ++axis) {
    if (counts[axis] >= 0 && counts[axis] <= limits.group_count[axis]) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "the dispatch has ", counts[axis], " groups on axis ", axis, "; expected 0 to ",
        limits.group_count[axis], " (GL_MAX_COMPUTE_WORK_GROUP_COUNT)"));
  }
  return absl::OkStatus();
}

// The words that are not given are 0.
void SetUniforms(const Device& device, const Linked& program, std::span<const uint32_t> words) {
  std::vector<uint32_t>& held = program.uniforms;
  if (held.empty()) return;
  words = words.first(std::min(words.size(), held.size()));
  const std::span<uint32_t> rest = std::span(held).subspan(words.size());
  if (std::exchange(program.uniforms_set_at, device.errors()) == device.errors() &&
      std::equal(words.begin(), words.end(), held.begin()) &&
      std::ranges::count(rest, 0u) == std::ssize(rest)) {
    return;
  }
  std::ranges::copy(words, held.begin());
  std::ranges::fill(rest, 0);
  const Driver& gl = device.gl;
  const auto vectors = static_cast<GLsizei>(held.size() / 4);
  if (program.signed_uniform) {
    gl.glUniform4iv(program.uniform_location, vectors, reinterpret_cast<GLint*>(held.data()));
  } else {
    gl.glUniform4uiv(program.uniform_location, vectors, held.data());
  }
}

}  // namespace

absl::StatusOr<Program> Program::Compile(const Context& context, std::string_view source) {
  Program program;
  WEFT_RETURN_IF_ERROR(context.Batch([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(program.linked_, context.device().Part<Linker>().Get(source));
    return absl::OkStatus();
  }));
  return program;
}

absl::Status Dispatch(const Context& context, const Program& program,
                      std::span<const Binding> buffers, std::span<const uint32_t> uniforms,
                      const Groups& groups) {
  return context.Batch([&] {
    Device& device = context.device();
    if (!program || program.linked().device != &device) {
      return absl::InvalidArgumentError("the program was not compiled for this context");
    }
    const Linked& linked = program.linked();
    WEFT_RETURN_IF_ERROR(CheckBuffers(context, linked, buffers));
    WEFT_RETURN_IF_ERROR(CheckGroups(groups, context.limits()));
    if (groups.x == 0 || groups.y == 0 || groups.z == 0) return absl::OkStatus();

    int64_t depends_on = 0;
    for (int i = 0; const Binding& binding : buffers) {
      const Storage& storage = *binding.buffer->storage();
      depends_on = std::max(depends_on, binding.written ? storage.used_at : storage.written_at);
      device.BindStorage(i++, storage.name);
    }
    device.Barrier(GL_SHADER_STORAGE_BARRIER_BIT, depends_on);
    device.UseProgram(linked.name);
    SetUniforms(device, linked, uniforms);
    device.gl.glDispatchCompute(groups.x, groups.y, groups.z);

    ++device.statistics.dispatches;
    const int64_t now = device.Tick();
    for (const Binding& binding : buffers) {
      Storage& storage = *binding.buffer->storage();
      storage.used_at = now;
      if (binding.written) storage.written_at = now;
    }
    device.Stay(true);
    return absl::OkStatus();
  });
}

}  // namespace weft::gles
