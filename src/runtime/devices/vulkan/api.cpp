#include "runtime/devices/vulkan/api.h"

#include <dlfcn.h>

#include <string>

#include "support/error.h"

namespace ly::runtime::vulkan {
namespace {

std::string meaning_of(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "the device is out of memory";
    case VK_ERROR_INITIALIZATION_FAILED: return "the driver could not set it up";
    case VK_ERROR_LAYER_NOT_PRESENT: return "a layer that was asked for is not installed";
    case VK_ERROR_INCOMPATIBLE_DRIVER: return "no driver is installed";
    case VK_ERROR_DEVICE_LOST:
      return "the device was lost, as happens when a kernel reaches outside its arrays or runs "
             "longer than the driver allows";
    default: return strf("VkResult {}", static_cast<int>(result));
  }
}

Api load() {
  void* library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "vkGetInstanceProcAddr") : nullptr;
  if (entry == nullptr) {
    throw Error(ErrorKind::state, strf("the Vulkan loader cannot be opened: {}", dlerror()));
  }
  Api vk;
  const auto find = [&](const char* name) {
    const PFN_vkVoidFunction function =
        reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry)(vk.instance, name);
    if (function == nullptr) {
      throw Error(ErrorKind::state, strf("the Vulkan loader is too old: it has no {}", name));
    }
    return function;
  };
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "Liangyi",
                                      .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find("vkCreateInstance"));
  check(create(&info, nullptr, &vk.instance), "vkCreateInstance");
#define LY_VULKAN(name) vk.name = reinterpret_cast<PFN_vk##name>(find("vk" #name));
#include "runtime/devices/vulkan/functions.def"
#undef LY_VULKAN
  return vk;
}

}  // namespace

const Api& api() {
  static const Api loaded = load();
  return loaded;
}

void check(VkResult result, std::string_view what) {
  if (result >= VK_SUCCESS) return;
  const bool lacks_memory =
      result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY;
  throw Error(lacks_memory ? ErrorKind::memory : ErrorKind::state,
              strf("{} failed: {}", what, meaning_of(result)));
}

}  // namespace ly::runtime::vulkan
