#include "passes/pipeline.h"

#include "math/math.h"
#include "passes/common/overflow_notices.h"
#include "passes/cpu/narrow_integers.h"
#include "passes/cpu/unroll_searches.h"
#include "passes/passes.h"
#include "passes/sparse/sort_lists.h"
#include "passes/work/count_lanes.h"

namespace ly::passes {

namespace {

void lower(ir::Kernel& kernel, bool for_lanes, bool on_cpu, const Observer& observe) {
  const PassRunner run{kernel, observe};
  observe("frontend", kernel);

  const bool is_as_written = kernel.stage == ir::Stage::frontend;
  run("lower_exits", lower_exits);
  run("inline_functions", for_lanes ? inline_small_functions : inline_functions);
  run("expand_random", math::expand_random);  // Before any pass reshapes an iteration.
  if (for_lanes) run("demote_short_axes", demote_short_axes);
  run("promote_variables", promote_variables);
  run("fold_ranges", fold_ranges);
  run("simplify", simplify);
  if (is_as_written) run("refuse_stray_indices", refuse_stray_indices);
  run("unroll_loops", unroll_loops);
  run("promote_variables", promote_variables);
  run("fold_ranges", fold_ranges);  // Tables of offsets now give constants.
  if (for_lanes) run("unroll_searches", unroll_searches);
  run("share_variables", share_variables);
  run("remove_dead_code", remove_dead_code);
  run("prove_bounds", prove_bounds);
  run("recognize_reductions", recognize_reductions);  // Forwarding would tangle two of one total.
  run("forward_memory", forward_memory);
  run("remove_dead_code", remove_dead_code);
  run("forget_last_values", forget_last_values);
  run("simplify", simplify);
  run("recognize_reductions", recognize_reductions);  // Two loads of one index are now one.
  run("order_recurrences", order_recurrences, on_cpu);
  if (is_as_written) run("fuse_loops", fuse_loops);
  if (is_as_written && on_cpu) run("check_totals", check_totals);
  observe("shallow", kernel);
}

}  // namespace

void lower_to_shallow(ir::Kernel& kernel, bool for_lanes, const Observer& observe) {
  lower(kernel, for_lanes, /*on_cpu=*/for_lanes, observe);
}

void lower_for_checks(ir::Kernel& kernel, bool on_cpu) {
  lower(kernel, /*for_lanes=*/false, on_cpu, [](std::string_view, const ir::Kernel&) {});
}

void lower_for_cpu(ir::Kernel& kernel, const Target& target, const Observer& observe,
                   bool counts_lanes) {
  const PassRunner run{kernel, observe};
  lower_to_shallow(kernel, /*for_lanes=*/true, observe);

  run("lower_layouts", lower_layouts, /*on_cpu=*/true);
  if (target.deterministic) run("sort_lists", sort_lists);
  run("isolate_wavefronts", isolate_wavefronts, target);
  run("offload", offload);
  run("mark_recursion", mark_recursion);
  run("hoist_invariants", hoist_invariants);  // What leaves a loop can be tested at launch.
  run("protect_updates", protect_updates, /*on_cpu=*/true);
  run("cut_wavefronts", cut_wavefronts, target);
  run("accumulate_updates", accumulate_updates);
  run("carry_stored_values", carry_stored_values);
  run("simplify", simplify);
  if (!target.fallbacks.checks_in_loops) run("test_bounds_at_launch", test_bounds_at_launch);
  run("narrow_integers", narrow_integers);
  run("schedule_loops", schedule_loops, target);
  run("promote_variables", promote_variables);
  run("forward_memory", forward_memory);  // Most atomics are now loads and stores.
  run("split_boundaries", split_boundaries);
  run("guard_accesses", guard_accesses, nullptr);
  run("lower_sparse_accesses", lower_sparse_accesses);
  run("lower_addresses", lower_addresses);
  run("expand_library", math::expand_library, math::Hardware{target.machine.has_fma});
  run("simplify", simplify);
  if (target.machine.has_fma) run("fuse_products", fuse_products);
  run("group_accesses", group_accesses);
  if (target.machine.has_fma) run("share_reciprocals", share_reciprocals, target.machine);
  run("outline_repeats", outline_repeats);
  if (counts_lanes) run("count_lanes", count_lanes);
  run("vectorize", vectorize, target.machine);
  run("hoist_invariants", hoist_invariants);
  run("simplify", simplify);
  observe("deep", kernel);
}

}  // namespace ly::passes
