#pragma once

#include <cstdint>
#include <vector>

#include "runtime/device.h"
#include "runtime/devices/vulkan/api.h"

namespace ly::runtime::vulkan {

/// A physical device that can run our shaders.
struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  DeviceDescription description;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  std::int64_t largest_allocation = 0;
  std::uint32_t queue_family = 0;
  std::uint32_t timestamp_bits = 0;  ///< 0 without timestamps.
  /// Left to itself, the driver might give a shader subgroups of another size than `subgroup_size`.
  bool subgroups_vary = false;
  /// Those that every logical device must enable.
  std::vector<const char*> required_extensions;
};

/// The fastest kind first, or only the one whose number in the driver's order is
/// `TI_VISIBLE_DEVICE`. Throws `Error`, of kind `state`, when there is none.
std::vector<Adapter> adapters(Backend backend = Backend::vulkan);

/// Makes a logical device with one queue, and the features that the description promises.
VkDevice create_device(const Adapter& adapter);

}  // namespace ly::runtime::vulkan
