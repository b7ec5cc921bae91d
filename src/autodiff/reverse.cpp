// To undo a block, its needed values are computed again and its instructions are then visited last
// to first. Nothing is kept from one construct for another, so constructs nest freely.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "autodiff/autodiff.h"
#include "autodiff/checkpoints.h"
#include "autodiff/gather.h"
#include "autodiff/place.h"
#include "autodiff/prepare.h"
#include "autodiff/recursion.h"
#include "autodiff/repeated_values.h"
#include "autodiff/reversal.h"
#include "autodiff/reverse_plan.h"
#include "autodiff/rules.h"
#include "ir/views.h"
#include "passes/emit/polynomial_value.h"
#include "passes/passes.h"

namespace ly::autodiff {
namespace {

using namespace ir;

/// A gradient that is zero unless its guard, if any, holds. The guard of a `select` thus follows
/// the gradient through the side that was not chosen, and keeps that side's NaN out. So does a test
/// for zero, for a value that the loss never uses.
struct Adjoint {
  Value value;
  Value guard{};
  bool guards_zero = false;  ///< The guard fails wherever no gradient has arrived.
  bool is_settled = false;   ///< The value is zero already wherever the guard fails.
};

/// The gradients that the block being undone has given to values, its own and outer ones.
using Frame = std::map<Value, Adjoint>;

class Reverse : public Replayer {
 public:
  Reverse(const ReversePlan& plan, const Needs& needs, const Trace* trace)
      : Replayer(plan.active.kernel, &needs), plan_(plan), active_(plan.active), trace_(trace) {
    b.fast_math = active_.problem.fast_math;
    out.results.clear();
    walk(old, old.body, [&](Value, const Inst& inst) {
      if (slopes_ || active_.problem.splits_values || !has_active_vectors(active_, inst)) return;
      slopes_.emplace(b, active_.problem);
    });
  }

  Kernel finish() {
    Kernel kernel = run();
    if (slopes_) slopes_->resolve(kernel);
    passes::promote_variables(kernel);
    passes::remove_dead_code(kernel);
    gather_updates(kernel);
    return kernel;
  }

 private:
  // Gradients.

  Value zero(Value like) { return b.real(old.type(like), 0); }

  Value settle(Adjoint adjoint) {
    if (!adjoint.guard || adjoint.is_settled) return adjoint.value;
    return b.select(adjoint.guard, adjoint.value, b.real(b.type(adjoint.value), 0));
  }

  void give(Value v, Adjoint more) {
    if (!active_(v) || !more.value) return;
    const auto [entry, is_new] = frame_.try_emplace(v, more);
    if (is_new) return;
    Adjoint& sum = entry->second;
    if (sum.guard == more.guard) {
      sum = {b.add(sum.value, more.value), sum.guard, sum.guards_zero && more.guards_zero,
             sum.is_settled && more.is_settled};
    } else if (active_.problem.distrusts_memory) {  // A new test for zero will stand for both.
      sum = {b.add(settle(sum), settle(more)), {}, false, true};
    } else {
      sum = {b.add(settle(sum), settle(more)),
             sum.guard && more.guard ? b.bit_or(sum.guard, more.guard) : Value{},
             sum.guards_zero && more.guards_zero, true};
    }
  }

  /// Has no value if nothing was given.
  Adjoint given(Value v) const {
    const auto found = frame_.find(v);
    return found == frame_.end() ? Adjoint{} : found->second;
  }

  Value total(Value v) { return frame_.contains(v) ? settle(given(v)) : zero(v); }

  /// The active values that a construct's regions use and that were made before it.
  Values inputs_of(Value construct) const {
    std::set<Value> inputs;
    for (const Block& region : old[construct].regions) {
      for_each_use(old, region, [&](Value v) {
        if (active_(v) && old[v].op != Op::var && !active_.positions.is_inside(v, construct)) {
          inputs.insert(v);
        }
      });
    }
    return {inputs.begin(), inputs.end()};
  }

  /// A variable that starts with `initial`.
  Value cell(Value initial) {
    const Value variable = b.variable(b.type(initial));
    b.set(variable, initial);
    return variable;
  }

  // Instructions.

  Value both(Value first, Value second) {
    return first && second ? b.bit_and(first, second) : first ? first : second;
  }

  Value is_nonzero(Value v) { return b.ne(v, b.real(b.type(v), 0)); }

  void undo_pure(Value v) {
    const Adjoint adjoint = given(v);
    if (!adjoint.value) return;
    const Inst inst = mapped(v);
    for (std::size_t k = 0; k < inst.args.size(); ++k) {
      const Value operand = old[v].args[k];
      if (!active_(operand) || !has_partial(old[v], k)) continue;
      const Value chosen = is_chosen(b, inst, map(v), k);
      const bool is_steep = plan_.may_be_steep(v, k);
      Adjoint part{times_partial(b, inst, map(v), k, adjoint.value, slopes_.has_value()),
                   both(adjoint.guard, chosen), adjoint.guards_zero,
                   adjoint.is_settled && !is_steep && !chosen};
      if (is_steep && slopes_) {  // A guard would lose the slope of a gradient that is zero.
        part.value = sparing_zero(b, adjoint.value, part.value);
      } else if (is_steep && !part.guards_zero) {
        part.guard = both(part.guard, is_nonzero(adjoint.value));
        part.guards_zero = true;
      }
      part.value = b.cast(old.type(operand).scalar, part.value);
      give(operand, part);
    }
  }

  void undo_decomposition(const Inst& inst) {
    Values gradients;
    Value is_used = b.boolean(false);
    for (const Value result : inst.results) {
      is_used = b.bit_or(is_used, is_nonzero(gradients.emplace_back(total(result))));
    }
    std::function<Values(const Values&)> slopes_of;
    if (has_slopes(inst)) slopes_of = [&](const Values& values) { return slopes_->of(values); };
    gradients = decomposition_gradients(b, inst.op, map(inst.results), gradients, slopes_of);
    for (std::size_t k = 0; k < gradients.size(); ++k) {
      // Gradients of zero may still have slopes, so only a NaN is dropped.
      const Value counts = b.bit_or(is_used, b.eq(gradients[k], gradients[k]));
      const Value kept = b.select(counts, gradients[k], zero(inst.args[k]));
      give(inst.args[k], {slopes_ ? without_gradient(b, kept) : kept});
    }
  }

  bool has_slopes(const Inst& inst) const { return slopes_ && has_active_vectors(active_, inst); }

  /// Reads a gradient and leaves zero, when other iterations may try the same.
  Value claim(const Place& gradient, Value like) {
    return gradient.update(Combine::mul, zero(like));
  }

  void undo_write(Value v, const Place& place, const Place& gradient) {
    const Inst& inst = old[v];
    const Value operand = inst.args.back();
    if (inst.combine == Combine::add) {
      give(operand, {gradient.read()});
    } else if (inst.combine == Combine::mul) {
      gradient.update(Combine::mul, map(operand));
    } else if (inst.combine != Combine::none) {  // One of the operands that won takes all.
      const Values won = b.if_(
          b.eq(place.read(), map(operand)), [&] { return Values{claim(gradient, operand)}; },
          [&] { return Values{zero(operand)}; }, Unlikely);
      give(operand, {won[0]});
    } else if (inst.op == Op::set ? active_.is_shared(VariableAccess{inst}.variable())
                                  : plan_.is_contended(v)) {
      give(operand, {claim(gradient, operand)});
    } else {
      give(operand, {gradient.read()});
      const Companion* companion = active_.companion_of(inst);
      if (companion == nullptr || !companion->is_only_a_seed || !plan_.is_plain_output(inst.imm)) {
        gradient.write(zero(operand));
      }
    }
  }

  void undo_access(Value v) {
    const Inst& inst = old[v];
    const Place place(b, mapped(v));
    const Place gradient = is_variable_access(inst)
                               ? place.in(variables_.at(VariableAccess{inst}.variable()))
                               : place.in(*active_.companion_of(inst));
    if (has(inst.op, Writes)) {
      undo_write(v, place, gradient);
    } else if (const auto sum = read_sums_.find(v); sum != read_sums_.end()) {
      b.update(Combine::add, sum->second, b.i32(0), total(v));
    } else if (frame_.contains(v)) {
      undo_read(v, gradient, total(v));
    }
  }

  // Earlier loops will be undone over the cells that are active, so those must stay as they are.
  void undo_read(Value v, const Place& gradient, Value amount) {
    const Companion* companion = active_.companion_of(old[v]);
    Value is_present = b.boolean(true);
    if (companion != nullptr && companion->presence >= 0) {
      Values cell = map(old[v].args);
      cell.resize(old.arrays[static_cast<std::size_t>(companion->presence)].axes.size());
      is_present = b.ne(b.load(companion->presence, std::move(cell)), b.i32(0));
    }
    b.when(is_present, [&] { gradient.update(Combine::add, amount); });
  }

  // Constructs.

  void undo_if(Value v) {
    const Inst& branch = old[v];
    const Values inputs = inputs_of(v);
    std::vector<Adjoint> seeds;
    for (const Value result : branch.results) seeds.push_back(given(result));
    const auto arm = [&](const Block& block) {
      Frame outer = std::exchange(frame_, {});
      undo_block(block, block.yields, seeds);
      Values totals;
      for (const Value input : inputs) totals.push_back(total(input));
      frame_ = std::move(outer);
      return totals;
    };
    const Value condition = map(If{branch}.condition());
    const Values totals = b.if_(
        condition, [&] { return arm(If{branch}.then()); },
        [&] { return arm(If{branch}.otherwise()); }, branch.flags);
    for (std::size_t k = 0; k < inputs.size(); ++k) give(inputs[k], {totals[k]});
  }

  /// The gradients that cross the boundary of a loop's body, in variables that are promoted later.
  class LoopGradients {
   public:
    LoopGradients(Reverse& reverse, Value loop)
        : reverse_(reverse),
          loop_(reverse.old[loop]),
          params_(is_serial_loop(loop_) ? Loop{loop_}.carried() : ValueSpan{}),
          inputs_(reverse.inputs_of(loop)) {
      for (const Value input : inputs_) sums_.push_back(reverse.cell(reverse.zero(input)));
      for (std::size_t k = 0; k < params_.size(); ++k) {
        carried_.push_back(
            reverse.active_(params_[k]) ? reverse.cell(reverse.total(loop_.results[k])) : Value{});
      }
    }

    /// Undoes one iteration, whose parameters have been bound.
    void undo_iteration() const {
      Builder& b = reverse_.b;
      const Block& body = loop_.body();
      Frame outer = std::exchange(reverse_.frame_, {});
      std::vector<Adjoint> seeds;
      for (const Value cell : carried_) seeds.push_back({cell ? b.get(cell) : Value{}});
      reverse_.undo_block(body, params_.empty() ? Values{} : to_values(Loop{loop_}.next()), seeds);
      for (std::size_t k = 0; k < params_.size(); ++k) {
        if (carried_[k]) b.set(carried_[k], reverse_.total(params_[k]));
      }
      for (std::size_t k = 0; k < inputs_.size(); ++k) {
        b.update(Combine::add, sums_[k], b.i32(0), reverse_.total(inputs_[k]));
      }
      reverse_.frame_ = std::move(outer);
    }

    void deliver() const {
      for (std::size_t k = 0; k < params_.size(); ++k) {
        if (carried_[k]) reverse_.give(Loop{loop_}.initial()[k], {reverse_.b.get(carried_[k])});
      }
      for (std::size_t k = 0; k < inputs_.size(); ++k) {
        reverse_.give(inputs_[k], {reverse_.b.get(sums_[k])});
      }
    }

   private:
    Reverse& reverse_;
    const Inst& loop_;
    ValueSpan params_;
    Values inputs_;
    Values sums_;     // One for each input.
    Values carried_;  // One for each parameter that is active.
  };

  /// Undoes a parallel loop if `runs` holds.
  void undo_in_parallel(Value v, const LoopGradients& gradients, bool goes_backwards, Value runs) {
    Inst loop = mapped(v);
    const Values& indices = old[v].body().params;
    if (!indices.empty()) {
      const CountedLoop ranges{loop};
      ranges.end(0) = b.select(runs, ranges.end(0), ranges.begin(0));
    }
    renew_variables(v);
    open_like(old[v].body());
    for (std::size_t axis = 0; goes_backwards && axis < indices.size(); ++axis) {
      const Value last = b.sub(CountedLoop{loop}.end(axis), b.integer(old.type(indices[axis]), 1));
      bind(indices[axis], b.sub(last, b.sub(map(indices[axis]), CountedLoop{loop}.begin(axis))));
    }
    gradients.undo_iteration();
    loop.regions.push_back(b.close());
    b.emit(std::move(loop));
  }

  Value outcome_of(const analysis::Test& test) {
    Value any = b.boolean(false);
    for (const std::set<analysis::Polynomial>& positives : test) {
      Value all = b.boolean(true);
      for (const analysis::Polynomial& each : positives) {
        const Value number = passes::value_of(b, each, [&](Value v) { return map(v); });
        all = b.bit_and(all, b.lt(b.i64(0), number));
      }
      any = b.bit_or(any, all);
    }
    return any;
  }

  // Iterations that meet have run in order on a CPU, and are undone last to first.
  void undo_parallel(Value v, const LoopGradients& gradients) {
    Value are_apart = b.boolean(true);
    if (active_.problem.on_cpu && !visits_active_cells(old, old[v])) {
      const auto tests = plan_.independence(v);
      are_apart = b.boolean(tests.has_value());
      for (const analysis::Test& test : tests.value_or(std::set<analysis::Test>{})) {
        are_apart = b.bit_and(are_apart, outcome_of(test));
      }
    }
    if (!out.is_integer(are_apart, 0)) undo_in_parallel(v, gradients, false, are_apart);
    if (!out.is_integer(are_apart, 1)) undo_in_parallel(v, gradients, true, b.bit_not(are_apart));
  }

  Value trip_count_of(Value v) {
    if (plan_.must_count(v)) return counts_.at(v);
    const For loop{old[v]};
    const Value begin = map(loop.begin());
    const Value end = map(loop.end());
    const Type type = b.type(begin);
    const Value further = b.div(b.sub(b.sub(end, begin), b.integer(type, 1)), map(loop.step()));
    return b.select(b.lt(begin, end), b.add(further, b.integer(type, 1)), b.integer(type, 0));
  }

  void undo_serial(Value v, const LoopGradients& gradients) {
    const Inst& loop = old[v];
    const Block& body = loop.body();
    const ValueSpan params = Loop{loop}.carried();
    const ValueSpan initial = Loop{loop}.initial();
    const ValueSpan yields = Loop{loop}.next();
    Values state_before;
    Values state_after;
    Recurrence recurrence;
    recurrence.iterations = trip_count_of(v);
    for (std::size_t k = 0; k < params.size(); ++k) {
      bind(params[k], b.undef(old.type(params[k])));
      if (!is_needed(params[k])) continue;
      state_before.push_back(params[k]);
      state_after.push_back(yields[k]);
      recurrence.initial.push_back(map(initial[k]));
    }
    for (const Value variable : changed_variables(v, active_.positions[v].last)) {
      recurrence.variables.push_back(map(variable));
    }
    const auto enter = [&](Value iteration, const Values& state) {
      bind(state_before, state);
      if (loop.op != Op::for_) return;
      const For range{loop};
      bind(range.index(), b.add(map(range.begin()), b.mul(iteration, map(range.step()))));
    };
    recurrence.advance = [&](Value iteration, const Values& state) {
      enter(iteration, state);
      rewrite_body(body);
      return map(state_after);
    };
    recurrence.undo = [&](Value iteration, const Values& state) {
      enter(iteration, state);
      gradients.undo_iteration();
    };

    if (!state_before.empty() || !recurrence.variables.empty() || !plan_.order_is_free(v)) {
      undo_iterations(b, recurrence);
      return;
    }
    const Type type = b.type(recurrence.iterations);
    recurrence.undo(b.open({type})[0], {});
    b.for_({b.integer(type, 0), recurrence.iterations, b.integer(type, 1)},
           b.close({b.boolean(true)}));
  }

  // What a loop gives to one element in every iteration is summed in a register.
  Values start_read_sums(Value loop) {
    Values reads = plan_.fixed_reads(loop);
    std::erase_if(reads, [&](Value read) { return read_sums_.contains(read); });
    for (const Value read : reads) read_sums_[read] = cell(zero(read));
    return reads;
  }

  void compute_after(Value v, Value loop) {
    if (!active_.positions.is_inside(v, loop)) return;
    for (const Value arg : old[v].args) compute_after(arg, loop);
    copy(v);
  }

  // A sum that is still zero may belong to an element that does not exist.
  void finish_read_sum(Value read, Value loop) {
    const Value sum = b.get(read_sums_.extract(read).mapped());
    for (const Value index : old[read].args) compute_after(index, loop);
    const std::uint32_t outer = std::exchange(b.location, old[read].location);
    b.when(b.ne(sum, zero(read)), [&] {
      undo_read(read, Place(b, mapped(read)).in(*active_.companion_of(old[read])), sum);
    });
    b.location = outer;
  }

  void undo_loop(Value v) {
    const LoopGradients gradients(*this, v);
    const Needs needs = plan_.needs(v);
    const Needs* outer = std::exchange(needs_, &needs);
    if (old[v].op == Op::parallel) {
      undo_parallel(v, gradients);
    } else {
      const Values reads = start_read_sums(v);
      undo_serial(v, gradients);
      for (const Value read : reads) finish_read_sum(read, v);
    }
    needs_ = outer;
    gradients.deliver();
  }

  // Long variables.

  /// Those from outside a construct that it needs, and that are set between its start and `last`.
  Values changed_variables(Value construct, std::uint32_t last) {
    const analysis::Span stretch{active_.positions[construct].first, last};
    Values changed;
    for (const auto& entry : plan_.long_variables()) {
      const Value variable = entry.first;
      if (!is_needed(variable) || active_.positions.is_inside(variable, construct)) continue;
      const auto is_in_stretch = [&](Value v) { return stretch.contains(active_.positions[v]); };
      bool is_read = false;
      for (const Block& region : old[construct].regions) {
        walk(old, region, [&](Value v, const Inst& inst) {
          is_read |=
              inst.op == Op::get && VariableAccess{inst}.variable() == variable && is_needed(v);
        });
      }
      if (is_read && std::ranges::any_of(active_.writers_of(variable), is_in_stretch)) {
        changed.push_back(variable);
      }
    }
    return changed;
  }

  void copy_cells(Value to, Value from) {
    for_each_cell(b, to, [&](Value index) { b.set(to, index, b.get(from, index)); });
  }

  /// Each copy of a parallel loop needs variables of its own, or its iterations would share them.
  void renew_variables(Value loop) {
    for (const auto& entry : plan_.long_variables()) {
      const Value v = entry.first;
      if (active_.positions.is_inside(v, loop)) bind(v, b.variable(old.type(v), old[v].imm));
    }
  }

  void start_long_gradients(const Block& block) {
    for (const auto& [v, home] : plan_.long_variables()) {
      if (!active_(v) || block.body.empty() || active_.owner(block.body[0]) != home) continue;
      const Value gradient = variables_[v] = b.variable(old.type(v), old[v].imm);
      for_each_cell(b, gradient, [&](Value index) { b.set(gradient, index, zero(v)); });
    }
  }

  void undo_block(const Block& block, const Values& yields, const std::vector<Adjoint>& seeds) {
    start_long_gradients(block);
    std::multimap<Value, std::pair<Value, Value>>
        on_entry;  // To constructs: variables, and copies.
    for (const Value v : block.body) {
      if (plan_.has_work(v) && !old[v].regions.empty()) {
        for (const Value each : changed_variables(v, active_.positions[block.body.back()].last)) {
          const Value kept = b.variable(old.type(each), old[each].imm);
          copy_cells(kept, map(each));
          on_entry.insert({v, {map(each), kept}});
        }
      }
      visit(v);
    }
    for (std::size_t k = 0; k < yields.size(); ++k) give(yields[k], seeds[k]);
    const std::uint32_t location = b.location;
    for (std::size_t n = block.body.size(); n-- > 0;) {
      const Value v = block.body[n];
      const Inst& inst = old[v];
      if (!plan_.has_work(v)) continue;
      b.location = inst.location;
      for (auto [kept, end] = on_entry.equal_range(v); kept != end; ++kept) {
        copy_cells(kept->second.first, kept->second.second);
      }
      if (inst.op == Op::if_) {
        undo_if(v);
      } else if (is_loop(inst.op)) {
        undo_loop(v);
      } else if (is_decomposition(inst)) {
        undo_decomposition(inst);
      } else if (has(inst.op, Pure)) {
        undo_pure(v);
      } else if (inst.op == Op::fail) {
        copy(v);
      } else {
        undo_access(v);
      }
    }
    b.location = location;
  }

  // Computing again.

  void copy_and_count(Value v) {
    const Inst& source = old[v];
    const Type type = source.op == Op::for_ ? old.type(For{source}.index()) : Type(Scalar::i32);
    const Value count = cell(b.integer(type, 0));
    Inst loop = mapped(v);
    open_like(source.body());
    b.update(Combine::add, count, b.i32(0), b.integer(type, 1));
    loop.regions.push_back(b.close(rewrite_body(source.body())));
    const std::vector<Type> types = b.types(Loop{loop}.initial());
    bind(source.results, b.emit(std::move(loop), types));
    counts_[v] = b.get(count);
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (!is_needed(v) || needs_ == nullptr) {
      Replayer::rewrite(v);
    } else if (plan_.must_count(v)) {
      copy_and_count(v);
    } else if (trace_ != nullptr && trace_->holds(inst)) {
      bind(v, trace_->recall(b, active_, v, [&](Value each) { return map(each); }));
    } else if (has_slopes(inst)) {
      bind(inst.results, slopes_->decompose(mapped(v), std::vector(inst.results.size(),
                                                                   old.type(inst.results[0]))));
    } else {
      if (inst.op == Op::parallel) renew_variables(v);
      Replayer::rewrite(v);
    }
  }

  Values rewrite_body(const Block& block) override {
    if (&block != &old.body) return Replayer::rewrite_body(block);
    for_each_use(old, block, [&](Value v) {
      if (!active_.is_shared(v) || !active_(v) || variables_.contains(v)) return;
      const Value gradient = variables_[v] = b.variable(old.type(v), old[v].imm);
      for (std::int64_t k = 0; k < old[v].imm; ++k) b.set(gradient, b.i32(k), zero(v));
    });
    undo_block(block, {}, {});
    return {};
  }

  const ReversePlan& plan_;
  const Activity& active_;
  const Trace* trace_;
  std::optional<Slopes> slopes_;
  Frame frame_;
  std::map<Value, Value> variables_;  // Their gradients.
  std::map<Value, Value> read_sums_;  // For the reads that an open loop repeats.
  std::map<Value, Value> counts_;     // The iterations that loops made when they last ran.
};

}  // namespace

std::vector<Note> reverse_mode(Kernel& kernel, const Problem& problem) {
  unwind_active_recursion(kernel, problem);
  prepare_reverse(kernel);
  drop_known_reads(kernel);
  const ReversePlan plan(kernel, problem);
  const Needs needs = plan.needs();
  std::vector<Note> warnings = find_overwrites(plan, needs);
  kernel = Reverse(plan, needs, nullptr).finish();
  return warnings;
}

void reverse_with_trace(Kernel& reduced, const Problem& problem, const Trace& trace) {
  const ReversePlan plan(reduced, problem, [&](Value v) { return trace.holds(reduced[v]); });
  reduced = Reverse(plan, plan.needs(), &trace).finish();
}

}  // namespace ly::autodiff
