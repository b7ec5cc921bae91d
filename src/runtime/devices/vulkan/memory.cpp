#include "runtime/devices/vulkan/memory.h"

#include <algorithm>
#include <utility>

#include "runtime/devices/shader_device.h"
#include "support/error.h"

namespace ly::runtime::vulkan {
namespace {

constexpr std::int64_t kAlignment = 256;
constexpr std::int64_t kSmallestBlock = std::int64_t{64} << 20;

constexpr VkMemoryPropertyFlags kMappable =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kQuicklyMapped = kMappable | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

/// The first of the `allowed` types that has all of `best`, or failing that all of `least`.
std::uint32_t memory_type(const Adapter& adapter, std::uint32_t allowed, VkMemoryPropertyFlags best,
                          VkMemoryPropertyFlags least) {
  for (const VkMemoryPropertyFlags wanted : {best, least}) {
    for (std::uint32_t i = 0; i < adapter.memory.memoryTypeCount; ++i) {
      const bool fits = (adapter.memory.memoryTypes[i].propertyFlags & wanted) == wanted;
      if (fits && (allowed >> i & 1U) != 0) return i;
    }
  }
  throw Error(ErrorKind::state, strf("{} has no memory for buffers", adapter.description.name));
}

std::int64_t aligned(std::int64_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// Each allocation is at least a quarter of this, so those that fill the device are half of the
/// number that it allows.
std::int64_t block_size_for(const Adapter& adapter) {
  const std::int64_t share =
      adapter.description.memory_bytes / adapter.properties.limits.maxMemoryAllocationCount;
  return std::min(aligned(std::max(kSmallestBlock, 8 * share)), adapter.largest_allocation);
}

}  // namespace

std::unique_ptr<Allocation> Allocation::make(const Adapter& adapter, VkDevice device,
                                             std::int64_t bytes, Use use) {
  const Api& vk = api();
  if (bytes > adapter.largest_allocation) check(VK_ERROR_OUT_OF_DEVICE_MEMORY, "vkAllocateMemory");
  auto made = std::make_unique<Allocation>(device);
  const VkBufferCreateInfo buffer{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = static_cast<VkDeviceSize>(bytes),
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  check(vk.CreateBuffer(device, &buffer, nullptr, &made->buffer), "vkCreateBuffer");

  VkMemoryRequirements needs;
  vk.GetBufferMemoryRequirements(device, made->buffer, &needs);
  constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  const bool maps = use == Use::staging || !is_switched_off("mapping");
  const std::uint32_t type =
      use == Use::staging
          ? memory_type(adapter, needs.memoryTypeBits, kQuicklyMapped, kMappable)
          : memory_type(adapter, needs.memoryTypeBits, kLocal | kQuicklyMapped, kLocal);
  const VkMemoryType& chosen = adapter.memory.memoryTypes[type];
  if (needs.size > adapter.memory.memoryHeaps[chosen.heapIndex].size) {
    check(VK_ERROR_OUT_OF_DEVICE_MEMORY, "vkAllocateMemory");
  }
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo memory{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                    .pNext = &flags,
                                    .allocationSize = needs.size,
                                    .memoryTypeIndex = type};
  check(vk.AllocateMemory(device, &memory, nullptr, &made->memory_), "vkAllocateMemory");
  check(vk.BindBufferMemory(device, made->buffer, made->memory_, 0), "vkBindBufferMemory");

  const VkBufferDeviceAddressInfo address{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                          .buffer = made->buffer};
  made->address = vk.GetBufferDeviceAddress(device, &address);
  if (use == Use::staging || (maps && (chosen.propertyFlags & kQuicklyMapped) == kQuicklyMapped)) {
    void* data = nullptr;
    check(vk.MapMemory(device, made->memory_, 0, VK_WHOLE_SIZE, 0, &data), "vkMapMemory");
    made->mapped = static_cast<std::byte*>(data);
  }
  return made;
}

Allocation::~Allocation() {
  api().DestroyBuffer(device_, buffer, nullptr);
  api().FreeMemory(device_, memory_, nullptr);
}

Heap::Heap(const Adapter& adapter, VkDevice device)
    : adapter_(adapter), device_(device), block_bytes_(block_size_for(adapter)) {}

bool Heap::add_block(std::int64_t bytes) {
  try {
    blocks_.push_front(
        {Allocation::make(adapter_, device_, bytes, Allocation::Use::device), bytes, {{0, bytes}}});
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::memory) throw;
    return false;
  }
}

std::optional<Heap::Piece> Heap::take(std::int64_t bytes) {
  bytes = aligned(bytes);
  for (auto block = blocks_.begin(); block != blocks_.end(); ++block) {
    const auto gap = std::ranges::find_if(
        block->gaps, [&](const auto& each) { return each.second - each.first >= bytes; });
    if (gap == block->gaps.end()) continue;
    const auto [start, end] = *gap;
    block->gaps.erase(gap);
    if (start + bytes < end) block->gaps.emplace(start + bytes, end);
    return Piece{{*block->allocation, start}, bytes, block};
  }
  // A device that is nearly full may have room for the piece, but not for a whole block.
  const bool has_room = (bytes < block_bytes_ / 4 && add_block(block_bytes_)) || add_block(bytes);
  return has_room ? take(bytes) : std::nullopt;
}

void Heap::give_back(const Piece& piece) {
  std::map<std::int64_t, std::int64_t>& gaps = piece.block->gaps;
  auto gap = gaps.emplace(piece.place.offset, piece.place.offset + piece.bytes).first;
  if (gap != gaps.begin() && std::prev(gap)->second == gap->first) --gap;
  for (auto next = std::next(gap); next != gaps.end() && next->first == gap->second;) {
    gap->second = next->second;
    next = gaps.erase(next);
  }
  if (gap->second - gap->first == piece.block->bytes) blocks_.erase(piece.block);
}

}  // namespace ly::runtime::vulkan
