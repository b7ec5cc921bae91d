#include "support/os/growing_pages.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "support/kernel_abi.h"
#include "support/os/fork.h"
#include "support/os/pages.h"

namespace ly {
namespace {

using Address = std::uintptr_t;

// Linux puts programs, their heaps and their mappings terabytes away from here, in every layout.
constexpr Address kLowest = 0x4000'0000'0000;
constexpr Address kHighest = 0x5000'0000'0000;

constexpr std::size_t kStep = kHugePage;
constexpr auto kPadding = static_cast<std::size_t>(kBufferPadding);

bool map_at(Address start, std::size_t bytes) {
  auto* const wanted = reinterpret_cast<std::byte*>(start);
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  void* const got = mmap(wanted, bytes, PROT_READ | PROT_WRITE, kFlags, -1, 0);
  if (got != wanted && got != MAP_FAILED) munmap(got, bytes);  // The flag was not understood.
  return got == wanted;
}

struct Range {
  Address start = 0;
  std::size_t bytes = 0;
  std::vector<bool> is_mapped{};  // By step, up to the last that is.

  /// Calls `visit(first, end)` for each run of steps that are `mapped`, until it returns false.
  template <class Visit>
  bool for_runs(std::size_t step, std::size_t end, bool mapped, const Visit& visit) {
    for (std::size_t next = step; step < end; step = std::max(next, step + 1)) {
      for (next = step; next < end && is_mapped[next] == mapped;) ++next;
      if (next > step && !visit(step, next)) return false;
    }
    return true;
  }

  /// Vector code may read a little to either side.
  bool commit(Address from, std::size_t count) {
    const std::size_t first = (std::max(from - kPadding, start) - start) / kStep;
    const std::size_t end = (std::min(from + count + kPadding - start, bytes) + kStep - 1) / kStep;
    is_mapped.resize(std::max(is_mapped.size(), end));
    return for_runs(first, end, false, [&](std::size_t step, std::size_t next) {
      if (!map_at(start + step * kStep, (next - step) * kStep)) return false;
      for (; step < next; ++step) is_mapped[step] = true;
      return true;
    });
  }
};

struct Ranges {
  ForkSafeMutex mutex;
  std::map<Address, Range> by_start;

  Range* around(Address address) {
    const auto after = by_start.upper_bound(address);
    if (after == by_start.begin()) return nullptr;
    Range& range = std::prev(after)->second;
    return address < range.start + range.bytes ? &range : nullptr;
  }
};

/// Never destroyed, since fields may outlive all that is static.
Ranges& ranges() {
  static auto* const all = new Ranges;
  return *all;
}

Address address_of(const std::byte* pointer) { return reinterpret_cast<Address>(pointer); }

}  // namespace

std::byte* set_aside_pages(std::size_t bytes) {
  const std::lock_guard lock(ranges().mutex);
  const std::size_t whole_steps = (bytes + kStep - 1) / kStep * kStep;
  Address start = kLowest;
  for (const auto& [taken, range] : ranges().by_start) {
    if (start + whole_steps < taken) break;
    start = taken + range.bytes + kStep;
  }
  Range range{start, whole_steps};
  if (start + whole_steps > kHighest || !range.commit(start, 1)) {
    return map_pages(bytes, /*only_reserve=*/true);  // As with a sanitizer, or 39-bit addresses.
  }
  ranges().by_start.emplace(start, std::move(range));
  return reinterpret_cast<std::byte*>(start);
}

void release_pages(std::byte* start, std::size_t bytes) {
  const std::lock_guard lock(ranges().mutex);
  Range* const range = ranges().around(address_of(start));
  if (range == nullptr) return unmap_pages(start, bytes);
  range->for_runs(0, range->is_mapped.size(), true, [&](std::size_t step, std::size_t next) {
    unmap_pages(start + step * kStep, (next - step) * kStep);
    return true;
  });
  ranges().by_start.erase(address_of(start));
}

bool commit_pages(std::byte* start, std::size_t bytes) {
  const std::lock_guard lock(ranges().mutex);
  Range* const range = ranges().around(address_of(start));
  return range == nullptr || range->commit(address_of(start), bytes);
}

bool is_address_space_limited() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

}  // namespace ly
