#pragma once

// Each pass is one function, in a file or a folder of its name. pipeline.cpp and grid_pipeline.cpp
// give their order. emit/ has the helpers that several passes emit IR with.

#include "ir/kernel.h"
#include "passes/target.h"

namespace ly::passes {

// common/: for every back end.

/// Turns `break`, `continue` and `return` into flags and nesting, and a kernel's results into
/// stores. Takes frontend IR and leaves shallow IR that still has its variables.
void lower_exits(ir::Kernel& kernel);

/// Inlines every function that does not recurse. Needs: exits lowered.
void inline_functions(ir::Kernel& kernel);

/// The same, except for those that are large and have several calls, unless what they read and
/// write bears on the order of a loop.
void inline_small_functions(ir::Kernel& kernel);

/// Replaces variables by values. Leaves those with a run-time index, those that a parallel loop
/// shares and changes, and accumulators.
void promote_variables(ir::Kernel& kernel);

/// Moves the variables that several tasks will use to the scratch buffer.
void share_variables(ir::Kernel& kernel);

/// Unrolls short loops of constant length, which gives their bodies constant indices.
void unroll_loops(ir::Kernel& kernel);

/// Folds, merges equal values, turns small `if`s into selects and removes dead code.
void simplify(ir::Kernel& kernel);

/// Decides the tests, clamps and remainders that the bounds of loops and the conditions around them
/// leave no doubt about.
void fold_ranges(ir::Kernel& kernel);

/// On the iteration that ends a loop, makes `undef` of each carried value that nothing reads
/// afterwards. Vector code then needs no blend for it, and a counter after a varying `break` stays
/// uniform. Needs: dead code removed.
void forget_last_values(ir::Kernel& kernel);

/// Removes what has no effect: instructions, results, carried values and functions.
void remove_dead_code(ir::Kernel& kernel);

/// Reuses the value that an element was last seen to hold, and drops stores that are overwritten.
/// Never looks across the start or the end of a loop, so a spin lock keeps reading memory.
void forward_memory(ir::Kernel& kernel);

/// Throws for an access to a field that is out of range whenever it runs. Needs: dead code removed,
/// and no loop unrolled.
void refuse_stray_indices(ir::Kernel& kernel);

/// Marks as `in_bounds` the indices that loops, guards and clamps keep in range.
void prove_bounds(ir::Kernel& kernel);

using ArrayFilter = bool (*)(const ir::Array&);

/// Tests each index that is not `in_bounds`, and skips and reports the access if it strays. It runs
/// late, so that no analysis sees the tests; with a filter, for arrays whose accesses are about to
/// lose their indices.
void guard_accesses(ir::Kernel& kernel, ArrayFilter is_due);

/// Makes an atomic of `s = s + v`, `if v > top: top = v` and their like, on an element that
/// iterations share. Needs: variables shared.
void recognize_reductions(ir::Kernel& kernel);

/// Makes inner loops of the axes along which a parallel loop is proved to depend on itself, unless
/// it is a relaxation. Needs: reductions recognised, memory forwarded.
void order_recurrences(ir::Kernel& kernel, bool on_cpu);

/// Joins neighbouring parallel loops that share an array and meet in it only within an iteration,
/// and forwards what the first stores. Says what it did in `Kernel::reports`, where `offload` finds
/// it. Needs: recurrences ordered.
void fuse_loops(ir::Kernel& kernel);

/// Moves pure instructions, and loads that cannot fault or change, out of loops.
void hoist_invariants(ir::Kernel& kernel);

/// Splits the kernel into serial and parallel tasks. Takes shallow IR and leaves deep IR.
/// Needs: variables shared.
void offload(ir::Kernel& kernel);

/// Gives a task of its own to each serial nest that `cut_wavefronts` could cut. Comes before
/// `offload`.
void isolate_wavefronts(ir::Kernel& kernel, const Target& target);

/// Makes a task that is one wavefront into a loop over tiles, which threads can share. Needs:
/// offloaded, invariants hoisted.
void cut_wavefronts(ir::Kernel& kernel, const Target& target);

/// Notes which tasks reach a function that recurses. Needs: tasks made.
void mark_recursion(ir::Kernel& kernel);

/// Makes each `Indivisible` update that another thread may come between an atomic or a loop of
/// compare-and-swap, and removes the flag. `on_cpu` says that a loop which fails its tests at
/// launch, or asks for it, gets one thread. Needs: variables shared.
void protect_updates(ir::Kernel& kernel, bool on_cpu);

/// Removes the flag and does no more, for code that is not to run as it is.
void ignore_indivisibility(ir::Kernel& kernel);

/// Turns accesses by index into accesses by offset, with the constant part kept apart.
void lower_addresses(ir::Kernel& kernel);

/// Under fast maths, makes an `fma` of a product that is only added. No back end fuses by itself.
/// Needs: dead code removed.
void fuse_products(ir::Kernel& kernel);

/// Inside `lanes` loops and grids, joins accesses to neighbouring elements. Needs: addresses
/// lowered.
void group_accesses(ir::Kernel& kernel);

// sparse/: sparse and quantised fields, for every back end.

/// Turns quantised accesses into accesses to words, and loops over active cells into loops over
/// lists. Adds the loops that build those lists and that collect freed blocks. Needs: shallow IR.
void lower_layouts(ir::Kernel& kernel, bool on_cpu);

/// Turns accesses to sparse arrays into plain accesses to tables and pools. It runs late, so that
/// dependences are decided on the program's own indices. Needs: layouts lowered.
void lower_sparse_accesses(ir::Kernel& kernel);

// cpu/: for CPUs only. grid/passes.h has those for GPUs.

/// Makes a parallel loop's last axis an inner loop when it is too short to fill lanes.
void demote_short_axes(ir::Kernel& kernel);

/// Keeps an accumulator for an element that an inner loop updates on each iteration, and updates
/// the element once afterwards. Needs: offloaded, invariants hoisted.
void accumulate_updates(ir::Kernel& kernel);

/// Carries what an iteration stores to the next one, in place of loading it, as for
/// `a[i] = f(a[i - 1])`.
void carry_stored_values(ir::Kernel& kernel);

/// Marks as `in_bounds` the indices whose extremes can be tested before their task, and makes it
/// `require` that. Needs: offloaded, invariants hoisted.
void test_bounds_at_launch(ir::Kernel& kernel);

/// Gives each task a `TaskSchedule` and applies it: a parallel loop becomes a nest over a range of
/// work units, with `lanes` loops in it. Finds which tasks may run in bands.
/// Needs: offloaded. Leaves variables to promote.
void schedule_loops(ir::Kernel& kernel, const Target& target);

/// Gives a `lanes` loop that clamps, wraps or must test its index a second version without those,
/// for the interior of its range. Needs: loops scheduled.
void split_boundaries(ir::Kernel& kernel);

/// Where vector code would wait for the divider, multiplies by the reciprocal of a shared or fixed
/// divisor and corrects the product. The quotients keep their bits. Needs: a target with `fma`.
void share_reciprocals(ir::Kernel& kernel, const MachineModel& machine);

/// Makes a function of a long run of arithmetic that comes many times, as the body of a `ti.func`
/// may. Needs: library expanded, products fused.
void outline_repeats(ir::Kernel& kernel);

/// Turns each `lanes` loop into vector code. Needs: addresses lowered, library expanded.
void vectorize(ir::Kernel& kernel, const MachineModel& machine);

}  // namespace ly::passes
