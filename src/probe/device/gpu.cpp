#include "probe/device/gpu.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "support/format.h"

namespace ly::probe {

std::string Devices::why_none() const {
  std::string text;
  for (const std::string& problem : problems) text += (text.empty() ? "" : "; ") + problem;
  return text;
}

Devices find_devices() {
  Devices devices;
  for (const auto& [name, add] :
       {std::pair{"CUDA", &add_cuda_devices}, {"Vulkan", &add_vulkan_devices}}) {
    try {
      add(devices);
    } catch (const std::exception& error) {
      devices.problems.push_back(strf("{}: {}", name, error.what()));
    }
  }
  const auto is_software = [](const auto& gpu) { return gpu->info().is_software; };
  if (!std::ranges::all_of(devices.found, is_software)) std::erase_if(devices.found, is_software);
  return devices;
}

}  // namespace ly::probe
