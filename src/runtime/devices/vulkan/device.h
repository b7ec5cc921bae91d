#pragma once

#include <memory>
#include <vector>

#include "runtime/device.h"

namespace ly::runtime::vulkan {

// These serve `Backend::metal` too.
std::vector<DeviceDescription> list_devices(Backend backend);
std::unique_ptr<Device> open_device(Backend backend);

}  // namespace ly::runtime::vulkan
