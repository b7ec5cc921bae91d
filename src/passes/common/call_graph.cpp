#include "passes/common/call_graph.h"

#include <algorithm>
#include <set>

namespace ly::passes {

using namespace ir;

// Cycles are found after Tarjan.
CallGraph::CallGraph(const Kernel& kernel)
    : recurses(kernel.functions.size()), call_sites(kernel.functions.size()) {
  const auto callees_of = [&](const Block& body) {
    std::set<std::size_t> callees;
    walk(kernel, body, [&](Value, const Inst& inst) {
      if (inst.op != Op::call) return;
      callees.insert(static_cast<std::size_t>(inst.imm));
      ++call_sites[static_cast<std::size_t>(inst.imm)];
    });
    return callees;
  };
  constexpr std::size_t kUnseen = 0;
  constexpr std::size_t kDone = SIZE_MAX;
  std::vector<std::size_t> lowest(kernel.functions.size(), kUnseen);
  std::vector<std::size_t> open;
  const auto visit = [&](const auto& self, std::size_t function) -> void {
    open.push_back(function);
    const std::size_t height = lowest[function] = open.size();
    const std::set<std::size_t> callees = callees_of(kernel.functions[function].body);
    for (const std::size_t callee : callees) {
      if (lowest[callee] == kUnseen) self(self, callee);
      lowest[function] = std::min(lowest[function], lowest[callee]);
    }
    if (lowest[function] < height) return;
    const bool is_cycle = open.size() > height || callees.contains(function);
    for (; open.size() >= height; open.pop_back()) {
      recurses[open.back()] = is_cycle;
      lowest[open.back()] = kDone;
      callees_first.push_back(open.back());
    }
  };
  callees_of(kernel.body);
  for (std::size_t function = 0; function < kernel.functions.size(); ++function) {
    if (lowest[function] == kUnseen) visit(visit, function);
  }
}

}  // namespace ly::passes
