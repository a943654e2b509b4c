module;

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "gles/entry_points.h"

module weft.tests.gles.spy;

import weft.tensor.status;

namespace weft::gles {
namespace {

Spy* spy = nullptr;

template <auto kMember>
const char* name_of = nullptr;

}  // namespace

struct Hooks {
  static bool Fails(std::string_view name) {
    if (spy->failed() || !name.starts_with(spy->prefix_) || name.starts_with("glDelete"))
      return false;
    if (spy->skip_-- > 0) return false;
    spy->prefix_.clear();
    spy->pending_error_ = spy->error_;
    return true;
  }

  // `first` is the call's first argument, and `result` what it returned.
  static void Record(std::string_view name, uintptr_t first, uintptr_t result) {
    if (name == "glDispatchCompute") spy->trace_.push_back("dispatch");
    if (name == "glCopyBufferSubData") spy->trace_.push_back("copy");
    if (name == "glMapBufferRange") spy->trace_.push_back("map");
    if (name == "glMemoryBarrier") {
      spy->trace_.push_back(first == GL_SHADER_STORAGE_BARRIER_BIT  ? "storage"
                            : first == GL_BUFFER_UPDATE_BARRIER_BIT ? "update"
                                                                    : "other");
    }
    if (name.starts_with("glCreate") || name == "glFenceSync" || name == "eglCreateContext") {
      spy->objects_ += result != 0;
    }
    if (name.starts_with("glGen")) ++spy->objects_;
    if (name.starts_with("glDelete") || name == "eglDestroyContext") spy->objects_ -= first != 0;
  }

  template <auto kMember, class Result, class... Arguments>
  static Result Call(Arguments... arguments) {
    const auto bits = [](auto value, auto...) {
      if constexpr (std::is_pointer_v<decltype(value)>) {
        return reinterpret_cast<uintptr_t>(value);
      } else {
        return static_cast<uintptr_t>(value);
      }
    };
    const std::string_view name = name_of<kMember>;
    if (Fails(name)) {
      // A failed unmap still ends the mapping.
      if (name == "glUnmapBuffer") (Driver{}.*kMember)(arguments...);
      return Result();
    }
    if constexpr (std::is_void_v<Result>) {
      (Driver{}.*kMember)(arguments...);
      Record(name, bits(arguments..., 0), 0);
    } else {
      const Result result = (Driver{}.*kMember)(arguments...);
      Record(name, bits(arguments..., 0), bits(result));
      return result;
    }
  }

  template <auto kMember, class Result, class... Arguments>
  static void Install(const char* name, Result (*&entry)(Arguments...)) {
    name_of<kMember> = name;
    entry = Call<kMember, Result, Arguments...>;
  }

  static GLenum GetError() {
    const GLenum error = std::exchange(spy->pending_error_, GL_NO_ERROR);
    return error != GL_NO_ERROR ? error : glGetError();
  }
};

Spy::Spy() {
  spy = this;
#define WEFT_INSTALL(name) Hooks::Install<&Driver::name>(#name, driver.name);
  WEFT_GLES_ENTRY_POINTS(WEFT_INSTALL)
#undef WEFT_INSTALL
  driver.glGetError = Hooks::GetError;
  // A thread calls these as it ends, when there may be no spy.
  driver.eglGetCurrentContext = eglGetCurrentContext;
  driver.eglMakeCurrent = eglMakeCurrent;
}

Spy::~Spy() { spy = nullptr; }

void Spy::Fail(std::string_view prefix, uint32_t error, int64_t skip) {
  prefix_ = prefix;
  error_ = error;
  skip_ = skip;
}

std::string Spy::TakeTrace() { return absl::StrJoin(std::exchange(trace_, {}), " "); }

}  // namespace weft::gles
