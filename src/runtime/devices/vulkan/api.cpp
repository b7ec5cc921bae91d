#include "runtime/devices/vulkan/api.h"

#include <algorithm>
#include <string>

#include "support/error.h"
#include "support/os/library.h"

namespace ly::runtime::vulkan {
namespace {

std::string meaning_of(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "the device is out of memory";
    case VK_ERROR_TOO_MANY_OBJECTS: return "the driver allows no more allocations";
    case VK_ERROR_INITIALIZATION_FAILED: return "the driver could not set it up";
    case VK_ERROR_LAYER_NOT_PRESENT: return "a layer that was asked for is not installed";
    case VK_ERROR_INCOMPATIBLE_DRIVER: return "no driver is installed";
    case VK_ERROR_DEVICE_LOST:
      return "the device was lost, as happens when a kernel reaches outside its arrays or runs "
             "longer than the driver allows";
    default: return strf("VkResult {}", static_cast<int>(result));
  }
}

#ifdef __APPLE__
// MoltenVK also serves without a loader. The system does not search Homebrew's folders.
constexpr const char* kLibraries[] = {"libvulkan.1.dylib", "/usr/local/lib/libvulkan.1.dylib",
                                      "/opt/homebrew/lib/libMoltenVK.dylib",
                                      "/usr/local/lib/libMoltenVK.dylib", "libMoltenVK.dylib"};
#elif defined(_WIN32)
constexpr const char* kLibraries[] = {"vulkan-1.dll"};
#else
constexpr const char* kLibraries[] = {"libvulkan.so.1"};
#endif

Api load() {
  void* library = nullptr;
  for (const char* name : kLibraries) {
    if (library == nullptr) library = open_library(name);
  }
  void* entry = library != nullptr ? find_symbol(library, "vkGetInstanceProcAddr") : nullptr;
  if (entry == nullptr) {
    throw Error(ErrorKind::state, strf("the Vulkan loader cannot be opened: {}", library_error()));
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
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  const auto enumerate = reinterpret_cast<PFN_vkEnumerateInstanceExtensionProperties>(
      find("vkEnumerateInstanceExtensionProperties"));
  const auto offered = list_of<VkExtensionProperties>([&](auto... list) {
    check(enumerate(nullptr, list...), "vkEnumerateInstanceExtensionProperties");
  });
  // Unless it is asked, the loader hides drivers that stand on another API, as MoltenVK does.
  const char* const portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  if (std::ranges::any_of(offered, [&](const VkExtensionProperties& each) {
        return std::string_view(each.extensionName) == portability;
      })) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability;
  }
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
  const bool lacks_memory = result == VK_ERROR_OUT_OF_HOST_MEMORY ||
                            result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
                            result == VK_ERROR_TOO_MANY_OBJECTS;
  throw Error(lacks_memory ? ErrorKind::memory : ErrorKind::state,
              strf("{} failed: {}", what, meaning_of(result)));
}

}  // namespace ly::runtime::vulkan
