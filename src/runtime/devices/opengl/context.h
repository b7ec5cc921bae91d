#pragma once

// OpenGL through EGL, opened at run time. It needs no window and no display server.

#define EGL_NO_X11
#define EGL_EGL_PROTOTYPES 0
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glcorearb.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/device.h"

namespace ly::runtime::opengl {

struct Api {
#define LY_GL(name, type) type name = nullptr;
#include "runtime/devices/opengl/functions.def"
#undef LY_GL
};

/// Throws `Error`, of kind `state`, that says why there is no EGL here.
const Api& api();

/// Throws `Error`, of kind `memory` or `state`, if a call has failed since the last check.
void check(std::string_view doing);

/// An OpenGL 4.3 context, which is current on the thread that makes it for as long as it lives.
class Context {
 public:
  /// Throws `Error`, of kind `state`.
  explicit Context(EGLDisplay display);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

 private:
  EGLDisplay display_;
  EGLContext context_ = EGL_NO_CONTEXT;
};

struct Adapter {
  EGLDisplay display = EGL_NO_DISPLAY;
  DeviceDescription description;
  std::int64_t largest_binding = 0;
};

/// Those that have compute shaders, hardware first. Needs a thread that has no context. Throws
/// `Error`, of kind `state`, when there is none.
std::vector<Adapter> adapters();

}  // namespace ly::runtime::opengl
