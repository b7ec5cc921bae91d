// A Vulkan driver that passes calls on to lavapipe, but has the rules of others, and logs how it is
// used to standard error. STAND_IN_AS is "moltenvk", or "varying" for subgroups of several sizes.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#define MOST_ALLOCATIONS 4096
#define SUBSET "VK_KHR_portability_subset"

static int allocations;

static int is(const char* name) { return strcmp(getenv("STAND_IN_AS"), name) == 0; }
static void* from_driver(const char* name) {
  return dlsym(dlopen(getenv("STAND_IN_ON"), RTLD_NOW), name);
}

#define EACH_CALL(X)                                                                     \
  X(EnumerateDeviceExtensionProperties)                                                  \
  X(GetPhysicalDeviceProperties2) X(CreateDevice) X(GetDeviceProcAddr) X(AllocateMemory) \
      X(FreeMemory) X(CreateComputePipelines)
#define DECLARE(name) static PFN_vk##name real##name;
EACH_CALL(DECLARE)

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char* layer,
                                                   uint32_t* count, VkExtensionProperties* list) {
  const VkResult result = realEnumerateDeviceExtensionProperties(device, layer, count, list);
  if (!is("moltenvk")) return result;
  if (list != NULL) list[*count] = (VkExtensionProperties){SUBSET, 1};
  ++*count;
  return result;
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device,
                                         VkPhysicalDeviceProperties2* all) {
  realGetPhysicalDeviceProperties2(device, all);
  for (VkBaseOutStructure* next = all->pNext; next != NULL; next = next->pNext) {
    if (next->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES && is("moltenvk")) {
      ((VkPhysicalDeviceVulkan12Properties*)next)->driverID = VK_DRIVER_ID_MOLTENVK;
    }
    if (next->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES &&
        is("varying")) {
      ((VkPhysicalDeviceSubgroupSizeControlProperties*)next)->minSubgroupSize = 2;
    }
  }
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo* given,
                             const VkAllocationCallbacks* allocator, VkDevice* device) {
  const char* names[16];
  VkDeviceCreateInfo info = *given;
  info.ppEnabledExtensionNames = names;
  info.enabledExtensionCount = 0;
  for (uint32_t k = 0; k < given->enabledExtensionCount; ++k) {
    const char* name = given->ppEnabledExtensionNames[k];
    if (strcmp(name, SUBSET) != 0) names[info.enabledExtensionCount++] = name;
  }
  if (is("moltenvk") && info.enabledExtensionCount == given->enabledExtensionCount) {
    return VK_ERROR_INITIALIZATION_FAILED;
  }
  return realCreateDevice(physical, &info, allocator, device);
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo* info,
                               const VkAllocationCallbacks* allocator, VkDeviceMemory* memory) {
  if (allocations == MOST_ALLOCATIONS) return VK_ERROR_TOO_MANY_OBJECTS;
  fprintf(stderr, "allocations %d\n", ++allocations);
  return realAllocateMemory(device, info, allocator, memory);
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory,
                       const VkAllocationCallbacks* allocator) {
  if (memory != VK_NULL_HANDLE) fprintf(stderr, "allocations %d\n", --allocations);
  realFreeMemory(device, memory, allocator);
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo* info,
                                       const VkAllocationCallbacks* allocator, VkPipeline* made) {
  const VkFlags flags = info->stage.flags;
  fprintf(stderr, "subgroups%s%s%s\n", info->stage.pNext != NULL ? " fixed" : "",
          flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT ? " full" : "",
          flags & VK_PIPELINE_SHADER_STAGE_CREATE_ALLOW_VARYING_SUBGROUP_SIZE_BIT ? " free" : "");
  return realCreateComputePipelines(device, cache, count, info, allocator, made);
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char* name);

static PFN_vkVoidFunction in_place_of(const char* wanted, PFN_vkVoidFunction real) {
#define REPLACE(name)                                    \
  if (real != NULL && strcmp(wanted, "vk" #name) == 0) { \
    real##name = (PFN_vk##name)real;                     \
    return (PFN_vkVoidFunction)name;                     \
  }
  EACH_CALL(REPLACE)
  return real;
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char* name) {
  return in_place_of(name, realGetDeviceProcAddr(device, name));
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char* name) {
  const PFN_vkGetInstanceProcAddr find = from_driver("vk_icdGetInstanceProcAddr");
  return in_place_of(name, find(instance, name));
}

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t* version) {
  VkResult (*const negotiate)(uint32_t*) = from_driver(__func__);
  return negotiate(version);
}
