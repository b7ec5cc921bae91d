// Stands in for cuda.cpp and vulkan.cpp in liangyi-probe-cpu. A driver needs the system's C
// library.

#include <stdexcept>

#include "probe/device/gpu.h"

namespace ly::probe {
namespace {

constexpr const char* kReason = "this static program loads no driver, but liangyi-probe does";

}  // namespace

void add_cuda_devices(Devices&) { throw std::runtime_error(kReason); }
void add_vulkan_devices(Devices&) { throw std::runtime_error(kReason); }

}  // namespace ly::probe
