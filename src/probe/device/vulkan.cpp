#include <algorithm>
#include <cstring>
#include <new>

#include "probe/case.h"
#include "probe/device/gpu.h"
#include "runtime/devices/vulkan/adapter.h"
#include "support/format.h"

namespace ly::probe {
namespace {

using runtime::vulkan::Adapter;
using runtime::vulkan::api;
using runtime::vulkan::check;

constexpr std::int64_t kStagingBytes = 4 * kMB;
constexpr std::uint64_t kForEver = UINT64_MAX;

// In the order of `Shader`.
const std::array<std::vector<std::uint32_t>, kShaderCount> kSpirv = {{
    {
#include "count.spirv"
    },
    {
#include "fma_f32.spirv"
    },
    {
#include "fma_f64.spirv"
    },
    {
#include "read.spirv"
    },
    {
#include "write.spirv"
    },
    {
#include "copy.spirv"
    },
    {
#include "update.spirv"
    },
    {
#include "multiply.spirv"
    },
}};

struct PushConstants {
  std::array<VkDeviceAddress, 3> addresses{};
  ShaderArguments arguments;
};

struct VulkanBuffer : Gpu::Buffer {
  explicit VulkanBuffer(VkDevice device) : device(device) {}
  ~VulkanBuffer() override {
    api().DeviceWaitIdle(device);
    api().DestroyBuffer(device, handle, nullptr);
    api().FreeMemory(device, memory, nullptr);
  }

  VkDevice device;
  VkBuffer handle = VK_NULL_HANDLE;
  VkDeviceMemory memory = VK_NULL_HANDLE;
  VkDeviceAddress address = 0;
};

const VulkanBuffer& own(const Gpu::Buffer& buffer) {
  return static_cast<const VulkanBuffer&>(buffer);
}

/// A lane's queue, and the commands that wait for it.
struct Queue {
  std::uint32_t family = 0;
  std::uint32_t index = 0;
  VkQueue handle = VK_NULL_HANDLE;
  VkCommandPool pool = VK_NULL_HANDLE;
  VkCommandBuffer commands = VK_NULL_HANDLE;
  VkFence fence = VK_NULL_HANDLE;
  bool is_recording = false;
};

/// Copies go to the queues of a family that only transfers, where there is one: its copy engines
/// are what can overlap a kernel. Lanes share a queue where a family has too few.
std::array<Queue, kLaneCount> choose_queues(const Adapter& adapter) {
  const auto families = runtime::vulkan::list_of<VkQueueFamilyProperties>(
      [&](auto... list) { api().GetPhysicalDeviceQueueFamilyProperties(adapter.handle, list...); });

  constexpr VkQueueFlags kEngines =
      VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT;
  const auto copier =
      std::ranges::find(families, VkQueueFlags{VK_QUEUE_TRANSFER_BIT},
                        [&](const auto& each) { return each.queueFlags & kEngines; });
  const bool has_copier = copier != families.end();
  const auto family = has_copier ? std::uint32_t(copier - families.begin()) : adapter.queue_family;
  const std::uint32_t first = has_copier ? 0 : 1;
  const std::uint32_t last = families[family].queueCount - 1;
  return {Queue{adapter.queue_family, 0}, Queue{family, std::min(first, last)},
          Queue{family, std::min(first + 1, last)}};
}

/// The Vulkan objects of one device, apart from buffers. They go even if only some were made.
struct Objects {
  Objects() = default;
  Objects(const Objects&) = delete;
  Objects& operator=(const Objects&) = delete;
  ~Objects() {
    if (device == VK_NULL_HANDLE) return;
    const auto& vk = api();
    vk.DeviceWaitIdle(device);
    for (VkPipeline pipeline : pipelines) vk.DestroyPipeline(device, pipeline, nullptr);
    vk.DestroyPipelineLayout(device, layout, nullptr);
    vk.DestroyQueryPool(device, timestamps, nullptr);
    for (const Queue& queue : queues) {
      vk.DestroyFence(device, queue.fence, nullptr);
      vk.DestroyCommandPool(device, queue.pool, nullptr);
    }
    vk.DestroyDevice(device, nullptr);
  }

  VkDevice device = VK_NULL_HANDLE;
  std::array<Queue, kLaneCount> queues;
  VkQueryPool timestamps = VK_NULL_HANDLE;
  VkPipelineLayout layout = VK_NULL_HANDLE;
  std::array<VkPipeline, kShaderCount> pipelines{};
};

class VulkanGpu final : public Gpu, private Objects {
 public:
  VulkanGpu(const Adapter& adapter, std::size_t number) : adapter_(adapter) {
    const runtime::DeviceDescription& description = adapter.description;
    info_ = {.id = strf("vulkan:{}", number),
             .name = description.name,
             .driver = description.driver,
             .is_software = description.is_software,
             .has_f64 = description.target.has_f64,
             .memory_bytes = description.memory_bytes,
             .largest_allocation = adapter.largest_allocation,
             .filling_threads = description.is_software ? 1U << 12U : 1U << 22U};
    queues = choose_queues(adapter);
    create_device();
    for (Queue& queue : queues) start(queue);
    create_pipelines();
    staging_ = make_buffer(kStagingBytes, /*is_pinned=*/true);
  }

  void copy(const Buffer& to, const Buffer& from, std::int64_t offset, std::int64_t bytes,
            Lane lane) override {
    record_copy(to, from, {VkDeviceSize(offset), VkDeviceSize(offset), VkDeviceSize(bytes)}, lane);
  }

  void launch(Shader shader, const Buffers& buffers, const ShaderArguments& arguments) override {
    PushConstants constants{.arguments = arguments};
    for (std::size_t k = 0; k < buffers.size(); ++k) {
      if (buffers[k] != nullptr) constants.addresses[k] = own(*buffers[k]).address;
    }
    VkCommandBuffer commands = next_command(Lane::compute);
    vk_.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines[std::size_t(shader)]);
    vk_.CmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof constants,
                         &constants);
    vk_.CmdDispatch(commands, (arguments.count + kBlockThreads - 1) / kBlockThreads, 1, 1);
  }

  void finish() override {
    std::array<VkFence, kLaneCount> fences{};
    std::uint32_t count = 0;
    for (Queue& queue : queues) {
      if (!std::exchange(queue.is_recording, false)) continue;
      barrier(queue.commands, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
      check(vk_.EndCommandBuffer(queue.commands), "vkEndCommandBuffer");
      const VkSubmitInfo submission{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                    .commandBufferCount = 1,
                                    .pCommandBuffers = &queue.commands};
      check(vk_.QueueSubmit(queue.handle, 1, &submission, queue.fence), "vkQueueSubmit");
      fences[count++] = queue.fence;
    }
    if (count == 0) return;
    check(vk_.WaitForFences(device, count, fences.data(), VK_TRUE, kForEver), "vkWaitForFences");
    check(vk_.ResetFences(device, count, fences.data()), "vkResetFences");
  }

  // Vulkan cannot reach pageable memory, so it goes through a pinned buffer, as in CUDA's driver.
  void upload(const Buffer& to, std::span<const std::byte> from) override {
    for (std::size_t offset = 0; offset < from.size(); offset += kStagingBytes) {
      const std::size_t bytes = std::min<std::size_t>(kStagingBytes, from.size() - offset);
      std::memcpy(staging_->host, &from[offset], bytes);
      record_copy(to, *staging_, {0, offset, bytes}, Lane::compute);
      finish();
    }
  }

  void download(std::span<std::byte> to, const Buffer& from) override {
    for (std::size_t offset = 0; offset < to.size(); offset += kStagingBytes) {
      const std::size_t bytes = std::min<std::size_t>(kStagingBytes, to.size() - offset);
      record_copy(*staging_, from, {offset, 0, bytes}, Lane::compute);
      finish();
      std::memcpy(&to[offset], staging_->host, bytes);
    }
  }

  double time(FunctionRef<void()> enqueue) override {
    if (adapter_.timestamp_bits == 0) throw Skipped("the device has no timestamps");
    VkCommandBuffer commands = next_command(Lane::compute);
    vk_.CmdResetQueryPool(commands, timestamps, 0, 2);
    vk_.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps, 0);
    enqueue();
    vk_.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps, 1);
    finish();
    std::array<std::uint64_t, 2> ticks{};
    check(
        vk_.GetQueryPoolResults(device, timestamps, 0, 2, sizeof ticks, ticks.data(),
                                sizeof ticks[0], VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "vkGetQueryPoolResults");
    const std::uint64_t valid = UINT64_MAX >> (64 - adapter_.timestamp_bits);
    return double((ticks[1] - ticks[0]) & valid) * adapter_.properties.limits.timestampPeriod *
           1e-9;
  }

 private:
  void create_device() {
    const std::array<float, kLaneCount> priorities = {1, 1, 1};
    std::vector<VkDeviceQueueCreateInfo> wanted;
    for (const Queue& queue : queues) {
      if (families_.empty() || families_.back() != queue.family) {
        families_.push_back(queue.family);
        wanted.push_back({.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                          .queueFamilyIndex = queue.family,
                          .pQueuePriorities = priorities.data()});
      }
      wanted.back().queueCount = queue.index + 1;
    }
    const VkPhysicalDeviceFeatures features{.shaderFloat64 = info_.has_f64};
    const VkPhysicalDeviceVulkan12Features v12{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
        .bufferDeviceAddress = VK_TRUE};
    const VkDeviceCreateInfo creation{
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &v12,
        .queueCreateInfoCount = std::uint32_t(wanted.size()),
        .pQueueCreateInfos = wanted.data(),
        .enabledExtensionCount = std::uint32_t(adapter_.required_extensions.size()),
        .ppEnabledExtensionNames = adapter_.required_extensions.data(),
        .pEnabledFeatures = &features};
    check(vk_.CreateDevice(adapter_.handle, &creation, nullptr, &device), "vkCreateDevice");
    const VkQueryPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                     .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                     .queryCount = 2};
    check(vk_.CreateQueryPool(device, &pool, nullptr, &timestamps), "vkCreateQueryPool");
  }

  void start(Queue& queue) {
    vk_.GetDeviceQueue(device, queue.family, queue.index, &queue.handle);
    const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                       .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                       .queueFamilyIndex = queue.family};
    check(vk_.CreateCommandPool(device, &pool, nullptr, &queue.pool), "vkCreateCommandPool");
    const VkCommandBufferAllocateInfo buffer{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = queue.pool,
        .commandBufferCount = 1};
    check(vk_.AllocateCommandBuffers(device, &buffer, &queue.commands), "vkAllocateCommandBuffers");
    const VkFenceCreateInfo fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    check(vk_.CreateFence(device, &fence, nullptr, &queue.fence), "vkCreateFence");
  }

  void create_pipelines() {
    const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(PushConstants)};
    const VkPipelineLayoutCreateInfo shared{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                            .pushConstantRangeCount = 1,
                                            .pPushConstantRanges = &range};
    check(vk_.CreatePipelineLayout(device, &shared, nullptr, &layout), "vkCreatePipelineLayout");
    for (std::size_t k = 0; k < kShaderCount; ++k) {
      if (Shader(k) == Shader::fma_f64 && !info_.has_f64) continue;
      const VkShaderModuleCreateInfo code{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                          .codeSize = 4 * kSpirv[k].size(),
                                          .pCode = kSpirv[k].data()};
      VkShaderModule module = VK_NULL_HANDLE;
      check(vk_.CreateShaderModule(device, &code, nullptr, &module), "vkCreateShaderModule");
      const VkComputePipelineCreateInfo creation{
          .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
          .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                    .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                    .module = module,
                    .pName = "main"},
          .layout = layout};
      const VkResult result =
          vk_.CreateComputePipelines(device, VK_NULL_HANDLE, 1, &creation, nullptr, &pipelines[k]);
      vk_.DestroyShaderModule(device, module, nullptr);
      check(result, "vkCreateComputePipelines");
    }
  }

  /// A driver lists the plainest of equal types first, which for pinned memory is the host's own.
  std::uint32_t memory_type(std::uint32_t allowed, bool is_pinned) const {
    constexpr VkMemoryPropertyFlags kMapped =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    using Choices = std::array<VkMemoryPropertyFlags, 2>;
    for (const auto wanted : is_pinned
                                 ? Choices{kMapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, kMapped}
                                 : Choices{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0}) {
      for (std::uint32_t k = 0; k < adapter_.memory.memoryTypeCount; ++k) {
        const VkMemoryPropertyFlags flags = adapter_.memory.memoryTypes[k].propertyFlags;
        if ((allowed >> k & 1U) != 0 && (flags & wanted) == wanted) return k;
      }
    }
    throw Skipped("the device has no suitable type of memory");
  }

  std::unique_ptr<Buffer> make_buffer(std::int64_t bytes, bool is_pinned) override {
    auto buffer = std::make_unique<VulkanBuffer>(device);
    buffer->bytes = bytes;
    const VkBufferCreateInfo creation{
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = VkDeviceSize(bytes),
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT,
        .sharingMode =
            families_.size() > 1 ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
        .queueFamilyIndexCount = std::uint32_t(families_.size()),
        .pQueueFamilyIndices = families_.data()};
    check(vk_.CreateBuffer(device, &creation, nullptr, &buffer->handle), "vkCreateBuffer");

    VkMemoryRequirements needs{};
    vk_.GetBufferMemoryRequirements(device, buffer->handle, &needs);
    const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                          .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo allocation{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags,
                                          needs.size, memory_type(needs.memoryTypeBits, is_pinned)};
    const VkResult result = vk_.AllocateMemory(device, &allocation, nullptr, &buffer->memory);
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) {
      throw std::bad_alloc();
    }
    check(result, "vkAllocateMemory");
    check(vk_.BindBufferMemory(device, buffer->handle, buffer->memory, 0), "vkBindBufferMemory");

    const VkBufferDeviceAddressInfo which{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                          .buffer = buffer->handle};
    buffer->address = vk_.GetBufferDeviceAddress(device, &which);
    if (is_pinned) {
      check(vk_.MapMemory(device, buffer->memory, 0, VK_WHOLE_SIZE, 0, &buffer->host),
            "vkMapMemory");
    }
    return buffer;
  }

  void barrier(VkCommandBuffer commands, VkPipelineStageFlags stage, VkAccessFlags access) const {
    const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr,
                                 VK_ACCESS_MEMORY_WRITE_BIT, access};
    vk_.CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, stage, 0, 1, &memory, 0,
                           nullptr, 0, nullptr);
  }

  /// Where to record a command that follows all of the lane's earlier ones.
  VkCommandBuffer next_command(Lane lane) {
    Queue& queue = queues[std::size_t(lane)];
    if (!std::exchange(queue.is_recording, true)) {
      const VkCommandBufferBeginInfo once{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                          .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
      check(vk_.BeginCommandBuffer(queue.commands, &once), "vkBeginCommandBuffer");
    }
    barrier(queue.commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
            VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
    return queue.commands;
  }

  void record_copy(const Buffer& to, const Buffer& from, const VkBufferCopy& region, Lane lane) {
    vk_.CmdCopyBuffer(next_command(lane), own(from).handle, own(to).handle, 1, &region);
  }

  const runtime::vulkan::Api& vk_ = api();
  Adapter adapter_;
  std::vector<std::uint32_t> families_;
  std::unique_ptr<Buffer> staging_;
};

}  // namespace

void add_vulkan_devices(Devices& devices) {
  const std::vector<Adapter> adapters = runtime::vulkan::adapters();
  for (std::size_t k = 0; k < adapters.size(); ++k) {
    try {
      devices.found.push_back(std::make_unique<VulkanGpu>(adapters[k], k));
    } catch (const std::exception& error) {
      devices.problems.push_back(strf("{}: {}", adapters[k].description.name, error.what()));
    }
  }
}

}  // namespace ly::probe
