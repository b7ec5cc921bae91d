#include "runtime/launch_memory.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/mirror.h"

namespace ly::runtime {
namespace {

/// A copy lies at the same place within so many bytes, so it is aligned as its original is.
constexpr std::int64_t kKeptAlignment = 16;

/// Copies the elements of a view from where they lie `distance` bytes further on.
void copy_elements(const View& view, std::size_t axis, std::byte* at, std::ptrdiff_t distance) {
  if (axis == view.shape.size()) {
    std::memcpy(at, at + distance, static_cast<std::size_t>(byte_size(view.element)));
    return;
  }
  for (std::int64_t k = 0; k < view.shape[axis]; ++k) {
    copy_elements(view, axis + 1, at + k * view.strides[axis], distance);
  }
}

}  // namespace

LaunchMemory::~LaunchMemory() {
  for (const DeviceSpan allocation : borrowed_) turn_.release(allocation);
}

DeviceSpan LaunchMemory::borrow(std::int64_t bytes) {
  return borrowed_.emplace_back(turn_.allocate(bytes));
}

void LaunchMemory::bind(const BufferUse& use, const SlotMemory& memory, std::byte* address) {
  if (memory.is_on_device) {
    const DeviceSpan reach{std::bit_cast<DeviceHandle>(memory.begin), 0, memory.end - memory.begin};
    bindings_.push_back({reach, address - memory.begin});
  } else if (Mirror* mirror = memory.mirror ? memory.mirror : Mirror::holding(turn_, address)) {
    bindings_.push_back(mirror->bind(turn_, address, use.writes));
  } else {
    staged_.push_back({&use, &memory, address, bindings_.size()});
    bindings_.emplace_back();
  }
}

void LaunchMemory::stage(std::span<const Staged> overlapping, std::byte* end) {
  std::byte* const begin = overlapping[0].memory->begin;
  const std::int64_t skew = std::bit_cast<std::int64_t>(begin) % kKeptAlignment;
  const DeviceSpan room = borrow(skew + (end - begin));
  for (const Staged& array : overlapping) {
    bindings_[array.binding] = {room, skew + (array.address - begin)};
  }
  if (!std::ranges::all_of(overlapping, [](const Staged& s) { return s.use->overwrites; })) {
    turn_.upload({room.handle, skew, end - begin}, begin);
  }
}

std::span<const Binding> LaunchMemory::stage() {
  std::ranges::sort(staged_, {}, [](const Staged& array) { return array.memory->begin; });
  for (auto first = staged_.begin(); first != staged_.end();) {
    std::byte* end = first->memory->end;
    auto last = first + 1;
    for (; last != staged_.end() && last->memory->begin < end; ++last) {
      end = std::max(end, last->memory->end);
    }
    stage({first, last}, end);
    first = last;
  }
  return bindings_;
}

bool LaunchMemory::has_to_write_back() const {
  return std::ranges::any_of(staged_, [](const Staged& array) { return array.use->writes; });
}

void LaunchMemory::write_back() {
  for (const Staged& array : staged_) {
    if (!array.use->writes) continue;
    const SlotMemory& memory = *array.memory;
    const Binding& binding = bindings_[array.binding];
    const DeviceSpan from{binding.reach.handle, binding.origin - (array.address - memory.begin),
                          memory.end - memory.begin};
    if (memory.scattered == nullptr) {
      turn_.download(memory.begin, from);
      continue;
    }
    // The bytes between the elements are not ours to write.
    std::vector<std::byte> all(static_cast<std::size_t>(from.bytes));
    turn_.download(all.data(), from);
    copy_elements(*memory.scattered, 0, array.address, all.data() - memory.begin);
  }
}

}  // namespace ly::runtime
