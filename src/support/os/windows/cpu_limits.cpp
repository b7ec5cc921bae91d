#include "support/os/cpu_limits.h"

#include <algorithm>

#include "support/os/host.h"
#include "support/os/windows/processors.h"

namespace ly {

// Containers set such a cap.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path&) {
  constexpr DWORD kCapped =
      JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
  constexpr DWORD kWholeMachine = 10000;
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION limit{};
  QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &limit, sizeof limit,
                            nullptr);
  if ((limit.ControlFlags & kCapped) != kCapped || limit.CpuRate == 0) return std::nullopt;
  const DWORD cpus = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
  return static_cast<int>((limit.CpuRate * cpus + kWholeMachine - 1) / kWholeMachine);
}

std::optional<std::int64_t> usable_cache_bytes(int threads, const std::filesystem::path&) {
  const std::vector<ProcessorPart> caches = processor_parts(RelationCache);
  const auto last = std::ranges::max_element(caches, {}, &ProcessorPart::level);
  if (last == caches.end()) return std::nullopt;
  return last->bytes * ((threads - 1) / std::ssize(last->cpus) + 1);
}

int usable_cpus() {
  const auto allowed = static_cast<int>(allowed_cpus().size());
  return std::min(allowed, cgroup_cpu_quota().value_or(allowed));
}

}  // namespace ly
