#include "support/os/host.h"

#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <sstream>

#include "support/format.h"
#include "support/os/cpu_limits.h"

namespace ly {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kKB = 1024;

/// What a file starts with, such as the 0 of "0-1" or the 32 of "32K".
template <class T>
std::optional<T> first_in(const fs::path& file) {
  T value{};
  if (std::ifstream(file) >> value) return value;
  return std::nullopt;
}

/// The text after the colon, on the first line that starts with `key`.
std::optional<std::string> entry_in(const fs::path& file, std::string_view key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t colon = line.find(':');
    if (!line.starts_with(key) || colon == std::string::npos) continue;
    return line.substr(std::min(line.find_first_not_of(" \t", colon + 1), line.size()));
  }
  return std::nullopt;
}

std::optional<double> number_in(const fs::path& file, std::string_view key) {
  double value = 0;
  if (std::istringstream(entry_in(file, key).value_or("")) >> value) return value;
  return std::nullopt;
}

fs::path folder_of(const fs::path& root, int cpu) {
  return root / strf("sys/devices/system/cpu/cpu{}", cpu);
}

LogicalCpu describe_cpu(const fs::path& root, int number) {
  const fs::path folder = folder_of(root, number);
  const auto top_frequency = first_in<std::int64_t>(folder / "cpufreq/cpuinfo_max_freq");
  return {number, first_in<int>(folder / "topology/thread_siblings_list").value_or(number),
          first_in<int>(folder / "topology/physical_package_id").value_or(0),
          top_frequency.value_or(first_in<std::int64_t>(folder / "cpu_capacity").value_or(0))};
}

void describe_caches(HostDescription& host, const fs::path& root) {
  std::map<int, std::map<int, std::int64_t>> sizes;  // By level, then by the first CPU to share it.
  const std::vector<int> order = pinning_order(host.cpus);
  for (const int cpu : order) {
    for (int index = 0;; ++index) {
      const fs::path cache = folder_of(root, cpu) / strf("cache/index{}", index);
      const auto level = first_in<int>(cache / "level");
      if (!level) break;
      const auto kilobytes = first_in<std::int64_t>(cache / "size");
      if (!kilobytes || first_in<std::string>(cache / "type") == "Instruction") continue;
      sizes[*level][first_in<int>(cache / "shared_cpu_list").value_or(cpu)] = *kilobytes * kKB;
      if (cpu == order.front()) host.cache_bytes.push_back(*kilobytes * kKB);
    }
  }
  if (sizes.empty()) return;
  for (const auto& [cpu, bytes] : sizes.rbegin()->second) host.last_cache_bytes += bytes;
}

/// What the memory limits of the process's cgroup and of its ancestors leave, in either version.
std::int64_t within_cgroups(std::int64_t bytes, const fs::path& root) {
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const bool is_v2 = line.starts_with("0::");
    if (!is_v2 && line.find(":memory:") == std::string::npos) continue;
    const fs::path mount = root / (is_v2 ? "sys/fs/cgroup" : "sys/fs/cgroup/memory");
    fs::path group = fs::path(line.substr(line.find(':', line.find(':') + 1) + 1)).relative_path();
    for (;; group = group.parent_path()) {
      const fs::path limit = mount / group / (is_v2 ? "memory.max" : "memory.limit_in_bytes");
      bytes = std::min(bytes, first_in<std::int64_t>(limit).value_or(bytes));
      if (group.empty()) break;
    }
  }
  return bytes;
}

}  // namespace

std::vector<int> allowed_cpus() {
  std::array<cpu_set_t, 8> mask{};
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return {std::max(sched_getcpu(), 0)};
  std::vector<int> allowed;
  for (int cpu = 0; cpu < static_cast<int>(8 * sizeof mask); ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) allowed.push_back(cpu);
  }
  return allowed;
}

HostDescription describe_host(const std::vector<int>& allowed, const fs::path& root) {
  HostDescription host;
  utsname system{};
  uname(&system);
  host.name = system.nodename;
  host.system = strf("{} {} {}", system.sysname, system.release, system.machine);
  host.processor = entry_in(root / "proc/cpuinfo", "model name").value_or(system.machine);

  for (const int number : allowed) host.cpus.push_back(describe_cpu(root, number));
  const auto count = static_cast<int>(allowed.size());
  host.usable_threads = std::min(count, cgroup_cpu_quota(root).value_or(count));
  describe_caches(host, root);

  const fs::path frequency = folder_of(root, pinning_order(host.cpus).front()) / "cpufreq";
  const auto kilohertz = first_in<double>(frequency / "scaling_cur_freq");
  host.megahertz = kilohertz ? *kilohertz / 1000 : number_in(root / "proc/cpuinfo", "cpu MHz");
  host.governor = first_in<std::string>(frequency / "scaling_governor");

  const auto memory = [&](std::string_view key) {
    return static_cast<std::int64_t>(number_in(root / "proc/meminfo", key).value_or(0)) * kKB;
  };
  host.memory_bytes = memory("MemTotal");
  host.free_memory_bytes = within_cgroups(memory("MemAvailable"), root);
  return host;
}

}  // namespace ly
