#include "support/os/host.h"

#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <thread>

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

struct Ticks {
  std::int64_t busy = 0;
  std::map<int, std::pair<std::string, std::int64_t>> processes;
};

Ticks read_ticks() {
  Ticks ticks;
  std::ifstream totals("/proc/stat");
  std::string word;
  std::array<std::int64_t, 8> columns{};  // User, nice, system, idle, waiting, two more, stolen.
  totals >> word;
  for (std::int64_t& column : columns) totals >> column;
  for (const std::size_t column : {0, 1, 2, 5, 6, 7}) ticks.busy += columns[column];

  std::error_code error;
  for (fs::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
    const auto pid = static_cast<int>(std::strtol(entry->path().filename().c_str(), nullptr, 10));
    std::string line;
    if (pid <= 0 || pid == getpid()) continue;
    std::getline(std::ifstream(entry->path() / "stat"), line, '\0');
    const std::size_t open = line.find('(');
    const std::size_t close = line.rfind(')');  // A name may hold anything.
    if (open == std::string::npos || close == std::string::npos) continue;
    std::istringstream fields(line.substr(close + 1));
    for (int skipped = 0; skipped < 11; ++skipped) fields >> word;
    std::int64_t user = 0;
    std::int64_t system = 0;
    fields >> user >> system;
    ticks.processes[pid] = {line.substr(open + 1, close - open - 1), user + system};
  }
  return ticks;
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

Load observe_load() {
  constexpr double kWorthNaming = 0.1;
  const auto began = std::chrono::steady_clock::now();
  const Ticks before = read_ticks();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  const std::chrono::duration<double> watched = std::chrono::steady_clock::now() - began;
  const double ticks_of_one_cpu = watched.count() * static_cast<double>(sysconf(_SC_CLK_TCK));
  const Ticks after = read_ticks();

  Load load{static_cast<double>(after.busy - before.busy) / ticks_of_one_cpu, {}};
  for (const auto& [pid, process] : after.processes) {
    const auto earlier = before.processes.find(pid);
    const auto start = earlier == before.processes.end() ? 0 : earlier->second.second;
    const double cpus = static_cast<double>(process.second - start) / ticks_of_one_cpu;
    if (cpus >= kWorthNaming) load.processes.push_back({process.first, pid, cpus});
  }
  std::ranges::sort(load.processes, std::greater(), &BusyProcess::cpus);
  return load;
}

}  // namespace ly
