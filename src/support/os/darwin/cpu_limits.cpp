#include "support/os/cpu_limits.h"

#include <algorithm>

#include "support/os/darwin/sysctl.h"

namespace ly {

int usable_cpus() { return std::max(static_cast<int>(sysctl_number("hw.activecpu")), 1); }

std::optional<int> cgroup_cpu_quota(const std::filesystem::path&) { return std::nullopt; }

std::optional<std::int64_t> usable_cache_bytes(int threads, const std::filesystem::path&) {
  if (const std::int64_t shared = sysctl_number("hw.l3cachesize"); shared > 0) return shared;
  // On Apple's own processors the last that the system tells of is that of a cluster of cores.
  const std::int64_t bytes = sysctl_number("hw.perflevel0.l2cachesize");
  const std::int64_t sharers = sysctl_number("hw.perflevel0.cpusperl2");
  if (bytes <= 0 || sharers <= 0) return std::nullopt;
  const std::int64_t fast =
      std::min<std::int64_t>(threads, sysctl_number("hw.perflevel0.logicalcpu"));
  return bytes * ((fast - 1) / sharers + 1);
}

}  // namespace ly
