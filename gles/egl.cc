module;

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "gles/entry_points.h"

module weft.gles.egl;

namespace weft::gles::internal {
namespace {

std::vector<Route> DeviceRoutes(const Driver& driver) {
  const auto list = driver.Find<PFNEGLQUERYDEVICESEXTPROC>("eglQueryDevicesEXT");
  const auto describe = driver.Find<PFNEGLQUERYDEVICESTRINGEXTPROC>("eglQueryDeviceStringEXT");
  EGLint count = 0;
  if (list == nullptr || describe == nullptr || !list(0, nullptr, &count) || count == 0) return {};
  std::vector<EGLDeviceEXT> devices(count);
  if (!list(count, devices.data(), &count)) return {};
  std::vector<Route> routes;
  routes.reserve(count);
  for (int i = 0; i < count; ++i) {
    routes.push_back({absl::StrCat("EGL device ", i), EGL_PLATFORM_DEVICE_EXT, devices[i],
                      HasWord(describe(devices[i], EGL_EXTENSIONS), "EGL_MESA_device_software")});
  }
  return routes;
}

EGLDisplay OpenDisplay(const Driver& driver, const Route& route) {
  if (route.platform == 0) return driver.eglGetDisplay(EGL_DEFAULT_DISPLAY);
  const auto open = driver.Find<PFNEGLGETPLATFORMDISPLAYEXTPROC>("eglGetPlatformDisplayEXT");
  return open == nullptr ? EGL_NO_DISPLAY : open(route.platform, route.native, nullptr);
}

// EGL may give exactly the version that is asked for, so 3.1 is named wherever it can be. The last
// attempts leave that out, and find the version of a driver that is too old.
EGLContext CreateEsContext(const Driver& driver, EGLDisplay display, EGLConfig config,
                           bool robust) {
  for (const bool names_minor : {true, false}) {
    for (const bool notifies : {true, false}) {
      if (notifies && !robust) continue;
      std::vector<EGLint> attributes = {EGL_CONTEXT_CLIENT_VERSION, 3};
      if (names_minor) attributes.insert(attributes.end(), {EGL_CONTEXT_MINOR_VERSION, 1});
      if (notifies) {
        attributes.insert(attributes.end(), {EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY_EXT,
                                             EGL_LOSE_CONTEXT_ON_RESET_EXT});
      }
      attributes.push_back(EGL_NONE);
      EGLContext context =
          driver.eglCreateContext(display, config, EGL_NO_CONTEXT, attributes.data());
      if (context != EGL_NO_CONTEXT) return context;
    }
  }
  return EGL_NO_CONTEXT;
}

}  // namespace

bool HasWord(const char* list, std::string_view word) {
  return list != nullptr &&
         absl::StrCat(" ", list, " ").find(absl::StrCat(" ", word, " ")) != std::string::npos;
}

std::vector<Route> FindRoutes(const Driver& driver) {
  const char* extensions = driver.eglQueryString(EGL_NO_DISPLAY, EGL_EXTENSIONS);
  std::vector<Route> routes;
  if (HasWord(extensions, "EGL_EXT_platform_device")) routes = DeviceRoutes(driver);
  if (HasWord(extensions, "EGL_MESA_platform_surfaceless")) {
    routes.push_back({"surfaceless platform", EGL_PLATFORM_SURFACELESS_MESA});
  }
  routes.push_back({"default display"});
  std::ranges::stable_partition(routes, [](const Route& route) { return !route.software; });
  return routes;
}

EglBinding CurrentBinding(const Driver& driver) {
  return {driver.eglGetCurrentDisplay(), driver.eglGetCurrentContext(),
          driver.eglGetCurrentSurface(EGL_DRAW), driver.eglGetCurrentSurface(EGL_READ)};
}

absl::StatusOr<EglBinding> CreateContext(const Driver& driver, const Route& route, bool robust) {
  EglBinding made{.display = OpenDisplay(driver, route)};
  if (made.display == EGL_NO_DISPLAY) return absl::UnavailableError("no display");
  if (!driver.eglInitialize(made.display, nullptr, nullptr)) {
    return EglFailure("eglInitialize", driver.eglGetError());
  }
  const char* extensions = driver.eglQueryString(made.display, EGL_EXTENSIONS);
  const bool surfaceless = HasWord(extensions, "EGL_KHR_surfaceless_context");

  EGLConfig config = EGL_NO_CONFIG_KHR;
  if (!surfaceless || !HasWord(extensions, "EGL_KHR_no_config_context")) {
    // Left out, the surface type would ask for windows.
    const EGLint wanted[] = {EGL_RENDERABLE_TYPE, EGL_OPENGL_ES3_BIT, EGL_SURFACE_TYPE,
                             surfaceless ? 0 : EGL_PBUFFER_BIT, EGL_NONE};
    EGLint count = 0;
    if (!driver.eglChooseConfig(made.display, wanted, &config, 1, &count) || count == 0) {
      return absl::UnavailableError("no configuration for OpenGL ES 3");
    }
  }

  const EGLenum callers_api = driver.eglQueryAPI();
  driver.eglBindAPI(EGL_OPENGL_ES_API);
  made.context =
      CreateEsContext(driver, made.display, config,
                      robust && HasWord(extensions, "EGL_EXT_create_context_robustness"));
  const EGLint error = driver.eglGetError();
  if (callers_api != EGL_NONE) driver.eglBindAPI(callers_api);
  if (made.context == EGL_NO_CONTEXT) return EglFailure("eglCreateContext", error);
  if (surfaceless) return made;

  const EGLint one_pixel[] = {EGL_WIDTH, 1, EGL_HEIGHT, 1, EGL_NONE};
  made.draw = made.read = driver.eglCreatePbufferSurface(made.display, config, one_pixel);
  if (made.draw != EGL_NO_SURFACE) return made;
  absl::Status failure = EglFailure("eglCreatePbufferSurface", driver.eglGetError());
  DestroyContext(driver, made);
  return failure;
}

void DestroyContext(const Driver& driver, const EglBinding& binding) {
  if (binding.draw != EGL_NO_SURFACE) driver.eglDestroySurface(binding.display, binding.draw);
  driver.eglDestroyContext(binding.display, binding.context);
}

absl::Status EglFailure(std::string_view call, EGLint error) {
  constexpr const char* kNames[] = {"SUCCESS",       "NOT_INITIALIZED",     "BAD_ACCESS",
                                    "BAD_ALLOC",     "BAD_ATTRIBUTE",       "BAD_CONFIG",
                                    "BAD_CONTEXT",   "BAD_CURRENT_SURFACE", "BAD_DISPLAY",
                                    "BAD_MATCH",     "BAD_NATIVE_PIXMAP",   "BAD_NATIVE_WINDOW",
                                    "BAD_PARAMETER", "BAD_SURFACE",         "CONTEXT_LOST"};
  const bool known = error >= EGL_SUCCESS && error <= EGL_CONTEXT_LOST;
  return absl::UnavailableError(absl::StrCat(
      call, " failed with EGL_", known ? kNames[error - EGL_SUCCESS] : absl::StrCat(error)));
}

}  // namespace weft::gles::internal
