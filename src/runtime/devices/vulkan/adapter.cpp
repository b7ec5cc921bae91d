#include "runtime/devices/vulkan/adapter.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "runtime/devices/shader_device.h"
#include "support/error.h"

namespace ly::runtime::vulkan {
namespace {

/// The structures of features that we ask about or ask for. They point at each other.
struct Features {
  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &v12};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT floats{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT};
  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT};
  std::vector<const char*> extensions;

  Features(bool with_floats, bool with_sizes) {
    if (with_floats) add(floats, VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME);
    if (with_sizes) add(sizes, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  }
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;

  template <class Structure>
  void add(Structure& structure, const char* extension) {
    structure.pNext = std::exchange(all.pNext, &structure);
    extensions.push_back(extension);
  }

  /// Calls `visit(ours, theirs)` on each optional feature.
  template <class Visit>
  void pair_up(const Visit& visit) {
    visit(kStorage8, v12.storageBuffer8BitAccess);
    visit(kStorage16, v11.storageBuffer16BitAccess);
    visit(kAtomic64, v12.shaderBufferInt64Atomics);
    visit(kSharedAtomic64, v12.shaderSharedInt64Atomics);
    visit(kAtomicAddF32, floats.shaderBufferFloat32AtomicAdd);
    visit(kSharedAtomicAddF32, floats.shaderSharedFloat32AtomicAdd);
    visit(kAtomicAddF64, floats.shaderBufferFloat64AtomicAdd);
  }
};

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

std::set<std::string> extensions_of(VkPhysicalDevice device) {
  std::set<std::string> names;
  for (const auto& extension : list_of<VkExtensionProperties>([&](auto... list) {
         check(api().EnumerateDeviceExtensionProperties(device, nullptr, list...),
               "vkEnumerateDeviceExtensionProperties");
       })) {
    names.insert(extension.extensionName);
  }
  return names;
}

bool choose_queue(Adapter& adapter) {
  const auto families = list_of<VkQueueFamilyProperties>(
      [&](auto... list) { api().GetPhysicalDeviceQueueFamilyProperties(adapter.handle, list...); });
  for (std::uint32_t i = 0; i < families.size(); ++i) {
    if ((families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
    adapter.queue_family = i;
    adapter.timestamp_bits = families[i].timestampValidBits;
    return true;
  }
  return false;
}

void describe_subgroups(Adapter& adapter, const Features& features,
                        const VkPhysicalDeviceVulkan11Properties& v11,
                        const VkPhysicalDeviceSubgroupSizeControlPropertiesEXT& sizes) {
  constexpr VkSubgroupFeatureFlags kNeeded = VK_SUBGROUP_FEATURE_BASIC_BIT |
                                             VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                             VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  const bool varies = sizes.minSubgroupSize != sizes.maxSubgroupSize;
  const bool can_be_fixed = features.sizes.subgroupSizeControl != 0 &&
                            (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  if ((v11.subgroupSupportedOperations & kNeeded) != kNeeded || (varies && !can_be_fixed) ||
      features.v12.shaderSubgroupExtendedTypes == 0) {
    return;
  }
  GridTarget& target = adapter.description.target;
  target.subgroup_size = static_cast<int>(v11.subgroupSize);
  adapter.must_fix_subgroup_size = varies;
  if (varies) {
    const std::int64_t most = std::int64_t{sizes.maxComputeWorkgroupSubgroups} * v11.subgroupSize;
    target.max_block_size = static_cast<int>(std::min<std::int64_t>(target.max_block_size, most));
  }
}

/// Fills in an adapter that has its handle and properties. Gives what it lacks, if it is unfit.
std::optional<std::string> describe(Adapter& adapter) {
  const Api& vk = api();
  if (adapter.properties.apiVersion < VK_API_VERSION_1_2) return "Vulkan 1.2";
  if (!choose_queue(adapter)) return "a queue for compute shaders";
  const std::set<std::string> extensions = extensions_of(adapter.handle);
  const bool controls_size = extensions.contains(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  Features features(extensions.contains(VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME), controls_size);
  vk.GetPhysicalDeviceFeatures2(adapter.handle, &features.all);
  if (features.v12.bufferDeviceAddress == 0) return "bufferDeviceAddress";

  VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT};
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
                                         controls_size ? &sizes : nullptr};
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
                                         &v12};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
  vk.GetPhysicalDeviceProperties2(adapter.handle, &all);
  vk.GetPhysicalDeviceMemoryProperties(adapter.handle, &adapter.memory);
  adapter.largest_allocation =
      static_cast<std::int64_t>(std::min<VkDeviceSize>(v11.maxMemoryAllocationSize, INT64_MAX));

  const VkPhysicalDeviceLimits& limits = adapter.properties.limits;
  DeviceDescription& device = adapter.description;
  device.name = adapter.properties.deviceName;
  device.driver = strf("{} {}", v12.driverName, v12.driverInfo);
  device.is_software = adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  device.max_blocks = std::min<std::int64_t>(limits.maxComputeWorkGroupCount[0], 1 << 20);
  for (const VkMemoryHeap& heap :
       std::span(adapter.memory.memoryHeaps, adapter.memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) == 0) continue;
    device.memory_bytes = std::max(device.memory_bytes, static_cast<std::int64_t>(heap.size));
  }

  GridTarget& target = device.target;
  target.backend = Backend::vulkan;
  target.has_f64 = features.all.features.shaderFloat64 != 0;
  target.has_i64 = features.all.features.shaderInt64 != 0;
  target.max_block_size = static_cast<int>(
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]));
  target.max_shared_bytes = static_cast<int>(limits.maxComputeSharedMemorySize);
  const auto note = [&](ShaderFeature feature, VkBool32 is_there) {
    if (is_there != 0) target.extensions |= feature;
  };
  features.pair_up(note);
  note(kKeepsNanF32, v12.shaderSignedZeroInfNanPreserveFloat32);
  note(kKeepsNanF64, v12.shaderSignedZeroInfNanPreserveFloat64);
  describe_subgroups(adapter, features, v11, sizes);
  complete(device);
  adapter.must_fix_subgroup_size &= target.subgroup_size > 0;
  return std::nullopt;
}

int rank_of(const Adapter& adapter) {
  switch (adapter.properties.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return 0;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return 1;
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return 3;
    default: return 2;
  }
}

}  // namespace

std::vector<Adapter> adapters() {
  const Api& vk = api();
  const auto handles = list_of<VkPhysicalDevice>([&](auto... list) {
    check(vk.EnumeratePhysicalDevices(vk.instance, list...), "vkEnumeratePhysicalDevices");
  });
  const char* variable = std::getenv("TI_VISIBLE_DEVICE");
  const std::string chosen = variable != nullptr ? variable : "";
  std::vector<Adapter> fit;
  std::string problems;
  for (std::size_t i = 0; i < handles.size(); ++i) {
    if (!chosen.empty() && chosen != std::to_string(i)) continue;
    Adapter adapter{.handle = handles[i]};
    vk.GetPhysicalDeviceProperties(adapter.handle, &adapter.properties);
    if (const auto lack = describe(adapter)) {
      problems +=
          strf("{}{} lacks {}", problems.empty() ? "" : "; ", adapter.properties.deviceName, *lack);
    } else {
      fit.insert(std::ranges::upper_bound(fit, rank_of(adapter), {}, rank_of), adapter);
    }
  }
  if (!fit.empty()) return fit;
  if (handles.empty()) problems = "the Vulkan drivers find no device";
  if (problems.empty()) {
    problems = strf("TI_VISIBLE_DEVICE is '{}', but Vulkan's devices are numbered 0 to {}", chosen,
                    handles.size() - 1);
  }
  throw Error(ErrorKind::state, problems);
}

VkDevice create_device(const Adapter& adapter) {
  const GridTarget& target = adapter.description.target;
  const bool adds_floats =
      (target.extensions & (kAtomicAddF32 | kSharedAtomicAddF32 | kAtomicAddF64)) != 0;
  Features features(adds_floats, adapter.must_fix_subgroup_size);
  features.pair_up([&](ShaderFeature feature, VkBool32& wanted) { wanted = has(target, feature); });
  features.all.features.shaderFloat64 = target.has_f64;
  features.all.features.shaderInt64 = target.has_i64;
  features.v12.bufferDeviceAddress = VK_TRUE;
  features.v12.shaderSubgroupExtendedTypes = target.subgroup_size > 0;
  features.sizes.subgroupSizeControl = VK_TRUE;

  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &features.all,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<std::uint32_t>(features.extensions.size()),
      .ppEnabledExtensionNames = features.extensions.data()};
  VkDevice device = VK_NULL_HANDLE;
  check(api().CreateDevice(adapter.handle, &info, nullptr, &device), "vkCreateDevice");
  return device;
}

}  // namespace ly::runtime::vulkan
