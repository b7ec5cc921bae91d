#include "support/os/host.h"

#include <algorithm>
#include <array>
#include <map>

#include "support/format.h"
#include "support/os/cpu_limits.h"
#include "support/os/windows/processors.h"

namespace ly {
namespace {

constexpr const wchar_t* kProcessorKey = L"HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0";

template <class Value>
Value processor_entry(const wchar_t* name, DWORD type) {
  Value value{};
  DWORD bytes = sizeof value;
  const LSTATUS status =
      RegGetValueW(HKEY_LOCAL_MACHINE, kProcessorKey, name, type, nullptr, &value, &bytes);
  return status == ERROR_SUCCESS ? value : Value{};
}

using Text = std::array<wchar_t, 256>;

std::string host_name() {
  Text name{};
  DWORD size = name.size();
  return GetComputerNameExW(ComputerNameDnsHostname, name.data(), &size) != 0 ? narrow(name.data())
                                                                              : "";
}

/// The documented function tells a program only of versions that its manifest names.
std::string system_name() {
  OSVERSIONINFOW version{.dwOSVersionInfoSize = sizeof version};
  system_function<LONG(OSVERSIONINFOW*)>(L"ntdll", "RtlGetVersion")(&version);
  const bool is_wine = system_function<void()>(L"ntdll", "wine_get_version") != nullptr;
  return strf("Windows {}.{}.{} x86_64{}", version.dwMajorVersion, version.dwMinorVersion,
              version.dwBuildNumber, is_wine ? " (Wine)" : "");
}

std::vector<LogicalCpu> describe_cpus(const std::vector<int>& allowed) {
  std::map<int, LogicalCpu> all;
  for (const ProcessorPart& core : processor_parts(RelationProcessorCore)) {
    for (const int cpu : core.cpus)
      all[cpu] = {cpu, core.cpus.front(), 0, core.efficiency_class + 1};
  }
  int number = 0;
  for (const ProcessorPart& package : processor_parts(RelationProcessorPackage)) {
    for (const int cpu : package.cpus)
      all.try_emplace(cpu, LogicalCpu{cpu, cpu}).first->second.package = number;
    ++number;
  }
  std::vector<LogicalCpu> cpus;
  for (const int cpu : allowed) cpus.push_back(all.contains(cpu) ? all[cpu] : LogicalCpu{cpu, cpu});
  return cpus;
}

void describe_caches(HostDescription& host, const std::vector<int>& allowed) {
  const int first = pinning_order(host.cpus).front();
  std::map<int, std::int64_t> own;  // By level.
  std::map<int, std::int64_t> totals;
  for (const ProcessorPart& cache : processor_parts(RelationCache)) {
    if (std::ranges::count(cache.cpus, first) != 0) own[cache.level] = cache.bytes;
    if (std::ranges::find_first_of(cache.cpus, allowed) != cache.cpus.end())
      totals[cache.level] += cache.bytes;
  }
  for (const auto& [level, bytes] : own) host.cache_bytes.push_back(bytes);
  if (!totals.empty()) host.last_cache_bytes = totals.rbegin()->second;
}

}  // namespace

// Those of one group, since a thread leaves its group only when it is told to.
std::vector<int> allowed_cpus() {
  GROUP_AFFINITY set{};
  if (GetThreadGroupAffinity(GetCurrentThread(), &set) == 0 || set.Mask == 0) return {0};
  return cpus_in(set);
}

HostDescription describe_host(const std::vector<int>& allowed, const std::filesystem::path&) {
  HostDescription host;
  host.name = host_name();
  host.system = system_name();
  host.processor = narrow(processor_entry<Text>(L"ProcessorNameString", RRF_RT_REG_SZ).data());
  host.processor.erase(host.processor.find_last_not_of(' ') + 1);
  host.cpus = describe_cpus(allowed);
  const auto count = static_cast<int>(allowed.size());
  host.usable_threads = std::min(count, cgroup_cpu_quota().value_or(count));
  if (const auto megahertz = processor_entry<DWORD>(L"~MHz", RRF_RT_REG_DWORD))
    host.megahertz = megahertz;
  describe_caches(host, allowed);

  MEMORYSTATUSEX memory{.dwLength = sizeof memory};
  GlobalMemoryStatusEx(&memory);
  host.memory_bytes = static_cast<std::int64_t>(memory.ullTotalPhys);
  host.free_memory_bytes =
      static_cast<std::int64_t>(std::min(memory.ullAvailPhys, memory.ullAvailPageFile));
  return host;
}

}  // namespace ly
