#include <optional>

#include "analysis/recurrence.h"
#include "analysis/waiting.h"
#include "ir/views.h"
#include "passes/emit/inner_axes.h"
#include "passes/passes.h"
#include "support/error.h"

namespace ly::passes {
namespace {

using namespace ir;

/// Iterations that meet at barriers or wait for one another arrange their own order.
bool cooperates(const analysis::Facts& facts, const Inst& loop) {
  const Kernel& k = facts.kernel;
  const analysis::Effects effects = facts.effects.of(loop.body());
  bool found = false;
  walk(k, loop.body(), [&](Value, const Inst& inst) {
    found = found || has(inst.op, Convergent) || info(inst.op).signature == Signature::position ||
            (is_array_access(inst) && k.array_of(inst).shared) ||
            (inst.op == Op::while_ && analysis::may_wait(k, facts.effects, inst, effects.writes));
  });
  return found;
}

}  // namespace

void order_recurrences(Kernel& kernel, bool on_cpu) {
  std::optional<analysis::Facts> facts;
  std::map<Value, unsigned> ordered_axes;
  walk(kernel, kernel.body, [&](Value v, Inst& loop) {
    if (loop.op != Op::parallel || (loop.flags & (Fast | Ordered)) != 0 ||
        analysis::is_plainly_independent(kernel, loop)) {
      return;
    }
    if (!facts) facts.emplace(kernel);
    if (cooperates(*facts, loop)) return;
    analysis::LoopSummary summary(*facts, v);
    const analysis::Recurrence found = analysis::recurrence_in(summary);
    if (found.axes == 0) return;

    const unsigned all = (1U << summary.indices.size()) - 1;
    const bool is_sparse = visits_active_cells(kernel, loop);
    const unsigned axes = is_sparse ? all : found.axes;
    // One thread can walk the list of active cells, which may be far shorter than their domain.
    if (!is_sparse || found.moves) {
      ordered_axes[v] = axes;
    } else if (!on_cpu) {
      const Inst& write = kernel[found.writes[0]];
      throw Error(
          ErrorKind::compilation,
          strf("iterations of a loop over active cells depend on one another through this "
               "write to '{}', and a GPU cannot run them in order. Use an atomic operation, "
               "or put ti.loop_config(serialize=True) or ti.loop_config(unordered=True) "
               "before the loop",
               kernel.array_of(write).name),
          kernel.where(write));
    }
    loop.flags |= Ordered;
    if (axes == all || loop.imm == 1) loop.imm = axes == all ? 1 : 0;
    for (const Value write : found.writes) kernel[write].flags |= Ordered;
  });
  move_axes_inside(kernel, ordered_axes);
}

}  // namespace ly::passes
