#include <algorithm>
#include <map>
#include <set>

#include "analysis/cost.h"
#include "analysis/loop_summary.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/emit/accumulators.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr std::size_t kMostTotals = 32;  // For one loop. More would only move to the stack.

/// Updates of one array that run together, so that if one has happened all their elements exist.
struct Batch {
  Values updates;
  bool surely_runs = false;
};

using Plan = std::map<Value, std::vector<Batch>>;  // By loop.

class Finder {
 public:
  explicit Finder(const Kernel& kernel) : k_(kernel), facts_(kernel) {
    for (const Value task : k_.body.body) {
      if (!may_wait(k_[task].body())) search(k_[task].body());
    }
  }

  Plan plan;

 private:
  /// Another thread that polls memory must see each update when it is made.
  bool may_wait(const Block& task) const {
    const analysis::Effects all = facts_.effects.of(task);
    bool waits = false;
    walk(k_, task, [&](Value, const Inst& inst) {
      waits |= inst.op == Op::call;
      if (inst.op != Op::while_) return;
      walk(k_, inst.body(), [&](Value v, const Inst& inner) {
        waits |= is_array_access(inner) && facts_.uses[v] != 0 &&
                 facts_.effects.overlaps(all.writes, inner.imm);
      });
    });
    return waits;
  }

  bool stays_within(const Inst& update, Value construct) const {
    return std::ranges::none_of(ElementAccess{update}.indices(), [&](Value index) {
      return facts_.positions.is_inside(index, construct);
    });
  }

  bool may_total(const Inst& update) const {
    const Array& array = k_.array_of(update);
    return array.level < 0 && array.alias_group < 0 && array.element != Scalar::u1 &&
           may_regroup(update, update.combine);
  }

  /// The arrays that a loop only combines values into, with one operation.
  std::map<std::int64_t, Combine> combined_in(const Block& body) const {
    std::map<std::int64_t, Combine> arrays;
    walk(k_, body, [&](Value v, const Inst& inst) {
      if (!is_array_access(inst)) return;
      const Combine own = inst.op == Op::atomic && facts_.uses[v] == 0 && may_total(inst)
                              ? inst.combine
                              : Combine::none;
      Combine& known = arrays.try_emplace(inst.imm, own).first->second;
      if (known != own) known = Combine::none;
    });
    return arrays;
  }

  void plan_loop(Value loop) {
    const Block& body = k_[loop].body();
    const auto arrays = combined_in(body);
    std::size_t totals = 0;
    const auto plan_block = [&](const Block& block) {
      std::map<std::int64_t, Values> by_array;
      for (const Value v : block.body) {
        const Inst& update = k_[v];
        if (update.op != Op::atomic || arrays.at(update.imm) == Combine::none) continue;
        // What every iteration of a parallel loop updates will get an accumulator anyway.
        if (!stays_within(update, loop) || (parallel_ && stays_within(update, parallel_))) continue;
        if (totals < kMostTotals && taken_.insert(v).second) {
          by_array[update.imm].push_back(v);
          ++totals;
        }
      }
      const bool surely_runs = &block == &body && analysis::trip_count(k_, k_[loop]) > 0;
      for (auto& entry : by_array) plan[loop].push_back({std::move(entry.second), surely_runs});
    };
    plan_block(body);
    walk(k_, body,
         [&](Value, const Inst& inst) { std::ranges::for_each(inst.regions, plan_block); });
  }

  void search(const Block& task) {
    parallel_ = {};
    walk(k_, task, [&](Value v, const Inst& inst) {
      if (inst.op == Op::parallel) parallel_ = v;
      if (is_serial_loop(inst)) plan_loop(v);
    });
  }

  const Kernel& k_;
  analysis::Facts facts_;
  Value parallel_;
  std::set<Value> taken_;
};

class UpdateAccumulator : public Rewriter {
 public:
  UpdateAccumulator(const Kernel& kernel, const Plan& plan) : Rewriter(kernel), plan_(plan) {}

 private:
  /// Returns the first update of each element, whose variable the others share.
  Values start(const Batch& batch) {
    std::map<Values, Value> by_element;
    Values distinct;
    for (const Value v : batch.updates) {
      const Inst& update = old[v];
      Value& total = by_element[to_values(ElementAccess{update}.indices())];
      if (!total) {
        total = start_accumulator(b, update);
        distinct.push_back(v);
      }
      totals_[v] = total;
    }
    return distinct;
  }

  void flush(const Values& updates, bool surely_ran) {
    Value has_run = b.boolean(surely_ran);
    for (const Value v : updates) {
      has_run = b.bit_or(has_run, has_changed(b, b.get(totals_.at(v)), old[v].combine));
    }
    b.when(has_run, [&] {
      for (const Value v : updates) {
        Inst update = without_amount(old[v]);
        update.args = map(update.args);
        update.args.push_back(b.get(totals_.at(v)));
        b.location = old[v].location;
        b.emit(std::move(update));
      }
    });
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (const auto total = totals_.find(v); total != totals_.end()) {
      b.set(total->second,
            b.emit({.op = op_of(inst.combine),
                    .type = inst.type,
                    .flags = static_cast<std::uint8_t>(inst.flags & Fast),
                    .args = {b.get(total->second), map(ElementAccess{inst}.value())}}));
    } else if (const auto batches = plan_.find(v); batches != plan_.end()) {
      std::vector<Values> distinct;
      for (const Batch& batch : batches->second) distinct.push_back(start(batch));
      copy(v);
      for (std::size_t i = 0; i < distinct.size(); ++i) {
        flush(distinct[i], batches->second[i].surely_runs);
      }
    } else {
      copy(v);
    }
  }

  const Plan& plan_;
  std::map<Value, Value> totals_;  // The variable for each update.
};

}  // namespace

void accumulate_updates(Kernel& kernel) {
  const auto has_any = [&](Op op) { return std::ranges::count(kernel.insts, op, &Inst::op) != 0; };
  if (!has_any(Op::atomic) || !(has_any(Op::for_) || has_any(Op::while_))) return;
  const Plan plan = Finder(kernel).plan;
  if (plan.empty()) return;
  kernel = UpdateAccumulator(kernel, plan).run();
  promote_variables(kernel);
}

}  // namespace ly::passes
