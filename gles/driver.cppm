module;

#include "gles/entry_points.h"

export module weft.gles.driver;

export namespace weft::gles {

// The boundary that every EGL and GL call of weft's crosses. Each member starts as the system's
// function of that name; replace some to trace calls or to inject faults.
struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is a declarator.
#define WEFT_DECLARE(name) decltype(&::name) name = ::name;
  WEFT_GLES_ENTRY_POINTS(WEFT_DECLARE)
#undef WEFT_DECLARE

  // An extension's function, which may be called only if the extension is advertised.
  template <class Pointer>
  Pointer Find(const char* name) const {
    return reinterpret_cast<Pointer>(eglGetProcAddress(name));
  }
};

}  // namespace weft::gles
