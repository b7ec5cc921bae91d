#include "support/os/host.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <thread>
#include <tuple>

#include "support/os/cpu_times.h"

namespace ly {

std::vector<int> pinning_order(const std::vector<LogicalCpu>& cpus) {
  // The fastest few cores of an ordinary processor differ by a few percent, which is no class.
  std::int64_t fastest = 0;
  for (const LogicalCpu& cpu : cpus) fastest = std::max(fastest, cpu.speed);
  std::map<int, int> siblings_seen;
  std::set<std::tuple<int, bool, int, int>> ranked;
  for (const LogicalCpu& cpu : cpus) {
    ranked.emplace(siblings_seen[cpu.core]++, cpu.speed * 10 < fastest * 9, cpu.package,
                   cpu.number);
  }
  std::vector<int> order;
  for (const auto& rank : ranked) order.push_back(std::get<3>(rank));
  return order;
}

int physical_cores(const std::vector<LogicalCpu>& cpus) {
  std::set<int> cores;
  for (const LogicalCpu& cpu : cpus) cores.insert(cpu.core);
  return static_cast<int>(cores.size());
}

Load observe_load() {
  constexpr double kWorthNaming = 0.1;
  const auto began = std::chrono::steady_clock::now();
  const CpuTimes before = read_cpu_times();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  const std::chrono::duration<double> watched = std::chrono::steady_clock::now() - began;
  const CpuTimes after = read_cpu_times();

  Load load{(after.busy - before.busy) / watched.count(), {}};
  for (const auto& [pid, process] : after.processes) {
    const auto earlier = before.processes.find(pid);
    const double start = earlier == before.processes.end() ? 0 : earlier->second.seconds;
    const double cpus = (process.seconds - start) / watched.count();
    if (cpus >= kWorthNaming) load.processes.push_back({process.name, pid, cpus});
  }
  std::ranges::sort(load.processes, std::greater(), &BusyProcess::cpus);
  return load;
}

}  // namespace ly
