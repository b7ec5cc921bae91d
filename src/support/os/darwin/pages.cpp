#include "support/os/pages.h"

#include <sys/mman.h>

#include "support/os/darwin/sysctl.h"

namespace ly {

// The system never sets memory aside for a mapping.
std::byte* map_pages(std::size_t bytes, bool /*only_reserve*/) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start);
}

void unmap_pages(std::byte* start, std::size_t bytes) { munmap(start, bytes); }

void prefer_huge_pages(std::byte*, std::size_t) {}

std::int64_t physical_memory_bytes() { return sysctl_number("hw.memsize"); }

// Swap has no size of its own: it grows on the disk as it is needed.
std::int64_t machine_memory_bytes() {
  static const std::int64_t bytes = 2 * physical_memory_bytes();
  return bytes;
}

}  // namespace ly
