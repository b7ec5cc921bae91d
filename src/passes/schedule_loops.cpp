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
#include "passes/row.h"
#include "passes/streaming.h"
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
  using Key = std::tuple<std::int64_t, Combine, Values>;
  std::map<Key, Entry> entries;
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
    if (choice.search) {
      report.lanes = static_cast<int>(old[choice.search].imm);
      report.lane_loop = old.where(old[choice.search]);
    }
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
    const analysis::LoopSummary summary(facts_, v);
    describe(old[v], choice);
    if (target_.deterministic && depends_on_timing({facts_, v}, choice.plan)) {
      out.tasks[task_].max_threads = 1;
    }
    alone_ = target_.one_thread || out.tasks[task_].max_threads == 1;
    if (!alone_ && !target_.atomic_scatter) {
      copies_.emplace(summary, choice.plan, target_.deterministic, b, out.tasks[task_]);
      const bool lanes_are_first = choice.axis == 0 && summary.indices.size() > 1;
      if (!target_.deterministic && !choice.strip_axis &&
          out.tasks[task_].schedule == Schedule::balanced) {
        reach_ = copies_->reach_along(summary, summary.indices[lanes_are_first ? 1 : 0]);
      }
    }
    Inst result{.op = Op::range_for, .imm = task.imm};

    b.open();
    LoopNest sizes = begin_nest(body, choice);
    out.tasks[task_].cost_per_unit *= sizes.groups_per_unit();
    Values measured = {sizes.units(), sizes.iterations(),
                       b.cast(Scalar::i64, b.bit_not(tests_hold(choice.plan.tests, mapping())))};
    if (copies_ && !out.tasks[task_].scatters.empty()) {
      const Values bytes = copies_->footprints(b, mapping());
      measured.insert(measured.end(), bytes.begin(), bytes.end());
      // One more allows for an update just past the end of a row.
      measured.push_back(reach_ ? sizes.units_beyond(*reach_ + 1) : b.i64(0));
    }
    result.regions.push_back(b.close(measured));

    const Values range = b.open({Scalar::i64, Scalar::i64});
    LoopNest nest = begin_nest(body, choice);
    outer_ = &choice.plan;
    outer_totals_ = start_totals(
        [&](Value, Contention how) { return how == Contention::reduction; }, choice.plan);
    iterations_ = nest.iterations();
    const Value lane_index = summary.indices[choice.axis];
    Row row = plan_row(summary, choice, iterations_);
    nest.run(range[0], range[1], [&](const Values& outer, Value begin, Value end) {
      Values indices = summary.indices;
      std::erase(indices, lane_index);
      bind(indices, outer);
      // An element that a whole row updates, such as the row's sum.
      const auto is_fixed_in_row = [&](Value atomic, Contention how) {
        return how == Contention::scatter && old.array_of(old[atomic]).level < 0 &&
               std::ranges::all_of(
                   std::get<Values>(total_key(atomic)),
                   [&](Value index) {
                     return summary.is_invariant(index) || std::ranges::count(indices, index) != 0;
                   });
      };
      row_totals_ = start_totals(is_fixed_in_row, choice.plan);
      run_row(row, lane_index, begin, end,
              [&](bool in_lanes) { emit_iteration(old[v].regions[0], choice, in_lanes); });
      flush_totals(std::exchange(row_totals_, {}));
    });
    outer_ = nullptr;
    flush_totals(std::exchange(outer_totals_, {}));
    result.regions.push_back(b.close());
    copies_.reset();
    reach_.reset();
    b.emit(std::move(result));
  }

  /// All of a row but its bounds. `iterations` are those of the whole task.
  Row plan_row(const analysis::LoopSummary& loop, const LoopChoice& choice, Value iterations) {
    Row row{.begin = {}, .end = {}, .lanes = choice.lanes};
    row.body_size = analysis::code_size(old, old[loop.loop].regions[0]);
    if (choice.lanes == 1) return row;
    row.together = tests_hold(choice.plan.tests, mapping());
    if (choice.group_tests && !out.is_integer(row.together, 1)) {
      row.group_is_together = [this, symbol = loop.loop,
                               &tests = *choice.group_tests](Value first) {
        return tests_hold(tests, [&](Value v) { return v == symbol ? first : map(v); });
      };
    }
    if (choice.strip_axis) return row;
    StreamedStores streams(loop, loop.indices[choice.axis], effects_);
    const Value is_large = streams.outgrow(b, iterations, target_.cache_bytes);
    if (out.is_integer(is_large, 0)) return row;
    row.streams = is_large;
    streams_.emplace(std::move(streams));
    return row;
  }

  void run_row(Row row, Value index, Value begin, Value end,
               const std::function<void(bool)>& fill) {
    row.begin = begin;
    row.end = end;
    // In a deterministic run, an address must not decide which lane adds what to a total.
    if (streams_ && !target_.deterministic) {
      bind(index, begin);
      row.head = streams_->iterations_before_line(b, mapping());
    }
    emit_row(b, row, [&](Value at, bool in_lanes) {
      bind(index, at);
      fill(in_lanes);
    });
    streams_.reset();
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
    inner_totals_ = start_totals(is_own_reduction, choice.plan);
    const Value begin = map(loop.args[0]);
    const Value end = map(loop.args[1]);
    const Value length = b.sub(b.cast(Scalar::i64, end), b.cast(Scalar::i64, begin));
    inner_ = &choice;
    run_row(plan_row({facts_, v}, choice, b.mul(iterations_, length)), body.params[0], begin, end,
            [&](bool) {
              for (std::size_t i = 0; i < totals.size(); ++i) {
                const Type type = b.type(totals[i]);
                bind(body.params[i + 1],
                     b.constant(type, identity_of(choice.reductions[i], type.scalar)));
              }
              const Values shares = rewrite_body(body);
              for (std::size_t i = 0; i < totals.size(); ++i) {
                accumulate(totals[i], choice.reductions[i], shares[i + 1]);
              }
            });
    inner_ = nullptr;
    flush_totals(std::exchange(inner_totals_, {}));
    for (std::size_t i = 0; i < totals.size(); ++i) bind(loop.results[i], b.get(totals[i]));
  }

  // Run-time tests.

  MapValue mapping() {
    return [this](Value v) { return map(v); };
  }

  Value tests_hold(const std::set<analysis::Test>& tests, const MapValue& value) {
    Value all = b.boolean(true);
    for (const analysis::Test& test : tests) {
      Value any = b.boolean(false);
      for (const auto& conditions : test) {
        Value these = b.boolean(true);
        for (const auto& positive : conditions) {
          these = b.bit_and(these, b.lt(b.i64(0), value_of(b, positive, value)));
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

  Accumulators::Key total_key(Value atomic) const {
    const Inst& inst = old[atomic];
    return std::tuple{inst.imm, inst.combine, Values(inst.args.begin(), inst.args.end() - 1)};
  }

  /// The variable that takes an atomic's place, if any.
  Value total_for(Value atomic) const {
    for (const Accumulators* totals : {&outer_totals_, &row_totals_, &inner_totals_}) {
      const auto total = totals->entries.find(total_key(atomic));
      if (total != totals->entries.end()) return total->second.var;
    }
    return {};
  }

  Accumulators start_totals(const std::function<bool(Value, Contention)>& is_wanted,
                            const LockstepPlan& plan) {
    Accumulators totals;
    for (const auto& [atomic, contention] : plan.contention) {
      if (!is_wanted(atomic, contention)) continue;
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

  void emit_iteration(const Block& body, const LoopChoice& choice, bool in_lanes) {
    in_lanes_ = in_lanes;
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
      rewrite_inner_loop(v, choices_.at(v));
    } else if (deferred != deferred_.end() && deferred->second.effect == v) {
      defer(deferred->second);
    } else if (inst.op == Op::atomic && !in_function_ && old.array_of(inst).role == Role::data) {
      rewrite_atomic(v);
    } else if (streams_ && streams_->covers(v)) {
      Inst store = mapped(v);
      store.flags |= Streaming;
      b.emit(std::move(store));
    } else {
      copy(v);
    }
  }

  Target target_;
  analysis::Facts facts_;
  bool in_function_ = false;

  std::size_t task_ = 0;
  analysis::LoopChoices choices_;
  analysis::Effects effects_;
  Value iterations_;
  bool alone_ = false;  // One thread runs the task.
  std::optional<PrivateCopies> copies_;
  std::optional<std::int64_t> reach_;
  std::optional<StreamedStores> streams_;  // Of the loop whose iterations are the lanes.
  const LockstepPlan* outer_ = nullptr;
  Accumulators outer_totals_;
  Accumulators row_totals_;
  bool in_lanes_ = false;  // The parallel loop's own iterations are the lanes.

  const LoopChoice* inner_ = nullptr;
  Accumulators inner_totals_;

  std::multimap<std::uint32_t, const Values*> keys_;  // By position.
  std::map<std::uint32_t, Deferred> deferred_;        // By position.
  std::vector<std::vector<Inst>> scatters_;           // Awaiting the end of each open block.
};

}  // namespace

void schedule_loops(Kernel& kernel, const Target& target) {
  kernel = Scheduler(kernel, target).run();
}

}  // namespace ly::passes
