#include "passes/cpu/schedule/task_analysis.h"
#include "passes/passes.h"

namespace ly::passes {

void schedule_loops(ir::Kernel& kernel, const Target& target) {
  apply_schedules(kernel, target, [&](TaskAnalysis& task) {
    if (target.schedule_seed == 0) return choose_schedule(task);
    const auto number = static_cast<std::uint64_t>(task.kernel[task.task].imm);
    return draw_schedule(task, target.schedule_seed + (number << 32U));
  });
}

}  // namespace ly::passes
