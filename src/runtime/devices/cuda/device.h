#pragma once

#include <memory>
#include <vector>

#include "runtime/device.h"

namespace ly::runtime::cuda {

std::vector<DeviceDescription> list_devices();
std::unique_ptr<Device> open_device();

}  // namespace ly::runtime::cuda
