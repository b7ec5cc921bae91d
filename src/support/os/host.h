#pragma once

// The computer and its load, as the operating system describes them. The probe reports these.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ly {

/// What the system schedules threads on. Those of one `core` are hyper-thread siblings.
struct LogicalCpu {
  int number = 0;
  int core = 0;  ///< The lowest number among its siblings, itself included.
  int package = 0;
  std::int64_t speed = 0;  ///< Larger for the fast cores of a hybrid processor; 0 if unknown.
};

/// CPU numbers in the order in which threads take them: one of each physical core, fast cores
/// first and a package at a time, and only then the siblings.
std::vector<int> pinning_order(const std::vector<LogicalCpu>& cpus);
int physical_cores(const std::vector<LogicalCpu>& cpus);

struct BusyProcess {
  std::string name;
  int pid = 0;
  double cpus = 0;  ///< How many CPUs it kept busy.
};

struct HostDescription {
  std::string name;
  std::string system;
  std::string processor;
  std::vector<LogicalCpu> cpus;  ///< Those that this process may use.
  int usable_threads = 1;        ///< Fewer than `cpus` under a cgroup's quota.
  std::optional<double> megahertz;
  std::optional<std::string> governor;
  std::vector<std::int64_t> cache_bytes;  ///< The data caches that one core sees, level 1 first.
  std::int64_t last_cache_bytes = 0;      ///< Of all last-level caches together.
  std::int64_t memory_bytes = 0;
  std::int64_t free_memory_bytes = 0;  ///< Within a cgroup's limit.
};

/// What else is running.
struct Load {
  double busy_cpus = 0;  ///< Including time that a hypervisor took.
  std::vector<BusyProcess> processes;
};

std::vector<int> allowed_cpus();
/// On Linux, `root` is where /proc and /sys are looked for.
HostDescription describe_host(const std::vector<int>& allowed,
                              const std::filesystem::path& root = "/");
/// Watches the system for a fifth of a second.
Load observe_load();

}  // namespace ly
