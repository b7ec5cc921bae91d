#include "support/os/host.h"

#include <mach/mach.h>
#include <sys/utsname.h>

#include <algorithm>
#include <numeric>

#include "support/format.h"
#include "support/os/cpu_limits.h"
#include "support/os/darwin/sysctl.h"
#include "support/os/pages.h"

namespace ly {
namespace {

/// No thread can be pinned, so the numbers are our own: fast cores first, and siblings together.
std::vector<LogicalCpu> all_cpus() {
  const std::int64_t levels = std::max<std::int64_t>(sysctl_number("hw.nperflevels"), 1);
  std::vector<LogicalCpu> cpus;
  for (std::int64_t level = 0; level < levels; ++level) {
    const std::string prefix = levels > 1 ? strf("hw.perflevel{}.", level) : "hw.";
    const std::int64_t logical = sysctl_number(prefix + "logicalcpu");
    const std::int64_t physical = std::max<std::int64_t>(sysctl_number(prefix + "physicalcpu"), 1);
    const std::int64_t siblings = std::max<std::int64_t>(logical / physical, 1);
    for (std::int64_t k = 0; k < logical; ++k) {
      const auto number = static_cast<int>(cpus.size());
      cpus.push_back({number, number - static_cast<int>(k % siblings), 0, levels - level});
    }
  }
  return cpus;
}

std::int64_t free_memory_bytes() {
  static const host_t host = mach_host_self();
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count);
  return (std::int64_t{pages.free_count} + pages.inactive_count) * sysctl_number("hw.pagesize");
}

}  // namespace

std::vector<int> allowed_cpus() {
  std::vector<int> allowed(usable_cpus());
  std::iota(allowed.begin(), allowed.end(), 0);
  return allowed;
}

HostDescription describe_host(const std::vector<int>& allowed, const std::filesystem::path&) {
  HostDescription host;
  utsname system{};
  uname(&system);
  host.name = system.nodename;
  host.system = strf("macOS {} {}", sysctl_text("kern.osproductversion"), system.machine);
  host.processor = sysctl_text("machdep.cpu.brand_string");

  const std::vector<LogicalCpu> all = all_cpus();
  for (const int number : allowed) {
    host.cpus.push_back(number < std::ssize(all) ? all[number] : LogicalCpu{number, number});
  }
  host.usable_threads = static_cast<int>(allowed.size());
  if (const std::int64_t hertz = sysctl_number("hw.cpufrequency"); hertz > 0) {
    host.megahertz = static_cast<double>(hertz) / 1e6;
  }
  for (const std::string cache : {"l1dcachesize", "l2cachesize", "l3cachesize"}) {
    const std::int64_t bytes =
        std::max(sysctl_number("hw.perflevel0." + cache), sysctl_number("hw." + cache));
    if (bytes > 0) host.cache_bytes.push_back(bytes);
  }
  host.last_cache_bytes = usable_cache_bytes(host.usable_threads).value_or(0);
  host.memory_bytes = physical_memory_bytes();
  host.free_memory_bytes = free_memory_bytes();
  return host;
}

}  // namespace ly
