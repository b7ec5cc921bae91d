#include "runtime/devices/opengl/context.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "runtime/devices/shader_device.h"
#include "support/error.h"
#include "support/os/library.h"
#include "support/os/pages.h"

namespace ly::runtime::opengl {
namespace {

#ifdef _WIN32
constexpr const char* kLibrary = "libEGL.dll";
#else
constexpr const char* kLibrary = "libEGL.so.1";
#endif

Api load() {
  void* library = open_library(kLibrary);
  void* entry = library != nullptr ? find_symbol(library, "eglGetProcAddress") : nullptr;
  if (entry == nullptr)
    throw Error(ErrorKind::state, strf("EGL cannot be opened: {}", library_error()));
  const auto find = [&](const char* name) {
    const auto function = reinterpret_cast<PFNEGLGETPROCADDRESSPROC>(entry)(name);
    if (function == nullptr) {
      throw Error(ErrorKind::state, strf("no EGL driver is installed that has {}", name));
    }
    return function;
  };
  Api gl;
  // NOLINTNEXTLINE(bugprone-macro-parentheses): it is a type.
#define LY_GL(name, type) gl.name = reinterpret_cast<type>(find(#name));
#include "runtime/devices/opengl/functions.def"
#undef LY_GL
  return gl;
}

int number(GLenum name) {
  GLint value = 0;
  api().glGetIntegerv(name, &value);
  return value;
}

int number_for_x(GLenum name) {
  GLint value = 0;
  api().glGetIntegeri_v(name, 0, &value);
  return value;
}

std::string text(const GLubyte* characters) {
  return characters != nullptr ? reinterpret_cast<const char*>(characters) : "";
}

Adapter describe(EGLDisplay display) {
  const Api& gl = api();
  const Context context(display);
  std::set<std::string> extensions;
  for (int i = number(GL_NUM_EXTENSIONS); i-- > 0;) {
    extensions.insert(text(gl.glGetStringi(GL_EXTENSIONS, static_cast<GLuint>(i))));
  }
  Adapter adapter{.display = display};
  gl.glGetInteger64v(GL_MAX_SHADER_STORAGE_BLOCK_SIZE, &adapter.largest_binding);
  adapter.largest_binding = std::min<std::int64_t>(adapter.largest_binding, INT32_MAX);

  DeviceDescription& device = adapter.description;
  device.max_buffer_bytes = adapter.largest_binding;
  device.name = text(gl.glGetString(GL_RENDERER));
  device.driver = "OpenGL " + text(gl.glGetString(GL_VERSION));
  device.is_software = device.name.find("llvmpipe") != std::string::npos ||
                       device.name.find("softpipe") != std::string::npos;
  device.max_blocks = std::min(number_for_x(GL_MAX_COMPUTE_WORK_GROUP_COUNT), 1 << 20);
  // A device that does not tell its memory shares the host's.
  constexpr GLenum kDedicatedKibibytes = 0x9047;
  device.memory_bytes = extensions.contains("GL_NVX_gpu_memory_info")
                            ? std::int64_t{1024} * number(kDedicatedKibibytes)
                            : physical_memory_bytes();

  GridTarget& target = device.target;
  target.backend = Backend::opengl;
  target.version = std::min(number(GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS),
                            number(GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS));
  if (extensions.contains("GL_ARB_gpu_shader_int64")) target.extensions |= kInt64;
  target.max_block_size = std::min(number(GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS),
                                   number_for_x(GL_MAX_COMPUTE_WORK_GROUP_SIZE));
  target.max_shared_bytes = number(GL_MAX_COMPUTE_SHARED_MEMORY_SIZE);
  if (extensions.contains("GL_NV_shader_atomic_float")) {
    target.extensions |= kAtomicAddF32 | kSharedAtomicAddF32;
  }
  if (extensions.contains("GL_NV_shader_atomic_int64")) target.extensions |= kAtomic64;
  if (extensions.contains("GL_NV_shader_atomic_float64")) target.extensions |= kAtomicAddF64;
  complete(device);
  check("describing the device");
  return adapter;
}

}  // namespace

const Api& api() {
  static const Api loaded = load();
  return loaded;
}

void check(std::string_view doing) {
  const GLenum problem = api().glGetError();
  if (problem == GL_OUT_OF_MEMORY) {
    throw Error(ErrorKind::memory, strf("OpenGL ran out of memory while {}", doing));
  }
  if (problem != GL_NO_ERROR) {
    throw Error(ErrorKind::state, strf("OpenGL gave error {:#x} while {}", problem, doing));
  }
}

// The display is never terminated, as others in the process may have the same one.
Context::Context(EGLDisplay display) : display_(display) {
  const Api& gl = api();
  const auto require = [&](bool succeeded, std::string_view what) {
    if (succeeded) return;
    const EGLint problem = gl.eglGetError();
    if (context_ != EGL_NO_CONTEXT) gl.eglDestroyContext(display_, context_);
    throw Error(ErrorKind::state, strf("EGL cannot {} (error {:#x})", what, problem));
  };
  require(gl.eglInitialize(display, nullptr, nullptr) != 0, "start its driver");
  require(gl.eglBindAPI(EGL_OPENGL_API) != 0, "offer desktop OpenGL");
  const std::array<EGLint, 7> wishes = {EGL_CONTEXT_MAJOR_VERSION,
                                        4,
                                        EGL_CONTEXT_MINOR_VERSION,
                                        3,
                                        EGL_CONTEXT_OPENGL_PROFILE_MASK,
                                        EGL_CONTEXT_OPENGL_CORE_PROFILE_BIT,
                                        EGL_NONE};
  context_ = gl.eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, wishes.data());
  require(context_ != EGL_NO_CONTEXT, "make an OpenGL 4.3 context");
  require(gl.eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context_) != 0,
          "use a context without a window");
}

Context::~Context() {
  api().eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
  api().eglDestroyContext(display_, context_);
  api().eglReleaseThread();
}

std::vector<Adapter> adapters() {
  const Api& gl = api();
  std::vector<Adapter> fit;
  std::string problem;
  const auto consider = [&](EGLenum platform, void* device) {
    try {
      const Adapter adapter = describe(gl.eglGetPlatformDisplayEXT(platform, device, nullptr));
      const auto rank = [](const Adapter& each) { return each.description.is_software; };
      fit.insert(std::ranges::upper_bound(fit, rank(adapter), {}, rank), adapter);
    } catch (const Error& error) {
      if (problem.empty()) problem = error.what();
    }
  };
  std::array<EGLDeviceEXT, 32> devices{};
  EGLint count = 0;
  gl.eglQueryDevicesEXT(devices.size(), devices.data(), &count);
  for (EGLint i = 0; i < count; ++i) consider(EGL_PLATFORM_DEVICE_EXT, devices[i]);
  if (fit.empty()) consider(EGL_PLATFORM_SURFACELESS_MESA, EGL_DEFAULT_DISPLAY);
  if (fit.empty()) throw Error(ErrorKind::state, problem);
  return fit;
}

}  // namespace ly::runtime::opengl
