// Leads from a back end to its driver.

#include "runtime/device.h"
#include "runtime/devices/cuda/device.h"
#include "runtime/devices/opengl/device.h"
#include "runtime/devices/vulkan/device.h"
#include "support/error.h"

namespace ly::runtime {
namespace {

[[noreturn]] void no_devices(Backend backend) {
  throw Error(ErrorKind::state, strf("the {} back end has no devices", name_of(backend)));
}

}  // namespace

std::vector<DeviceDescription> list_devices(Backend backend) {
  switch (backend) {
    case Backend::metal:
    case Backend::vulkan: return vulkan::list_devices(backend);
    case Backend::opengl: return opengl::list_devices();
    case Backend::cuda: return cuda::list_devices();
    default: no_devices(backend);
  }
}

std::unique_ptr<Device> open_device(Backend backend) {
  switch (backend) {
    case Backend::metal:
    case Backend::vulkan: return vulkan::open_device(backend);
    case Backend::opengl: return opengl::open_device();
    case Backend::cuda: return cuda::open_device();
    default: no_devices(backend);
  }
}

}  // namespace ly::runtime
