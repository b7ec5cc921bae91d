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

constexpr std::uint32_t kApple = 0x106b;
/// Vulkan's header has this name only among those that are provisional.
constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";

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
    visit(kInt64, all.features.shaderInt64);
    visit(kWideSubgroupValues, v12.shaderSubgroupExtendedTypes);
    visit(kAtomic64, v12.shaderBufferInt64Atomics);
    visit(kSharedAtomic64, v12.shaderSharedInt64Atomics);
    visit(kAtomicAddF32, floats.shaderBufferFloat32AtomicAdd);
    visit(kSharedAtomicAddF32, floats.shaderSharedFloat32AtomicAdd);
    visit(kAtomicAddF64, floats.shaderBufferFloat64AtomicAdd);
  }
};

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
  constexpr VkSubgroupFeatureFlags kNeeded =
      VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
      VK_SUBGROUP_FEATURE_SHUFFLE_BIT | VK_SUBGROUP_FEATURE_BALLOT_BIT;
  // Apple's GPUs run compute shaders at one width, whatever range their driver gives.
  const bool varies =
      sizes.minSubgroupSize != sizes.maxSubgroupSize && adapter.properties.vendorID != kApple;
  const bool can_be_fixed = features.sizes.subgroupSizeControl != 0 &&
                            (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  if ((v11.subgroupSupportedOperations & kNeeded) != kNeeded ||
      (v11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) == 0 ||
      features.sizes.computeFullSubgroups == 0 || (varies && !can_be_fixed)) {
    return;
  }
  GridTarget& target = adapter.description.target;
  target.subgroup_size = static_cast<int>(v11.subgroupSize);
  target.extensions |= kAllScans;
  adapter.subgroups_vary = varies;
  if (varies) {
    const std::int64_t most = std::int64_t{sizes.maxComputeWorkgroupSubgroups} * v11.subgroupSize;
    target.max_block_size = static_cast<int>(std::min<std::int64_t>(target.max_block_size, most));
  }
}

/// Takes away what Metal's language cannot say, and on another driver also what only some Macs
/// have.
void keep_to_metal(GridTarget& target, bool is_moltenvk) {
  target.has_f64 = false;
  target.extensions |= kBecomesMetal;
  target.extensions &= ~std::uint64_t{kAtomic64 | kSharedAtomic64 | kSharedAtomicAddF32 |
                                      kWideSubgroupValues | kAllScans};
  if (!is_moltenvk) target.extensions &= ~std::uint64_t{kAtomicAddF32};
  target.max_block_size = std::min(target.max_block_size, 1024);
  target.max_shared_bytes = std::min(target.max_shared_bytes, 32 << 10);
}

void require_a_mac() {
#ifndef __APPLE__
  const char* imposed = std::getenv("LIANGYI_METAL_LIMITS");
  if (imposed != nullptr && std::string_view(imposed) == "1") return;
  throw Error(ErrorKind::state,
              "it needs a Mac; LIANGYI_METAL_LIMITS=1 runs it on a Vulkan device, within Metal's "
              "limits");
#endif
}

/// Fills in an adapter that has its handle and properties. Gives what it lacks, if it is unfit.
std::optional<std::string> describe(Adapter& adapter, Backend backend) {
  const Api& vk = api();
  if (adapter.properties.apiVersion < VK_API_VERSION_1_2) return "Vulkan 1.2";
  if (!choose_queue(adapter)) return "a queue for compute shaders";
  const std::set<std::string> extensions = extensions_of(adapter.handle);
  if (extensions.contains(kPortabilitySubset)) adapter.required_extensions = {kPortabilitySubset};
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
  target.backend = backend;
  target.has_f64 = features.all.features.shaderFloat64 != 0;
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
  // Seen in Mesa 22.3, and not in 26.2.
  note(kFencesAreBarriers, v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE &&
                               VK_API_VERSION_MAJOR(adapter.properties.driverVersion) < 26);
  const bool is_moltenvk = v12.driverID == VK_DRIVER_ID_MOLTENVK;
  if (is_moltenvk || backend == Backend::metal) keep_to_metal(target, is_moltenvk);
  complete(device);
  adapter.subgroups_vary &= target.subgroup_size > 0;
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

std::vector<Adapter> adapters(Backend backend) {
  if (backend == Backend::metal) require_a_mac();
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
    if (const auto lack = describe(adapter, backend)) {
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
  Features features(adds_floats, target.subgroup_size > 0);
  features.extensions.insert(features.extensions.end(), adapter.required_extensions.begin(),
                             adapter.required_extensions.end());
  features.pair_up([&](ShaderFeature feature, VkBool32& wanted) { wanted = has(target, feature); });
  features.all.features.shaderFloat64 = target.has_f64;
  features.v12.bufferDeviceAddress = VK_TRUE;
  features.sizes.computeFullSubgroups = VK_TRUE;
  features.sizes.subgroupSizeControl = adapter.subgroups_vary;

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
