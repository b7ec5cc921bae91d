#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/devices/vulkan/memory.h"

namespace ly::runtime::vulkan {

/// Runs commands one after another. Submitting costs far more than recording, so they go in
/// batches, and the host fills one while the device works on others.
class Queue {
 public:
  static constexpr std::int64_t kStagingBytes = std::int64_t{4} << 20;

  Queue(const Adapter& adapter, VkDevice device);
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  /// Up to `kStagingBytes` that both sides can reach, which last until the next command has run.
  Place stage(std::int64_t bytes);
  /// Where to record the next command, which will see all that earlier ones wrote.
  VkCommandBuffer next();
  /// Follows each command. `work` is about how many threads it starts or words it moves.
  void recorded(std::int64_t work, bool may_wait = false);
  void submit();
  /// Keeps the present batch open, however much work it gets, until something waits.
  void hold_batch() { work_ = INT64_MIN; }

  bool is_idle() const;
  /// Waits for all commands, and makes what they wrote visible to the host.
  void finish();

 private:
  struct Batch {
    VkCommandBuffer commands = VK_NULL_HANDLE;
    VkFence done = VK_NULL_HANDLE;
    std::unique_ptr<Allocation> staging;
    bool is_running = false;
  };

  Batch& open_batch();
  void wait(Batch& batch);

  const Api& vk_ = api();
  VkDevice device_;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  std::array<Batch, 4> batches_;

  // Of the batch that is being filled.
  std::size_t current_ = 0;
  bool is_open_ = false;
  std::int64_t staged_ = 0;
  std::int64_t work_ = 0;
};

}  // namespace ly::runtime::vulkan
