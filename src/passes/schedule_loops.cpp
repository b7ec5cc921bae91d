#include <algorithm>
#include <map>
#include <optional>
#include <span>

#include "analysis/cost.h"
#include "analysis/lane_choice.h"
#include "ir/rewriter.h"
#include "passes/determinism.h"
#include "passes/loop_nest.h"
#include "passes/passes.h"
#include "passes/private_copies.h"
#include "passes/remarks.h"
#include "passes/update_in_place.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::Contention;
using analysis::LockstepPlan;
using analysis::LoopChoice;

/// Running totals, each bound for one element. The key is the update without its last operand.
struct Accumulators {
  struct Entry {
    Inst update;
    Value var;
  };
  std::map<std::tuple<std::int64_t, Combine, Values>, Entry> entries;
};

class Scheduler : public Rewriter {
 public:
  Scheduler(const Kernel& kernel, const Target& target)
      : Rewriter(kernel), target_(target), facts_(kernel) {}

 private:
  // Tasks and loops.

  void rewrite_task(Value v) {
    const Block& body = old[v].regions[0];
    task_ = static_cast<std::size_t>(old[v].imm);
    choices_ = analysis::choose_lanes(facts_, body, {target_.vector_bits, target_.lanes});
    if (old[v].op == Op::offloaded) {
      rewrite_parallel_task(old[v]);
    } else {
      set_cost(body, 1);
      alone_ = true;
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
    return {b, std::move(bounds), choice.lanes, std::ranges::any_of(iteration.body, is_cell)};
  }

  void rewrite_parallel_task(const Inst& task) {
    const Block& body = task.regions[0];
    const Value v = body.body.back();
    const LoopChoice& choice = choices_.at(v);
    describe(old[v], choice);
    if (target_.deterministic && depends_on_timing({facts_, v}, choice.plan)) {
      out.tasks[task_].max_threads = 1;
    }
    alone_ = target_.one_thread || out.tasks[task_].max_threads == 1;
    if (!alone_ && !target_.atomic_scatter) {
      copies_.emplace(analysis::LoopSummary(facts_, v), choice.plan, target_.deterministic, b,
                      out.tasks[task_]);
    }
    Inst result{.op = Op::range_for, .imm = task.imm};

    b.open();
    LoopNest sizes = begin_nest(body, choice);
    out.tasks[task_].cost_per_unit *= sizes.groups_per_unit();
    Values measured = {sizes.units(), sizes.iterations(),
                       b.cast(Scalar::i64, b.bit_not(tests_hold(choice.plan)))};
    if (copies_) {
      const Values bytes = copies_->footprints(b, [&](Value index) { return map(index); });
      measured.insert(measured.end(), bytes.begin(), bytes.end());
    }
    result.regions.push_back(b.close(measured));

    const Values range = b.open({Scalar::i64, Scalar::i64});
    LoopNest nest = begin_nest(body, choice);
    outer_ = &choice.plan;
    const Value together = tests_hold(choice.plan);
    outer_totals_ = start_totals(choice.plan, /*outer=*/true);
    nest.run(range[0], range[1], [&](const Values& outer, Value begin, Value end) {
      Values indices = old[v].regions[0].params;
      const Value lane_index = indices[choice.axis];
      std::erase(indices, lane_index);
      bind(indices, outer);
      bind(lane_index, b.open({old.type(lane_index)})[0]);
      emit_iteration(old[v].regions[0], choice);
      close_loop(begin, end, together, choice.lanes);
    });
    outer_ = nullptr;
    flush_totals(std::exchange(outer_totals_, {}));
    result.regions.push_back(b.close());
    copies_.reset();
    b.emit(std::move(result));
  }

  void close_loop(Value begin, Value end, Value together, int lanes) {
    if (lanes == 1) {
      b.for_({begin, end, b.integer(b.type(begin), 1)}, b.close({b.boolean(true)}));
      return;
    }
    Inst loop{.op = Op::lanes, .imm = lanes, .args = {begin, end, together}};
    loop.regions.push_back(b.close());
    b.emit(std::move(loop));
  }

  void rewrite_inner_loop(const Inst& loop, const LoopChoice& choice) {
    const Block& body = loop.regions[0];
    LoopReport& report = out.reports[task_];
    if (report.lanes == 1) {
      report.lanes = choice.lanes;
      report.lane_loop = old.where(loop);
    }
    carried_totals_.clear();
    for (std::size_t i = 0; i < loop.results.size(); ++i) {
      carried_totals_.push_back(b.variable(old.type(loop.results[i])));
      b.set(carried_totals_[i], map(loop.args[3 + i]));
    }
    inner_totals_ = start_totals(choice.plan, /*outer=*/false);
    const Value together = tests_hold(choice.plan);
    bind(body.params[0], b.open({old.type(body.params[0])})[0]);
    // Each link of a reduction adds its other operand to the total.
    for (std::size_t i = 0; i < loop.results.size(); ++i)
      bind(body.params[i + 1], carried_totals_[i]);
    inner_ = &choice;
    rewrite_body(body);
    inner_ = nullptr;
    close_loop(map(loop.args[0]), map(loop.args[1]), together, choice.lanes);
    flush_totals(std::exchange(inner_totals_, {}));
    for (std::size_t i = 0; i < loop.results.size(); ++i) {
      bind(loop.results[i], b.get(carried_totals_[i]));
    }
  }

  // Run-time tests.

  Value evaluate(const analysis::Polynomial& polynomial) {
    Value sum = b.i64(0);
    for (const auto& [factors, coefficient] : polynomial.terms()) {
      Value product = b.i64(coefficient);
      for (const Value factor : factors) product = b.mul(product, b.cast(Scalar::i64, map(factor)));
      sum = b.add(sum, product);
    }
    return sum;
  }

  Value tests_hold(const LockstepPlan& plan) {
    Value all = b.boolean(true);
    for (const analysis::Test& test : plan.tests) {
      Value any = b.boolean(false);
      for (const auto& conditions : test) {
        Value these = b.boolean(true);
        for (const auto& positive : conditions) {
          these = b.bit_and(these, b.lt(b.i64(0), evaluate(positive)));
        }
        any = b.bit_or(any, these);
      }
      all = b.bit_and(all, any);
    }
    return all;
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

  auto total_key(Value atomic) {
    const Inst& inst = old[atomic];
    return std::tuple{inst.imm, inst.combine, Values(inst.args.begin(), inst.args.end() - 1)};
  }

  Accumulators start_totals(const LockstepPlan& plan, bool outer) {
    Accumulators totals;
    for (const auto& [atomic, contention] : plan.contention) {
      if (contention != Contention::reduction) continue;
      if (!outer && outer_contention(atomic) == Contention::reduction) continue;
      const Inst& inst = old[atomic];
      const auto [entry, is_new] = totals.entries.try_emplace(total_key(atomic));
      if (!is_new) continue;
      Inst update{.op = Op::atomic,
                  .type = inst.type,
                  .flags = inst.flags,
                  .combine = inst.combine,
                  .imm = inst.imm,
                  .args = map(std::get<Values>(entry->first))};
      entry->second = {redirect(atomic, std::move(update)), b.variable(inst.type)};
      b.set(entry->second.var, b.constant(inst.type, identity_of(inst.combine, inst.type.scalar)));
    }
    return totals;
  }

  // A total that is still the identity may belong to an element that does not exist.
  void flush_totals(Accumulators totals) {
    for (auto& [key, entry] : totals.entries) {
      Inst& update = entry.update;
      const Scalar type = update.type.scalar;
      const Scalar bits = is_float(type) ? integer_type(bit_width(type), false) : type;
      update.args.push_back(b.get(entry.var));
      const Value untouched = b.constant(bits, identity_of(update.combine, type));
      b.when(b.ne(b.bitcast(bits, update.args.back()), untouched), [&] { b.emit(update); });
    }
  }

  void accumulate(Value var, Combine combine, Value amount) {
    b.emit({.op = Op::accumulate, .combine = combine, .args = {var, amount}});
  }

  void rewrite_atomic(Value v) {
    const Inst& inst = old[v];
    for (Accumulators* totals : {&outer_totals_, &inner_totals_}) {
      const auto total = totals->entries.find(total_key(v));
      if (total == totals->entries.end()) continue;
      remark(out, task_, Remark::Kind::reduction, inst);
      accumulate(total->second.var, inst.combine, map(inst.args.back()));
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
      remark(out, task_, Remark::Kind::private_copy, inst);
    }
    const LockstepPlan* plan = inner_ != nullptr ? &inner_->plan : outer_;
    if (plain && among_lanes == Contention::none) {
      bind(v, update_in_place(b, std::move(update)));
    } else if (among_lanes == Contention::scatter && !(plain && plan->spread.contains(v))) {
      update.location = inst.location;
      scatters_.back().push_back(std::move(update));
    } else {
      bind(v, b.emit(std::move(update)));
    }
  }

  // Order among lanes.

  void in_order(const std::function<void()>& emit) {
    b.open();
    emit();
    Inst region{.op = Op::in_order};
    region.regions.push_back(b.close());
    b.emit(std::move(region));
  }

  struct Deferred {
    Value effect;
    Value is_due;
    Values operands;  // Variables.
  };

  void emit_iteration(const Block& body, const LoopChoice& choice) {
    in_lanes_ = choice.lanes > 1;
    if (!in_lanes_) {
      rewrite_body(body);
      return;
    }
    const auto position = [&](Value v) { return facts_.positions[v].last; };
    for (const Values& key : choice.plan.keys)
      keys_.emplace(position(std::ranges::max(key, {}, position)), &key);
    for (const Value effect : choice.plan.deferred) {
      Deferred& entry = deferred_[position(effect)] = {effect, b.variable(Scalar::u1), {}};
      b.set(entry.is_due, b.boolean(false));
      for (const Value arg : old[effect].args) entry.operands.push_back(b.variable(old.type(arg)));
    }
    rewrite_body(body);
    commit_deferred();
    in_lanes_ = false;
  }

  void defer(const Deferred& entry) {
    b.set(entry.is_due, b.boolean(true));
    for (std::size_t i = 0; i < entry.operands.size(); ++i) {
      b.set(entry.operands[i], map(old[entry.effect].args[i]));
    }
  }

  void commit_deferred() {
    if (deferred_.empty()) return;
    in_order([&] {
      for (const auto& [position, entry] : deferred_) {
        const Inst& source = old[entry.effect];
        Inst effect{.op = source.op,
                    .type = source.type,
                    .flags = source.flags,
                    .combine = source.combine,
                    .imm = source.imm};
        for (const Value operand : entry.operands) effect.args.push_back(b.get(operand));
        if (effect.op == Op::atomic) effect = redirect(entry.effect, std::move(effect));
        if (effect.op == Op::atomic && !alone_) remark(out, task_, Remark::Kind::atomic, source);
        b.location = source.location;
        remark(out, task_, Remark::Kind::per_lane, source);
        b.when(b.get(entry.is_due), [&] { b.emit(effect); });
      }
    });
    deferred_.clear();
  }

  /// Emits the rest of a block, wrapping all that follows a key in an `exclusive`.
  Values emit_rest(const Block& block, std::span<const Value> rest) {
    for (; !rest.empty(); rest = rest.subspan(1)) {
      const auto due = keys_.begin();
      if (due == keys_.end() || due->first >= facts_.positions[rest[0]].first) {
        visit(rest[0]);
        continue;
      }
      constexpr std::int64_t kMixer = 0x2F0B4C47;
      Value key = b.i32(0);
      for (const Value index : *due->second) {
        key = b.add(b.mul(key, b.i32(kMixer)), b.cast(Scalar::i32, map(index)));
      }
      keys_.erase(due);
      b.open();
      const Values yields = emit_rest(block, rest);
      Inst region{.op = Op::exclusive, .args = {key}};
      region.regions.push_back(b.close(yields));
      return b.emit(std::move(region), b.types(yields));
    }
    if (const std::vector<Inst> batch = std::exchange(scatters_.back(), {}); !batch.empty()) {
      in_order([&] {
        for (const Inst& update : batch) {
          b.location = update.location;
          b.emit(update);
        }
      });
    }
    return map(block.yields);
  }

  Values rewrite_body(const Block& block) override {
    scatters_.emplace_back();
    Values yields = emit_rest(block, block.body);
    scatters_.pop_back();
    return yields;
  }

  void rewrite_function(std::size_t index) override {
    in_function_ = true;
    Rewriter::rewrite_function(index);
    in_function_ = false;
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    const auto deferred = deferred_.find(facts_.positions[v].last);
    if (inst.op == Op::serial || inst.op == Op::offloaded) {
      rewrite_task(v);
    } else if (inst.op == Op::for_ && choices_.contains(v)) {
      rewrite_inner_loop(inst, choices_.at(v));
    } else if (inner_ != nullptr && inner_->reductions.contains(v)) {
      const Value total = carried_totals_[inner_->reductions.at(v)];
      accumulate(total, combine_of(inst.op), map(inst.args[map(inst.args[0]) == total ? 1 : 0]));
      bind(v, total);
    } else if (deferred != deferred_.end() && deferred->second.effect == v) {
      defer(deferred->second);
    } else if (inst.op == Op::atomic && !in_function_ && old.array_of(inst).role == Role::data) {
      rewrite_atomic(v);
    } else {
      copy(v);
    }
  }

  Target target_;
  analysis::Facts facts_;
  bool in_function_ = false;

  std::size_t task_ = 0;
  analysis::LoopChoices choices_;
  bool alone_ = false;  // One thread runs the task.
  std::optional<PrivateCopies> copies_;
  const LockstepPlan* outer_ = nullptr;
  Accumulators outer_totals_;
  bool in_lanes_ = false;  // The parallel loop's own iterations are the lanes.

  const LoopChoice* inner_ = nullptr;
  Accumulators inner_totals_;
  Values carried_totals_;

  std::multimap<std::uint32_t, const Values*> keys_;  // By position.
  std::map<std::uint32_t, Deferred> deferred_;        // By position.
  std::vector<std::vector<Inst>> scatters_;           // Awaiting the end of each open block.
};

}  // namespace

void schedule_loops(Kernel& kernel, const Target& target) {
  kernel = Scheduler(kernel, target).run();
}

}  // namespace ly::passes
