#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>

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

/// Where some bytes start.
struct Place {
  const Allocation& allocation;
  std::int64_t offset;

  Place operator+(std::int64_t further) const { return {allocation, offset + further}; }
  VkDeviceAddress address() const { return allocation.address + offset; }
  bool is_mapped() const { return allocation.mapped != nullptr; }
  std::byte* data() const { return allocation.mapped + offset; }
};

/// Lets arrays share allocations, of which a driver may allow only 4,096.
class Heap {
  struct Block {
    std::unique_ptr<Allocation> allocation;
    std::int64_t bytes = 0;
    std::map<std::int64_t, std::int64_t> gaps;  // From the start of each to its end.
  };

 public:
  struct Piece {
    Place place;
    std::int64_t bytes;
    std::list<Block>::iterator block;
  };

  Heap(const Adapter& adapter, VkDevice device);

  /// Nothing when there is not enough memory.
  std::optional<Piece> take(std::int64_t bytes);
  /// A block that becomes empty goes back to the driver.
  void give_back(const Piece& piece);

 private:
  bool add_block(std::int64_t bytes);

  const Adapter& adapter_;
  VkDevice device_;
  std::int64_t block_bytes_;
  std::list<Block> blocks_;
};

}  // namespace ly::runtime::vulkan
