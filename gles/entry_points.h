#ifndef WEFT_GLES_ENTRY_POINTS_H_
#define WEFT_GLES_ENTRY_POINTS_H_

#define EGL_NO_X11

#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl31.h>
// This one needs the types of the one above.
#include <GLES2/gl2ext.h>

// Applies X to every EGL and GL function that weft links. Those of extensions come from
// eglGetProcAddress.
// clang-format off
#define WEFT_GLES_ENTRY_POINTS(X)                                                                 \
  X(eglBindAPI) X(eglChooseConfig) X(eglCreateContext) X(eglCreatePbufferSurface)                 \
  X(eglDestroyContext) X(eglDestroySurface) X(eglGetCurrentContext) X(eglGetCurrentDisplay)       \
  X(eglGetCurrentSurface) X(eglGetDisplay) X(eglGetError) X(eglGetProcAddress) X(eglInitialize)   \
  X(eglMakeCurrent) X(eglQueryAPI) X(eglQueryString)                                              \
  X(glGetError) X(glGetInteger64i_v) X(glGetInteger64v) X(glGetIntegeri_v) X(glGetIntegerv)       \
  X(glGetString)                                                                                  \
  X(glBindBuffer) X(glBindBufferBase) X(glBindBufferRange) X(glBufferData) X(glCopyBufferSubData) \
  X(glDeleteBuffers) X(glGenBuffers) X(glGetBufferParameteri64v) X(glIsBuffer)                    \
  X(glMapBufferRange) X(glUnmapBuffer)                                                            \
  X(glAttachShader) X(glCompileShader) X(glCreateProgram) X(glCreateShader) X(glDeleteProgram)    \
  X(glDeleteShader) X(glDetachShader) X(glGetProgramBinary) X(glGetProgramInfoLog)                \
  X(glGetProgramInterfaceiv) X(glGetProgramResourceiv) X(glGetProgramiv) X(glGetShaderInfoLog)    \
  X(glGetShaderiv) X(glLinkProgram) X(glProgramBinary) X(glProgramParameteri) X(glShaderSource)   \
  X(glDispatchCompute) X(glMemoryBarrier) X(glUniform4iv) X(glUniform4uiv) X(glUseProgram)        \
  X(glClientWaitSync) X(glDeleteSync) X(glFenceSync) X(glFlush)                                   \
  X(glBeginQuery) X(glDeleteQueries) X(glEndQuery) X(glGenQueries)
// clang-format on

#endif  // WEFT_GLES_ENTRY_POINTS_H_
