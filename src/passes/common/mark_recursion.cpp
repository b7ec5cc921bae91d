#include <vector>

#include "passes/common/call_graph.h"
#include "passes/passes.h"

namespace ly::passes {

void mark_recursion(ir::Kernel& kernel) {
  if (kernel.functions.empty()) return;
  const CallGraph graph(kernel);
  std::vector<bool> reaches_cycle = graph.recurses;
  const auto recurses = [&](const ir::Block& block) {
    bool found = false;
    walk(kernel, block, [&](ir::Value, const ir::Inst& inst) {
      found |= inst.op == ir::Op::call && reaches_cycle[static_cast<std::size_t>(inst.imm)];
    });
    return found;
  };
  for (const std::size_t function : graph.callees_first) {
    if (recurses(kernel.functions[function].body)) reaches_cycle[function] = true;
  }
  for (const ir::Value task : kernel.body.body) {
    kernel.tasks[static_cast<std::size_t>(kernel[task].imm)].recurses =
        recurses(kernel[task].body());
  }
}

}  // namespace ly::passes
