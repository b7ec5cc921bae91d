#pragma once

// Vulkan's loader, opened at run time. This header is large, so few files include it.

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace ly::runtime::vulkan {

/// The process's one instance, and the functions of functions.def, which suit all of its devices.
struct Api {
  VkInstance instance = VK_NULL_HANDLE;

#define LY_VULKAN(name) PFN_vk##name name = nullptr;
#include "runtime/devices/vulkan/functions.def"
#undef LY_VULKAN
};

/// Throws `Error`, of kind `state`, that says why there is no Vulkan 1.2 here.
const Api& api();

/// Throws `Error`, of kind `memory` or `state`, if the call named `what` failed.
void check(VkResult result, std::string_view what);

/// Calls one of Vulkan's functions that first count and then fill a list.
template <class T, class Ask>
std::vector<T> list_of(const Ask& ask) {
  std::uint32_t count = 0;
  ask(&count, static_cast<T*>(nullptr));
  std::vector<T> items(count);
  ask(&count, items.data());
  items.resize(count);
  return items;
}

}  // namespace ly::runtime::vulkan
