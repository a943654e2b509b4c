// Finding displays, and making contexts on them with no window.
module;

#include <string>
#include <string_view>
#include <vector>

#include "gles/entry_points.h"

export module weft.gles.egl;

export import weft.gles.driver;
export import weft.tensor.status;

export namespace weft::gles::internal {

// Whether `word` is in a list separated by spaces. A null list is empty.
bool HasWord(const char* list, std::string_view word);

// A way to an EGL display.
struct Route {
  std::string name;
  EGLenum platform = 0;  // 0 for the default display.
  void* native = nullptr;
  bool software = false;
};

// Hardware devices, the surfaceless platform, the default display, then software devices.
std::vector<Route> FindRoutes(const Driver& driver);

// The arguments of eglMakeCurrent.
struct EglBinding {
  EGLDisplay display = EGL_NO_DISPLAY;
  EGLContext context = EGL_NO_CONTEXT;
  EGLSurface draw = EGL_NO_SURFACE;
  EGLSurface read = EGL_NO_SURFACE;
};

// What is current on this thread.
EglBinding CurrentBinding(const Driver& driver);

// An OpenGL ES 3 context that is not yet current.
absl::StatusOr<EglBinding> CreateContext(const Driver& driver, const Route& route, bool robust);

// The display stays initialised, since everyone in the process shares it.
void DestroyContext(const Driver& driver, const EglBinding& binding);

// Names `call` and the EGL `error` that it gave.
absl::Status EglFailure(std::string_view call, EGLint error);

}  // namespace weft::gles::internal
