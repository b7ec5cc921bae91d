#include "support/os/cpu_limits.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

namespace ly {
namespace {

namespace fs = std::filesystem;

int affinity_count() {
  std::array<cpu_set_t, 8> mask{};  // 8,192 CPUs, the most that Linux is built for.
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) {
    return static_cast<int>(std::thread::hardware_concurrency());
  }
  return CPU_COUNT_S(sizeof mask, mask.data());
}

/// No limit is "max" in version 2 of cgroups, which does not parse, and -1 in version 1.
std::optional<int> quota_of(const fs::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (std::ifstream file(group / "cpu.max"); file) {
    file >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>((quota + period - 1) / period);
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {  // number:controllers:path
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool has_cpu = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!controllers.empty() && !has_cpu) continue;

    // In a container the path may be the host's, while the mount is the container's own group.
    const fs::path mount = root / "sys/fs/cgroup" / (has_cpu ? "cpu" : "");
    fs::path group = fs::path(line.substr(second + 1)).relative_path();
    for (;; group = group.parent_path()) {
      if (const auto quota = quota_of(mount / group)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

std::optional<std::int64_t> usable_cache_bytes(int threads, const fs::path& root) {
  std::optional<std::int64_t> last;
  for (int index = 0;; ++index) {
    const fs::path cache =
        root / "sys/devices/system/cpu/cpu0/cache" / ("index" + std::to_string(index));
    std::int64_t kilobytes = 0;
    if (!(std::ifstream(cache / "size") >> kilobytes)) return last;
    std::string map;  // Hexadecimal, with a bit for each CPU that shares it.
    std::ifstream(cache / "shared_cpu_map") >> map;
    int sharers = 0;
    for (const char digit : map) {
      sharers += std::popcount(std::strtoul(std::string(1, digit).c_str(), nullptr, 16));
    }
    last = kilobytes * 1024 * ((threads - 1) / std::max(sharers, 1) + 1);
  }
}

int usable_cpus() {
  const int allowed = std::max(affinity_count(), 1);
  return std::min(allowed, cgroup_cpu_quota().value_or(allowed));
}

}  // namespace ly
