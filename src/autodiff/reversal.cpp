#include "autodiff/reversal.h"

#include <algorithm>
#include <utility>

#include "autodiff/hazards.h"
#include "autodiff/order.h"
#include "autodiff/prepare.h"
#include "autodiff/recursion.h"
#include "autodiff/repeated_values.h"
#include "autodiff/reverse_plan.h"
#include "ir/views.h"
#include "passes/passes.h"
#include "passes/sparse/lowering.h"
#include "support/format.h"

namespace ly::autodiff {
namespace {

using namespace ir;

/// The gradient in a cell ends where the cell is deactivated. Only between kernels is that seen to.
void refuse_deactivation(const ReversePlan& plan) {
  const Kernel& k = plan.active.kernel;
  walk(k, k.body, [&](Value clear, const Inst& clearing) {
    if (!passes::sparse::deactivates(k, clearing)) return;
    const int top = top_level(k, k.array_of(clearing));
    walk(k, k.body, [&](Value v, const Inst& inst) {
      const bool is_loop = visits_active_cells(k, inst);
      if (!plan.has_work(v) || !(is_loop || is_array_access(inst))) return;
      const Array& array = k.array_of(is_loop ? k[CountedLoop{inst}.end(0)] : inst);
      const bool comes_first = plan.active.may_follow(v, clear);
      if (top_level(k, array) != top || !(comes_first || (!is_loop && inst.op != Op::store)))
        return;
      plan.active.refuse(clearing, strf("this deactivates cells through which line {} passes a "
                                        "gradient; deactivate in a kernel of its own",
                                        k.where(inst).line));
    });
  });
}

/// Adds what reverse mode reads from memory to `reaches`. Returns the reads that it `recalls`.
template <class Recalls>
Values find_demands(const ReversePlan& plan, const Recalls& recalls, Hazards& hazards,
                    ReachFinder& finder, std::vector<Reach>& reaches) {
  const Kernel& k = plan.active.kernel;
  const Needs needs = plan.needs();
  Values recalled;
  walk(k, k.body, [&](Value v, const Inst& inst) {
    if (visits_active_cells(k, inst) && (needs[v] || plan.has_work(v))) {
      ReachFinder::add_whole(k[CountedLoop{inst}.end(0)].imm, reaches);
    } else if (inst.op == Op::call && needs[v]) {
      for (const std::int64_t array : plan.active.effects.of_callee(inst).reads) {
        const auto follows = [&](Value write) { return plan.active.may_follow(v, write); };
        if (std::ranges::any_of(hazards.writers_of(array), follows)) {
          plan.active.refuse(inst,
                             "the gradient needs the result of a recursive function, and "
                             "the kernel overwrites what that reads");
        }
        ReachFinder::add_whole(array, reaches);
      }
    } else if (is_array_access(inst)) {
      const bool is_recalled = needs[v] && recalls(v);
      if (is_recalled) recalled.push_back(v);
      // A gradient that shares a cell needs that to be active.
      const bool needs_element =
          plan.has_work(v) && (is_extremum(inst.combine) || k.array_of(inst).level >= 0);
      if ((needs[v] && !is_recalled) || needs_element) finder.add(v, reaches);
    }
  });
  return recalled;
}

class Silencer : public Rewriter {
 public:
  Silencer(const Kernel& kernel, const std::set<std::int64_t>& unwritten)
      : Rewriter(kernel), unwritten_(unwritten) {}

 private:
  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (is_array_access(inst) && has(inst.op, Writes) && unwritten_.contains(inst.imm)) {
      if (!has(inst.op, Reads)) return;
      bind(v, b.load(static_cast<int>(inst.imm), map(ElementAccess{inst}.indices())));
    } else if (inst.op != Op::print) {
      copy(v);
    }
  }

  const std::set<std::int64_t>& unwritten_;
};

}  // namespace

Reversal::Reversal(Kernel kernel, const Problem& problem, const Survey& survey)
    : ranges(survey.ranges), forward(std::move(kernel)) {
  const bool is_unwound = unwind_active_recursion(forward, problem);
  passes::unroll_loops(forward);
  passes::promote_variables(forward);
  Ordering ordering = put_in_order(forward, problem);
  changes_kernel = is_unwound || ordering.changes_kernel || problem.splits_values;
  unrepeatable = std::move(ordering.unrepeatable);
  prepare_reverse(forward);
  if (problem.splits_values) split_values(forward, problem);
  label_reads(forward);
  reduced = forward;
  drop_known_reads(reduced);
  count_iterations(forward);
  count_iterations(reduced);

  const Dataflow flow(reduced);
  Hazards hazards(flow);
  ReachFinder finder(flow, ranges, problem.on_cpu);
  const auto is_lost = [&](Value v) {
    const Inst& inst = reduced[v];
    return is_array_access(inst) && has(inst.op, Reads) &&
           (has(inst.op, Writes) || problem.gradients.contains(inst.imm) || hazards.may_change(v));
  };
  const ReversePlan plan(reduced, problem, is_lost);
  refuse_deactivation(plan);
  stores_vectors = stores_decomposition(plan.active);
  const Values lost = find_demands(plan, is_lost, hazards, finder, traced.memory);
  traced.trace = TraceLayout(flow, lost, finder, ranges);
  if (lost.empty()) return;

  // Boxes may show that a launch overwrites nothing after all, as when two frames are arguments.
  const auto is_beyond_boxes = [&](Value v) {
    if (!is_lost(v)) return false;
    const Array& array = reduced.array_of(reduced[v]);
    return reduced[v].op != Op::load || array.alias_group >= 0 || top_level(reduced, array) >= 0 ||
           problem.gradients.contains(reduced[v].imm);
  };
  const ReversePlan plain(reduced, problem, is_beyond_boxes);
  Demands demands;
  if (!find_demands(plain, is_beyond_boxes, hazards, finder, demands.memory).empty()) return;
  untraced = std::move(demands);
  const Needs needs = plain.needs();
  walk(reduced, reduced.body, [&](Value v, const Inst&) {
    if (needs[v] && is_lost(v)) finder.add(v, contested);
  });
}

void silence(Kernel& kernel, const std::set<std::int64_t>& unwritten) {
  kernel = Silencer(kernel, unwritten).run();
}

}  // namespace ly::autodiff
