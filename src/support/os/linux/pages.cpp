#include "support/os/pages.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <limits>
#include <memory>

namespace ly {

std::byte* map_pages(std::size_t bytes, bool only_reserve) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (only_reserve ? MAP_NORESERVE : 0);
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start);
}

void unmap_pages(std::byte* start, std::size_t bytes) { munmap(start, bytes); }

void prefer_huge_pages(std::byte* start, std::size_t bytes) {
  void* first = start;
  if (std::align(kHugePage, kHugePage, first, bytes) != nullptr) {
    madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
}

std::int64_t physical_memory_bytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

std::int64_t machine_memory_bytes() {
  static const std::int64_t bytes = [] {
    struct sysinfo machine{};
    if (sysinfo(&machine) != 0) return std::numeric_limits<std::int64_t>::max();
    return static_cast<std::int64_t>((machine.totalram + machine.totalswap) * machine.mem_unit);
  }();
  return bytes;
}

}  // namespace ly
