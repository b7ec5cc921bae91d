#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/devices/vulkan/adapter.h"

namespace ly::runtime::vulkan {

/// A buffer and the memory that it alone occupies.
class Allocation {
 public:
  enum class Use : std::uint8_t { device, staging };

  /// Throws `Error`, of kind `memory` when there is not enough.
  static std::unique_ptr<Allocation> make(const Adapter& adapter, VkDevice device,
                                          std::int64_t bytes, Use use);
  explicit Allocation(VkDevice device) : device_(device) {}
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceAddress address = 0;
  /// Null for memory that the host cannot reach, or only slowly.
  std::byte* mapped = nullptr;

 private:
  VkDevice device_;
  VkDeviceMemory memory_ = VK_NULL_HANDLE;
};

/// Runs commands one after another. Submitting costs far more than recording, so they go in
/// batches, and the host fills one while the device works on others.
class Queue {
 public:
  static constexpr std::int64_t kStagingBytes = std::int64_t{4} << 20;

  /// Memory that both sides can reach, which lasts until the next command has run.
  struct Staging {
    const Allocation& allocation;
    std::int64_t offset;

    std::byte* data() const { return allocation.mapped + offset; }
  };

  Queue(const Adapter& adapter, VkDevice device);
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  /// Takes up to `kStagingBytes`.
  Staging stage(std::int64_t bytes);
  /// Where to record the next command, which will see all that earlier ones wrote.
  VkCommandBuffer next();
  /// Follows each command. `work` is about how many threads it starts or words it moves.
  void recorded(std::int64_t work);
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
  void submit();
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
