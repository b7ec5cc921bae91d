#include "support/os/host.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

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

}  // namespace ly
