#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace ly {

/// How many threads this process can keep busy, given its affinity and its cgroups' CPU quotas.
int usable_cpus();

/// The tightest quota, rounded up to whole CPUs, of the process's cgroup and its ancestors.
/// On Linux, `root` is where /proc and /sys are looked for. Windows gives the quota of its job.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root = "/");

/// The size of the last-level caches that so many threads have between them.
std::optional<std::int64_t> usable_cache_bytes(int threads,
                                               const std::filesystem::path& root = "/");

}  // namespace ly
