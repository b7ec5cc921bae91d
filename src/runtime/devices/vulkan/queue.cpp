#include "runtime/devices/vulkan/queue.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace ly::runtime::vulkan {
namespace {

// A batch starts once it has enough work to hide its submission: one large command, or 64 small.
constexpr std::int64_t kWorkOfBatch = 1 << 19;
constexpr std::int64_t kWorkOfCommand = kWorkOfBatch / 64;
constexpr std::int64_t kMostWaiting = 128;

constexpr VkPipelineStageFlags kOurStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kOurWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kOurReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

void order_before(VkCommandBuffer commands, VkPipelineStageFlags stages, VkAccessFlags accesses) {
  const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                .srcAccessMask = kOurWrites,
                                .dstAccessMask = accesses};
  api().CmdPipelineBarrier(commands, kOurStages, stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

}  // namespace

Queue::Queue(const Adapter& adapter, VkDevice device) : device_(device) {
  vk_.GetDeviceQueue(device, adapter.queue_family, 0, &queue_);
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT |
                                              VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                     .queueFamilyIndex = adapter.queue_family};
  check(vk_.CreateCommandPool(device, &pool, nullptr, &pool_), "vkCreateCommandPool");
  const VkCommandBufferAllocateInfo commands{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = pool_,
      .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
      .commandBufferCount = 1};
  const VkFenceCreateInfo fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  for (Batch& batch : batches_) {
    check(vk_.AllocateCommandBuffers(device, &commands, &batch.commands),
          "vkAllocateCommandBuffers");
    check(vk_.CreateFence(device, &fence, nullptr, &batch.done), "vkCreateFence");
    batch.staging = Allocation::make(adapter, device, kStagingBytes, Allocation::Use::staging);
  }
}

Queue::~Queue() {
  vk_.QueueWaitIdle(queue_);
  for (const Batch& batch : batches_) vk_.DestroyFence(device_, batch.done, nullptr);
  vk_.DestroyCommandPool(device_, pool_, nullptr);
}

Queue::Batch& Queue::open_batch() {
  Batch& batch = batches_[current_];
  if (is_open_) return batch;
  wait(batch);
  const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                       .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  check(vk_.BeginCommandBuffer(batch.commands, &begin), "vkBeginCommandBuffer");
  is_open_ = true;
  return batch;
}

Place Queue::stage(std::int64_t bytes) {
  LY_ASSERT(bytes <= kStagingBytes);
  if (staged_ + bytes > kStagingBytes) submit();
  const Batch& batch = open_batch();
  return {*batch.staging, std::exchange(staged_, staged_ + (bytes + 15) / 16 * 16)};
}

VkCommandBuffer Queue::next() {
  VkCommandBuffer commands = open_batch().commands;
  order_before(commands, kOurStages, kOurReads | kOurWrites);
  return commands;
}

void Queue::recorded(std::int64_t work, bool may_wait) {
  work_ += may_wait ? kWorkOfBatch / kMostWaiting : work + kWorkOfCommand;
  if (work_ >= kWorkOfBatch) submit();
}

void Queue::submit() {
  if (!std::exchange(is_open_, false)) return;
  Batch& batch = batches_[std::exchange(current_, (current_ + 1) % batches_.size())];
  staged_ = work_ = 0;
  order_before(batch.commands, VK_PIPELINE_STAGE_HOST_BIT,
               VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
  check(vk_.EndCommandBuffer(batch.commands), "vkEndCommandBuffer");
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &batch.commands};
  check(vk_.QueueSubmit(queue_, 1, &info, batch.done), "vkQueueSubmit");
  batch.is_running = true;
}

void Queue::wait(Batch& batch) {
  if (!batch.is_running) return;
  check(vk_.WaitForFences(device_, 1, &batch.done, VK_TRUE, UINT64_MAX), "vkWaitForFences");
  check(vk_.ResetFences(device_, 1, &batch.done), "vkResetFences");
  batch.is_running = false;
}

bool Queue::is_idle() const {
  return !is_open_ && std::ranges::none_of(batches_, &Batch::is_running);
}

void Queue::finish() {
  submit();
  // The newest first, so that this thread sleeps once.
  for (std::size_t age = 1; age <= batches_.size(); ++age) {
    wait(batches_[(current_ + batches_.size() - age) % batches_.size()]);
  }
}

}  // namespace ly::runtime::vulkan
