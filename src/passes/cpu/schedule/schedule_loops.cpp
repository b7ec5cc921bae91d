#include <algorithm>
#include <optional>
#include <span>

#include "analysis/cost.h"
#include "passes/cpu/schedule/determinism.h"
#include "passes/cpu/schedule/lane_choice.h"
#include "passes/cpu/schedule/lane_order.h"
#include "passes/cpu/schedule/loop_nest.h"
#include "passes/cpu/schedule/private_copies.h"
#include "passes/cpu/schedule/row_plan.h"
#include "passes/emit/remarks.h"
#include "passes/emit/running_totals.h"
#include "passes/emit/update_in_place.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::Contention;
using analysis::LockstepPlan;
using analysis::LoopChoice;
using analysis::LoopSummary;

class Scheduler : public LaneOrderer {
 public:
  Scheduler(const Kernel& kernel, const Target& target) : LaneOrderer(kernel), target_(target) {}

 private:
  // Tasks and loops.

  void rewrite_task(Value v) {
    const Block& body = old[v].regions[0];
    task_ = static_cast<std::size_t>(old[v].imm);
    effects_ = facts_.effects.of(body);
    choices_ = analysis::choose_lanes(facts_, body, {target_.vector_bits, target_.lanes});
    if (old[v].op == Op::offloaded) {
      rewrite_parallel_task(old[v]);
    } else {
      set_cost(body, 1);
      alone_ = true;
      iterations_ = b.i64(1);
      copy(v);
    }
  }

  void set_cost(const Block& body, int lanes) {
    const analysis::Cycles cycles = analysis::run_time(old, body);
    const int registers = std::max(1, lanes * 32 / target_.vector_bits);
    out.tasks[task_].cost_per_unit = 1 + static_cast<std::int64_t>(cycles.count) * registers;
    out.tasks[task_].cost_is_guess = cycles.is_guess;
  }

  void describe(const Inst& loop, const LoopChoice& choice) {
    const LockstepPlan& plan = choice.plan;
    TaskInfo& task = out.tasks[task_];
    task.lanes = choice.lanes;
    task.max_threads = static_cast<int>(loop.imm);
    task.schedule = plan.tier == Tier::sequential || !plan.deferred.empty() ? Schedule::blocks
                    : plan.tier == Tier::ordered || !plan.keys.empty()
                        ? Schedule::ordered_when_short
                        : Schedule::balanced;
    set_cost(loop.regions[0], choice.lanes);
    LoopReport& report = out.reports[task_];
    report.lanes = choice.lanes;
    report.lane_loop = report.where;

    report.tier = plan.tier;
    report.reason = choice.why_scalar.empty() ? plan.reason : choice.why_scalar;
  }

  /// Emits what precedes a task's parallel loop, and the loop's extents with the lane axis last.
  LoopNest begin_nest(const Block& body, const LoopChoice& choice) {
    for (const Value v : std::span(body.body).first(body.body.size() - 1)) visit(v);
    const Values args = map(old[body.body.back()].args);
    std::vector<std::pair<Value, Value>> bounds;
    for (std::size_t axis = 0; 2 * axis < args.size(); ++axis) {
      if (axis != choice.axis) bounds.emplace_back(args[2 * axis], args[2 * axis + 1]);
    }
    bounds.emplace_back(args[2 * choice.axis], args[2 * choice.axis + 1]);
    const Block& iteration = old[body.body.back()].regions[0];
    const auto is_cell = [&](Value v) { return old[v].op == Op::cell; };
    LoopNest nest(b, std::move(bounds), choice.lanes, std::ranges::any_of(iteration.body, is_cell));
    if (const auto axis = choice.strip_axis)
      nest.cut_into_strips(*axis - (*axis > choice.axis ? 1 : 0));
    return nest;
  }

  void rewrite_parallel_task(const Inst& task) {
    const Block& body = task.regions[0];
    const Value v = body.body.back();
    const LoopChoice& choice = choices_.at(v);
    const LoopSummary summary(facts_, v);
    describe(old[v], choice);
    if (target_.deterministic && depends_on_timing({facts_, v}, choice.plan)) {
      out.tasks[task_].max_threads = 1;
    }
    alone_ = target_.one_thread || out.tasks[task_].max_threads == 1;
    if (!alone_ && !target_.atomic_scatter) plan_copies(summary, choice);
    Inst result{.op = Op::range_for, .imm = task.imm};
    result.regions.push_back(emit_measure(body, choice));
    result.regions.push_back(emit_run(body, summary, choice));
    copies_.reset();
    reach_.reset();
    b.emit(std::move(result));
  }

  void plan_copies(const LoopSummary& loop, const LoopChoice& choice) {
    TaskInfo& task = out.tasks[task_];
    copies_.emplace(loop, choice.plan, target_.deterministic, b, task);
    if (target_.deterministic || choice.strip_axis || task.schedule != Schedule::balanced) return;
    const bool lanes_are_first = choice.axis == 0 && loop.indices.size() > 1;
    reach_ = copies_->reach_along(loop, loop.indices[lanes_are_first ? 1 : 0]);
  }

  /// The region that sizes a task for the runtime.
  Block emit_measure(const Block& body, const LoopChoice& choice) {
    b.open();
    LoopNest nest = begin_nest(body, choice);
    out.tasks[task_].cost_per_unit *= nest.groups_per_unit();
    Values measured = {nest.units(), nest.iterations()};
    measured.push_back(b.cast(Scalar::i64, b.bit_not(tests_hold(b, choice.plan.tests, mapping()))));
    if (copies_ && !out.tasks[task_].scatters.empty()) {
      const Values bytes = copies_->footprints(b, mapping());
      measured.insert(measured.end(), bytes.begin(), bytes.end());
      // One more allows for an update just past the end of a row.
      measured.push_back(reach_ ? nest.units_beyond(*reach_ + 1) : b.i64(0));
    }
    return b.close(measured);
  }

  /// The region that runs a range of a task's units.
  Block emit_run(const Block& body, const LoopSummary& loop, const LoopChoice& choice) {
    const Values range = b.open({Scalar::i64, Scalar::i64});
    LoopNest nest = begin_nest(body, choice);
    outer_ = &choice.plan;
    start_totals(outer_totals_, choice.plan,
                 [](Value, Contention how) { return how == Contention::reduction; });
    iterations_ = nest.iterations();
    RowPlan rows(b, mapping(), loop, choice, effects_, iterations_, target_);
    const Value lane_index = loop.indices[choice.axis];
    Values row_indices = loop.indices;
    std::erase(row_indices, lane_index);
    // An element that a whole row updates, such as the row's sum.
    const auto is_fixed_in_row = [&](Value atomic, Contention how) {
      return how == Contention::scatter && old.array_of(old[atomic]).level < 0 &&
             std::ranges::all_of(
                 without_amount(old[atomic]).args,
                 [&](Value index) {
                   return loop.is_invariant(index) || std::ranges::count(row_indices, index) != 0;
                 });
    };
    nest.run(range[0], range[1], [&](const Values& outer, Value begin, Value end) {
      bind(row_indices, outer);
      start_totals(row_totals_, choice.plan, is_fixed_in_row);
      run_row(rows, begin, end, [&](Value index, bool in_lanes) {
        bind(lane_index, index);
        rewrite_iteration(old[loop.loop].regions[0], choice.plan, in_lanes);
      });
      row_totals_.flush(b);
    });
    outer_ = nullptr;
    outer_totals_.flush(b);
    return b.close();
  }

  void run_row(RowPlan& rows, Value begin, Value end, const EmitIteration& emit_iteration) {
    const RowPlan* around = std::exchange(rows_, &rows);
    rows.emit(begin, end, emit_iteration);
    rows_ = around;
  }

  void rewrite_iteration(const Block& body, const LockstepPlan& plan, bool in_lanes) {
    in_lanes_ = in_lanes;
    if (in_lanes) {
      rewrite_in_lanes(body, plan);
    } else {
      rewrite_body(body);
    }
    in_lanes_ = false;
  }

  void rewrite_inner_loop(Value v, const LoopChoice& choice) {
    const Inst& loop = old[v];
    const Block& body = loop.regions[0];
    LoopReport& report = out.reports[task_];
    if (report.lanes == 1) {
      report.lanes = choice.lanes;
      report.lane_loop = old.where(loop);
    }
    Values totals;
    for (std::size_t i = 0; i < loop.results.size(); ++i) {
      totals.push_back(b.variable(old.type(loop.results[i])));
      b.set(totals[i], map(loop.args[3 + i]));
    }
    const auto is_own_reduction = [&](Value atomic, Contention how) {
      return how == Contention::reduction && total_for(atomic) == Value{};
    };
    start_totals(inner_totals_, choice.plan, is_own_reduction);
    const Value begin = map(loop.args[0]);
    const Value end = map(loop.args[1]);
    const Value length = b.sub(b.cast(Scalar::i64, end), b.cast(Scalar::i64, begin));
    inner_ = &choice;
    RowPlan rows(b, mapping(), {facts_, v}, choice, effects_, b.mul(iterations_, length), target_);
    run_row(rows, begin, end, [&](Value index, bool) {
      bind(body.params[0], index);
      for (std::size_t i = 0; i < totals.size(); ++i) {
        const Type type = b.type(totals[i]);
        bind(body.params[i + 1], b.constant(type, identity_of(choice.reductions[i], type.scalar)));
      }
      const Values shares = rewrite_body(body);
      for (std::size_t i = 0; i < totals.size(); ++i) {
        accumulate(totals[i], choice.reductions[i], shares[i + 1]);
      }
    });
    inner_ = nullptr;
    inner_totals_.flush(b);
    for (std::size_t i = 0; i < totals.size(); ++i) bind(loop.results[i], b.get(totals[i]));
  }

  MapValue mapping() {
    return [this](Value v) { return map(v); };
  }

  // Atomics.

  Contention outer_contention(Value atomic) const {
    return outer_ != nullptr ? outer_->contention.at(atomic) : Contention::unknown;
  }

  /// An atomic that is sent to the thread's own copy where there is one, and marked plain when no
  /// other thread reaches its element.
  Inst redirect(Value atomic, Inst update) {
    const Contention contention = outer_contention(atomic);
    const bool is_private = copies_ && copies_->covers(atomic);
    if (is_private) update.imm = copies_->array_for(atomic);
    if (is_private || alone_ || contention == Contention::none) update.flags |= Plain;
    return update;
  }

  /// The variable that takes an atomic's place, if any.
  Value total_for(Value atomic) const {
    for (const RunningTotals* totals : {&outer_totals_, &row_totals_, &inner_totals_}) {
      if (const Value total = totals->find(old[atomic])) return total;
    }
    return {};
  }

  void start_totals(RunningTotals& totals, const LockstepPlan& plan,
                    const std::function<bool(Value, Contention)>& is_wanted) {
    for (const auto& [atomic, contention] : plan.contention) {
      if (!is_wanted(atomic, contention)) continue;
      Inst update = without_amount(old[atomic]);
      update.args = map(update.args);
      totals.add(b, old[atomic], redirect(atomic, std::move(update)));
    }
  }

  void accumulate(Value var, Combine combine, Value amount) {
    b.emit({.op = Op::accumulate, .combine = combine, .args = {var, amount}});
  }

  void rewrite_atomic(Value v) {
    const Inst& inst = old[v];
    if (const Value total = total_for(v)) {
      remark(out, task_, Remark::Kind::reduction, inst);
      accumulate(total, inst.combine, map(inst.args.back()));
      return;
    }
    Inst update = redirect(v, mapped(v));
    const bool plain = (update.flags & Plain) != 0;
    // Lanes, unlike threads, can collide in a copy of their own.
    const Contention among_lanes = inner_ != nullptr ? inner_->plan.contention.at(v)
                                   : in_lanes_       ? outer_contention(v)
                                                     : Contention::none;
    if (!plain) remark(out, task_, Remark::Kind::atomic, inst);
    if (plain && outer_contention(v) == Contention::scatter) {
      remark(out, task_, reach_ ? Remark::Kind::banded : Remark::Kind::private_copy, inst);
    }
    const LockstepPlan* plan = inner_ != nullptr ? &inner_->plan : outer_;
    if (plain && among_lanes == Contention::none) {
      bind(v, update_in_place(b, std::move(update)));
    } else if (among_lanes == Contention::scatter && !(plain && plan->spread.contains(v))) {
      update.location = inst.location;
      scatter(std::move(update));
    } else {
      bind(v, b.emit(std::move(update)));
    }
  }

  Inst commit(Value source, Inst effect) override {
    if (effect.op == Op::atomic) {
      effect = redirect(source, std::move(effect));
      if (!alone_) remark(out, task_, Remark::Kind::atomic, old[source]);
    }
    remark(out, task_, Remark::Kind::per_lane, old[source]);
    return effect;
  }

  void rewrite_function(std::size_t index) override {
    in_function_ = true;
    Rewriter::rewrite_function(index);
    in_function_ = false;
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (defer(v)) return;
    if (inst.op == Op::serial || inst.op == Op::offloaded) {
      rewrite_task(v);
    } else if (inst.op == Op::for_ && choices_.contains(v)) {
      rewrite_inner_loop(v, choices_.at(v));
    } else if (inst.op == Op::atomic && !in_function_ && old.array_of(inst).role == Role::data) {
      rewrite_atomic(v);
    } else if (rows_ != nullptr && rows_->streams(v)) {
      Inst store = mapped(v);
      store.flags |= Streaming;
      b.emit(std::move(store));
    } else {
      copy(v);
    }
  }

  Target target_;
  bool in_function_ = false;

  std::size_t task_ = 0;
  analysis::LoopChoices choices_;
  analysis::Effects effects_;
  Value iterations_;
  bool alone_ = false;  // One thread runs the task.
  std::optional<PrivateCopies> copies_;
  std::optional<std::int64_t> reach_;
  const RowPlan* rows_ = nullptr;  // Of the innermost loop that is being scheduled.
  const LockstepPlan* outer_ = nullptr;
  RunningTotals outer_totals_;
  RunningTotals row_totals_;
  bool in_lanes_ = false;  // The parallel loop's own iterations are the lanes.

  const LoopChoice* inner_ = nullptr;
  RunningTotals inner_totals_;
};

}  // namespace

void schedule_loops(Kernel& kernel, const Target& target) {
  kernel = Scheduler(kernel, target).run();
}

}  // namespace ly::passes
