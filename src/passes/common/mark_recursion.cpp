#include <utility>
#include <vector>

#include "passes/passes.h"

namespace ly::passes {

void mark_recursion(ir::Kernel& kernel) {
  std::vector<bool> has_bounded_depth(kernel.functions.size());
  const auto is_bounded = [&](const ir::Block& block) {
    bool holds = true;
    walk(kernel, block, [&](ir::Value, const ir::Inst& inst) {
      holds &= inst.op != ir::Op::call || has_bounded_depth[static_cast<std::size_t>(inst.imm)];
    });
    return holds;
  };
  for (bool grows = true; std::exchange(grows, false);) {
    for (std::size_t k = 0; k < kernel.functions.size(); ++k) {
      if (has_bounded_depth[k] || !is_bounded(kernel.functions[k].body)) continue;
      has_bounded_depth[k] = grows = true;
    }
  }
  if (kernel.functions.empty()) return;
  for (const ir::Value task : kernel.body.body) {
    kernel.tasks[static_cast<std::size_t>(kernel[task].imm)].recurses =
        !is_bounded(kernel[task].body());
  }
}

}  // namespace ly::passes
