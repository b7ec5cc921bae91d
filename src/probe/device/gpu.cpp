#include "probe/device/gpu.h"

namespace ly::probe {

std::string Devices::why_none() const {
  std::string text;
  for (const std::string& problem : problems) text += (text.empty() ? "" : "; ") + problem;
  return text;
}

Devices find_devices() { return {{}, {"this build of the probe drives neither CUDA nor Vulkan"}}; }

}  // namespace ly::probe
