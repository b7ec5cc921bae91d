// Leads from a back end to its driver.

#include "runtime/device.h"
#include "runtime/devices/opengl/device.h"
#include "runtime/devices/vulkan/device.h"
#include "support/error.h"

namespace ly::runtime {
namespace {

[[noreturn]] void not_built(Backend backend) {
  throw Error(ErrorKind::state, strf("this build has no {} back end", name_of(backend)));
}

}  // namespace

std::vector<DeviceDescription> list_devices(Backend backend) {
  switch (backend) {
    case Backend::vulkan: return vulkan::list_devices();
    case Backend::opengl: return opengl::list_devices();
    default: not_built(backend);
  }
}

std::unique_ptr<Device> open_device(Backend backend) {
  switch (backend) {
    case Backend::vulkan: return vulkan::open_device();
    case Backend::opengl: return opengl::open_device();
    default: not_built(backend);
  }
}

}  // namespace ly::runtime
