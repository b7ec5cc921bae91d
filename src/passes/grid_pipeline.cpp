#include "passes/grid_pipeline.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analysis/effects.h"
#include "ir/views.h"
#include "math/math.h"
#include "passes/common/unwind_recursion.h"
#include "passes/grid/passes.h"
#include "passes/passes.h"
#include "support/error.h"

namespace ly::passes {
namespace {

using namespace ir;

// Not `sin`: its error in hardware is absolute, which leaves no digit of a small angle's.
bool is_fast_function(const Inst& inst) {
  return (inst.flags & Fast) != 0 && inst.type == Scalar::f32 &&
         (inst.op == Op::exp || inst.op == Op::log || inst.op == Op::rsqrt);
}

math::Hardware hardware_of(const GridTarget& target) {
  return {.has_fma = target.has_fma,
          .rounds_correctly = target.backend == Backend::cuda,
          .is_native = is_fast_function};
}

[[noreturn]] void refuse(const GridTarget& target, const std::string& what,
                         const SourceLocation& where) {
  throw Error(ErrorKind::compilation,
              strf("this {} device cannot run {}", name_of(target.backend), what), where);
}

void refuse_missing_types(const Kernel& kernel, const GridTarget& target) {
  if (target.has_f64) return;
  const auto is_f64 = [&](Value v) { return kernel.type(v).scalar == Scalar::f64; };
  walk(kernel, [&](Value v, const Inst& inst) {
    if (is_f64(v) || std::ranges::any_of(inst.args, is_f64) ||
        std::ranges::any_of(inst.results, is_f64)) {
      refuse(target, "arithmetic on f64", kernel.where(inst));
    }
  });
}

void note_reports(const Kernel& kernel, std::vector<GridTask>& tasks) {
  const analysis::EffectTable table(kernel);
  const bool prints_notices = std::ranges::any_of(kernel.messages, [](const Message& message) {
    return message.is_notice && !message.is_failure;
  });
  for (const Value v : kernel.body.body) {
    const analysis::Effects effects = table.of(kernel[v].body());
    GridTask& task = tasks[static_cast<std::size_t>(kernel[v].imm)];
    task.may_print = effects.prints || (effects.fails && prints_notices);
    task.may_fail = effects.fails;
  }
}

std::int64_t shared_bytes_of(const Kernel& kernel, const Inst& task) {
  std::set<std::int64_t> seen;
  std::int64_t bytes = 0;
  walk(kernel, task.body(), [&](Value, const Inst& inst) {
    if (!is_array_access(inst)) return;
    const Array& array = kernel.array_of(inst);
    if (array.shared && seen.insert(inst.imm).second) {
      bytes += shared_room(array.size() * byte_size(array.element));
    }
  });
  return bytes;
}

/// Drops the tables of the tasks that were found to do nothing, and numbers the rest afresh.
std::vector<GridTask> settle_tasks(Kernel& kernel, const std::vector<GridTask>& shapes,
                                   const GridTarget& target) {
  const std::vector<TaskInfo> tasks = std::exchange(kernel.tasks, {});
  const std::vector<LoopReport> reports = std::exchange(kernel.reports, {});
  std::vector<GridTask> kept;
  for (const Value v : kernel.body.body) {
    const auto number = static_cast<std::size_t>(std::exchange(kernel[v].imm, std::ssize(kept)));
    kernel.tasks.push_back(tasks[number]);
    kernel.reports.push_back(reports[number]);
    const std::int64_t bytes = shared_bytes_of(kernel, kernel[v]);
    if (bytes > target.max_shared_bytes) {
      refuse(target,
             strf("a loop whose shared arrays take {} bytes; it has {}", bytes,
                  target.max_shared_bytes),
             tasks[number].where);
    }
    kept.emplace_back(shapes[number]).shared_bytes = static_cast<int>(bytes);
  }
  return kept;
}

std::vector<BufferUse> buffer_uses(const Kernel& kernel, const std::set<int>& overwritten) {
  std::map<int, BufferUse> by_slot;
  walk(kernel, [&](Value, const Inst& inst) {
    if (!is_array_access(inst) || kernel.array_of(inst).shared) return;
    const int slot = kernel.array_of(inst).slot;
    BufferUse& use = by_slot[slot];
    use.slot = slot;
    use.reads |= has(inst.op, Reads);
    use.writes |= has(inst.op, Writes);
    use.overwrites = overwritten.contains(slot);
  });
  std::vector<BufferUse> uses;
  uses.reserve(by_slot.size());
  for (const auto& entry : by_slot) uses.push_back(entry.second);
  return uses;
}

}  // namespace

GridInfo lower_for_grid(Kernel& kernel, const GridTarget& target, const Observer& observe) {
  const PassRunner run{kernel, observe};
  GridInfo grid;
  lower_to_shallow(kernel, /*for_lanes=*/false, observe);
  if (!target.has_recursion) run("unwind_recursion", unwind_recursion);
  grid.recurses = !kernel.functions.empty();
  const std::set<int> overwritten = overwritten_slots(kernel);

  run("lower_layouts", lower_layouts, /*on_cpu=*/false);
  run("offload", offload);
  run("hoist_invariants", hoist_invariants);  // The element of a reduction must be invariant.
  run("protect_updates", protect_updates, /*on_cpu=*/false);
  run("simplify", simplify);
  run("guard_accesses", guard_accesses, [](const Array& array) { return array.block_local; });
  run("map_to_grid", [&](Kernel& k) { grid.tasks = map_to_grid(k, target); });
  run("promote_variables", promote_variables);
  run("track_lanes", track_lanes, grid.tasks, target.subgroup_size);
  run("forward_memory", forward_memory);
  run("guard_accesses", guard_accesses, nullptr);
  if (!kernel.levels.empty()) {
    run("lower_sparse_accesses", lower_sparse_accesses);
    run("inline_functions", inline_functions);  // A call could not read the slots in place.
    run("simplify", simplify);
  }
  note_reports(kernel, grid.tasks);
  run("lower_reports", [&](Kernel& k) { grid.report_slot = lower_reports(k); });
  run("lower_addresses", lower_addresses);
  run("expand_library", math::expand_library, hardware_of(target));
  run("simplify", simplify);
  run("fuse_products", fuse_products);
  if (target.has_wide_accesses) run("group_accesses", group_accesses);
  run("hoist_invariants", hoist_invariants);
  run("simplify", simplify);

  refuse_missing_types(kernel, target);
  grid.tasks = settle_tasks(kernel, grid.tasks, target);
  grid.buffers = buffer_uses(kernel, overwritten);
  observe("deep", kernel);
  return grid;
}

}  // namespace ly::passes
