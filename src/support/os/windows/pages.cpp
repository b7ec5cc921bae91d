#include "support/os/pages.h"

#include "support/os/windows/reservations.h"
#include "support/os/windows/system.h"

namespace ly {
namespace {

/// Less is committed at once, which spares it faults, and lets a driver read it.
constexpr std::size_t kWorthReserving = std::size_t{64} << 20U;

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  return status;
}

}  // namespace

std::byte* map_pages(std::size_t bytes, bool only_reserve) {
  if (only_reserve && bytes >= kWorthReserving) return reserve_pages(bytes);
  return static_cast<std::byte*>(
      VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void unmap_pages(std::byte* start, std::size_t /*bytes*/) {
  MEMORY_BASIC_INFORMATION region{};  // A reservation begins before `start`.
  if (VirtualQuery(start, &region, sizeof region) != 0)
    VirtualFree(region.AllocationBase, 0, MEM_RELEASE);
}

// Large pages need a privilege that users do not have.
void prefer_huge_pages(std::byte*, std::size_t) {}

std::int64_t physical_memory_bytes() {
  return static_cast<std::int64_t>(memory_status().ullTotalPhys);
}

std::int64_t machine_memory_bytes() {
  static const auto bytes = static_cast<std::int64_t>(memory_status().ullTotalPageFile);
  return bytes;
}

}  // namespace ly
