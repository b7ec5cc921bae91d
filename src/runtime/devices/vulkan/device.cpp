// Shaders reach memory by address. That needs no descriptors, so a launch is a few commands, and
// neither the size nor the number of its arrays meets the limits of bindings.

#include "runtime/devices/vulkan/device.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <utility>

#include "runtime/devices/shader_device.h"
#include "runtime/devices/vulkan/queue.h"
#include "support/error.h"

namespace ly::runtime::vulkan {
namespace {

Heap::Piece& piece_of(DeviceHandle handle) { return *reinterpret_cast<Heap::Piece*>(handle); }
Place start_of(DeviceSpan span) { return piece_of(span.handle).place + span.offset; }

void save_if_asked(const std::string& spirv) {
  const char* folder = std::getenv("LIANGYI_SAVE_SPIRV");
  if (folder == nullptr || *folder == '\0') return;
  const std::string path = strf("{}/{:016x}.spv", folder, std::hash<std::string>{}(spirv));
  if (!(std::ofstream(path, std::ios::binary) << spirv << std::flush)) {
    throw Error(ErrorKind::state,
                strf("LIANGYI_SAVE_SPIRV: cannot write {}: {}", path, std::strerror(errno)));
  }
}

/// Owns a logical device, and so must be made before all that belongs to it.
struct DeviceOwner {
  VkDevice handle;

  ~DeviceOwner() { api().DestroyDevice(handle, nullptr); }
};

struct Pipelines final : DeviceKernel {
  struct Task {
    Shader shader;
    VkPipeline pipeline = VK_NULL_HANDLE;
    std::int64_t block_size = 0;
    std::uint32_t tag = 0;
  };

  VkDevice device = VK_NULL_HANDLE;
  std::vector<Task> tasks;
  std::vector<BufferUse> buffers;

  ~Pipelines() override {
    for (const Task& task : tasks) api().DestroyPipeline(device, task.pipeline, nullptr);
  }
};

class VulkanDevice final : public Device {
 public:
  explicit VulkanDevice(Adapter adapter)
      : adapter_(std::move(adapter)),
        owner_{create_device(adapter_)},
        heap_(adapter_, device_),
        queue_(adapter_, device_),
        alarm_word_(Allocation::make(adapter_, device_, 256, Allocation::Use::staging)) {
    std::memset(alarm_word_->mapped, 0, sizeof(std::uint32_t));
    const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, 4 * kMostPushedWords};
    const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                            .pushConstantRangeCount = 1,
                                            .pPushConstantRanges = &range};
    check(vk_.CreatePipelineLayout(device_, &layout, nullptr, &layout_), "vkCreatePipelineLayout");
    const VkQueryPoolCreateInfo stamps{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                       .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                       .queryCount = 2};
    check(vk_.CreateQueryPool(device_, &stamps, nullptr, &stamps_), "vkCreateQueryPool");
  }

  ~VulkanDevice() override {
    vk_.DeviceWaitIdle(device_);
    vk_.DestroyQueryPool(device_, stamps_, nullptr);
    vk_.DestroyPipelineLayout(device_, layout_, nullptr);
  }

  const DeviceDescription& description() const override { return adapter_.description; }

  DeviceHandle allocate(std::int64_t bytes) override {
    const std::optional<Heap::Piece> piece = heap_.take(bytes);
    return piece ? reinterpret_cast<DeviceHandle>(new Heap::Piece(*piece)) : 0;
  }

  void release(DeviceHandle handle) override {
    heap_.give_back(piece_of(handle));
    delete &piece_of(handle);
  }

  void upload(DeviceSpan to, const std::byte* from) override {
    constexpr std::int64_t kWorthWaiting = 256 << 10;  // Rather than copying twice.
    const Place target = start_of(to);
    if (target.is_mapped() && (queue_.is_idle() || to.bytes >= kWorthWaiting)) {
      queue_.finish();
      std::copy_n(from, to.bytes, target.data());
      return;
    }
    for (std::int64_t done = 0; done < to.bytes; done += Queue::kStagingBytes) {
      const std::int64_t bytes = std::min(to.bytes - done, Queue::kStagingBytes);
      const Place staging = queue_.stage(bytes);
      std::copy_n(from + done, bytes, staging.data());
      record_copy(target + done, staging, bytes);
    }
  }

  void download(std::byte* to, DeviceSpan from) override {
    const Place source = start_of(from);
    if (source.is_mapped()) {
      synchronize();
      std::copy_n(source.data(), from.bytes, to);
      return;
    }
    for (std::int64_t done = 0; done < from.bytes; done += Queue::kStagingBytes) {
      const std::int64_t bytes = std::min(from.bytes - done, Queue::kStagingBytes);
      const Place staging = queue_.stage(bytes);
      record_copy(staging, source + done, bytes);
      synchronize();
      std::copy_n(staging.data(), bytes, to + done);
    }
  }

  void copy(DeviceSpan to, DeviceSpan from) override {
    record_copy(start_of(to), start_of(from), to.bytes);
  }

  void fill(DeviceSpan to, std::uint32_t word) override {
    const Place target = start_of(to);
    vk_.CmdFillBuffer(queue_.next(), target.allocation.buffer,
                      static_cast<VkDeviceSize>(target.offset), static_cast<VkDeviceSize>(to.bytes),
                      word);
    queue_.recorded(to.bytes / 4);
  }

  std::unique_ptr<DeviceKernel> load(const KernelInfo& info, const GridInfo& grid,
                                     std::string_view code) override {
    auto kernel = std::make_unique<Pipelines>();
    kernel->device = device_;
    kernel->buffers = grid.buffers;
    for (Shader& shader : decode_shaders(code)) {
      const std::size_t task = kernel->tasks.size();
      VkPipeline pipeline = make_pipeline(std::exchange(shader.code, {}), shader.subgroups);
      kernel->tasks.push_back(
          {std::move(shader), pipeline, grid.tasks[task].block_size, alarm_.tag_for(info, task)});
    }
    return kernel;
  }

  void launch(DeviceKernel& loaded, std::size_t number, std::int64_t blocks,
              const DeviceArguments& arguments) override {
    const auto& kernel = static_cast<const Pipelines&>(loaded);
    const Pipelines::Task& task = kernel.tasks[number];
    for (std::size_t i = 0; i < kernel.buffers.size(); ++i) {
      const auto& [reach, origin] = arguments.bindings[i];
      arguments.slots[kernel.buffers[i].slot] = piece_of(reach.handle).place.address() + origin;
    }
    std::array<std::uint32_t, kMostPushedWords> pushed;
    std::uint32_t* words = pushed.data();
    std::size_t count = task.shader.words.size();
    if (count > kMostPushedWords) {
      const Place staging = queue_.stage(static_cast<std::int64_t>(4 * count));
      const VkDeviceAddress address = staging.address();
      std::memcpy(pushed.data(), &address, sizeof address);
      words = reinterpret_cast<std::uint32_t*>(staging.data());
      count = 2;
    }
    gather_words(task.shader, arguments.slots, alarm_word_->address, task.tag, words);

    VkCommandBuffer commands = queue_.next();
    vk_.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, task.pipeline);
    if (count > 0) {
      vk_.CmdPushConstants(commands, layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                           static_cast<std::uint32_t>(4 * count), pushed.data());
    }
    vk_.CmdDispatch(commands, static_cast<std::uint32_t>(blocks), 1, 1);
    queue_.recorded(blocks * task.block_size, arguments.may_wait);
  }

  void submit() override { queue_.submit(); }
  void drain() override { queue_.finish(); }

  void synchronize() override {
    drain();
    auto* tag = reinterpret_cast<std::uint32_t*>(alarm_word_->mapped);
    if (*tag != 0) alarm_.raise(std::exchange(*tag, 0));
  }

  Nanoseconds time(FunctionRef<void()> enqueue) override {
    if (adapter_.timestamp_bits == 0) return Device::time(enqueue);
    vk_.CmdResetQueryPool(queue_.next(), stamps_, 0, 2);
    vk_.CmdWriteTimestamp(queue_.next(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamps_, 0);
    // Submitting in between would count the time that the host takes to come back.
    queue_.hold_batch();
    enqueue();
    vk_.CmdWriteTimestamp(queue_.next(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamps_, 1);
    synchronize();
    std::array<std::uint64_t, 2> ticks{};
    check(
        vk_.GetQueryPoolResults(device_, stamps_, 0, 2, sizeof ticks, ticks.data(), sizeof ticks[0],
                                VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "vkGetQueryPoolResults");
    const std::uint64_t taken =
        (ticks[1] - ticks[0]) & (UINT64_MAX >> (64 - adapter_.timestamp_bits));
    return Nanoseconds(static_cast<double>(taken) * adapter_.properties.limits.timestampPeriod);
  }

 private:
  void record_copy(Place to, Place from, std::int64_t bytes) {
    const VkBufferCopy region{static_cast<VkDeviceSize>(from.offset),
                              static_cast<VkDeviceSize>(to.offset),
                              static_cast<VkDeviceSize>(bytes)};
    vk_.CmdCopyBuffer(queue_.next(), from.allocation.buffer, to.allocation.buffer, 1, &region);
    queue_.recorded(bytes / 4);
  }

  VkPipeline make_pipeline(const std::string& spirv, Subgroups subgroups) const {
    save_if_asked(spirv);
    std::vector<std::uint32_t> words(spirv.size() / 4);
    std::memcpy(words.data(), spirv.data(), spirv.size());
    const VkShaderModuleCreateInfo code{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = spirv.size(),
                                        .pCode = words.data()};
    VkShaderModule module = VK_NULL_HANDLE;
    check(vk_.CreateShaderModule(device_, &code, nullptr, &module), "vkCreateShaderModule");
    // Whole subgroups have the device's usual size, so only a part of one needs a size demanded.
    const bool demands_size = subgroups == Subgroups::partial && adapter_.subgroups_vary;
    VkPipelineShaderStageCreateFlags flags = 0;
    if (subgroups == Subgroups::whole) {
      flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
    } else if (subgroups == Subgroups::unused && adapter_.subgroups_vary) {
      flags = VK_PIPELINE_SHADER_STAGE_CREATE_ALLOW_VARYING_SUBGROUP_SIZE_BIT_EXT;
    }
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT size{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT,
        .requiredSubgroupSize = static_cast<std::uint32_t>(description().target.subgroup_size)};
    const VkComputePipelineCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = demands_size ? &size : nullptr,
                  .flags = flags,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module,
                  .pName = "main"},
        .layout = layout_};
    VkPipeline pipeline = VK_NULL_HANDLE;
    const VkResult result =
        vk_.CreateComputePipelines(device_, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline);
    vk_.DestroyShaderModule(device_, module, nullptr);
    check(result, "vkCreateComputePipelines");
    return pipeline;
  }

  const Api& vk_ = api();
  Adapter adapter_;
  DeviceOwner owner_;
  VkDevice device_ = owner_.handle;
  Heap heap_;
  Queue queue_;
  std::unique_ptr<Allocation> alarm_word_;
  LoopAlarm alarm_;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  VkQueryPool stamps_ = VK_NULL_HANDLE;
};

}  // namespace

std::vector<DeviceDescription> list_devices(Backend backend) {
  std::vector<DeviceDescription> devices;
  for (const Adapter& adapter : adapters(backend)) devices.push_back(adapter.description);
  return devices;
}

std::unique_ptr<Device> open_device(Backend backend) {
  return std::make_unique<VulkanDevice>(adapters(backend).front());
}

}  // namespace ly::runtime::vulkan
