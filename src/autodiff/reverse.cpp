// To undo a block, its needed values are computed again and its instructions are then visited last
// to first. Nothing is kept from one construct for another, so constructs nest freely.

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "autodiff/autodiff.h"
#include "autodiff/checkpoints.h"
#include "autodiff/place.h"
#include "autodiff/prepare.h"
#include "autodiff/reverse_plan.h"
#include "autodiff/rules.h"
#include "ir/views.h"

namespace ly::autodiff {
namespace {

using namespace ir;

/// A gradient that is zero unless its guard, if any, holds. The guard of a `select` thus follows
/// the gradient through the side that was not chosen, and keeps that side's NaN out.
struct Adjoint {
  Value value;
  Value guard{};
};

/// The gradients that the block being undone has given to values, its own and outer ones.
using Frame = std::map<Value, Adjoint>;

class Reverse : public Replayer {
 public:
  Reverse(const ReversePlan& plan, const Needs& needs, bool fast_math)
      : Replayer(plan.active.kernel, &needs), plan_(plan), active_(plan.active) {
    b.fast_math = fast_math;
    out.results.clear();
  }

 private:
  // Gradients.

  Value zero(Value like) { return b.real(old.type(like), 0); }

  Value settle(Adjoint adjoint) {
    if (!adjoint.guard) return adjoint.value;
    return b.select(adjoint.guard, adjoint.value, b.real(b.type(adjoint.value), 0));
  }

  void give(Value v, Adjoint more) {
    if (!active_(v) || !more.value) return;
    const auto [entry, is_new] = frame_.try_emplace(v, more);
    if (is_new) return;
    Adjoint& sum = entry->second;
    if (sum.guard == more.guard) {
      sum.value = b.add(sum.value, more.value);
    } else {
      sum = {b.add(settle(sum), settle(more)),
             sum.guard && more.guard ? b.bit_or(sum.guard, more.guard) : Value{}};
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

  void undo_pure(Value v) {
    const Adjoint adjoint = given(v);
    if (!adjoint.value) return;
    const Inst inst = mapped(v);
    for (std::size_t k = 0; k < inst.args.size(); ++k) {
      const Value operand = old[v].args[k];
      if (!active_(operand) || !has_partial(old[v], k)) continue;
      Value guard = is_chosen(b, inst, map(v), k);
      guard = guard && adjoint.guard ? b.bit_and(adjoint.guard, guard)
              : guard                ? guard
                                     : adjoint.guard;
      const Value product = times_partial(b, inst, map(v), k, adjoint.value);
      give(operand, {b.cast(old.type(operand).scalar, product), guard});
    }
  }

  void undo_decomposition(const Inst& inst) {
    Values gradients;
    for (const Value result : inst.results) gradients.push_back(total(result));
    gradients = decomposition_gradients(b, inst.op, map(inst.results), gradients);
    for (std::size_t k = 0; k < gradients.size(); ++k) give(inst.args[k], {gradients[k]});
  }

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
    } else if (inst.op == Op::set || plan_.is_contended(v)) {
      give(operand, {claim(gradient, operand)});
    } else {
      give(operand, {gradient.read()});
      if (!active_.companion_of(inst)->is_only_a_seed || !plan_.is_plain_output(inst.imm)) {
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

  void undo_parallel(Value v, const LoopGradients& gradients) {
    Inst loop = mapped(v);
    const Values& indices = old[v].body().params;
    open_like(old[v].body());
    const bool goes_backwards = plan_.leans_on_order(v);
    for (std::size_t axis = 0; goes_backwards && axis < indices.size(); ++axis) {
      const Value last = b.sub(CountedLoop{loop}.end(axis), b.integer(old.type(indices[axis]), 1));
      bind(indices[axis], b.sub(last, b.sub(map(indices[axis]), CountedLoop{loop}.begin(axis))));
    }
    gradients.undo_iteration();
    loop.regions.push_back(b.close());
    b.emit(std::move(loop));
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

    if (!state_before.empty() || !plan_.order_is_free(v)) {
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

  void undo_block(const Block& block, const Values& yields, const std::vector<Adjoint>& seeds) {
    for (const Value v : block.body) visit(v);
    for (std::size_t k = 0; k < yields.size(); ++k) give(yields[k], seeds[k]);
    const std::uint32_t location = b.location;
    for (std::size_t n = block.body.size(); n-- > 0;) {
      const Value v = block.body[n];
      const Inst& inst = old[v];
      if (!plan_.has_work(v)) continue;
      b.location = inst.location;
      if (inst.op == Op::if_) {
        undo_if(v);
      } else if (is_loop(inst.op)) {
        undo_loop(v);
      } else if (is_decomposition(inst)) {
        undo_decomposition(inst);
      } else if (has(inst.op, Pure)) {
        undo_pure(v);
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
    if (is_needed(v) && plan_.must_count(v)) {
      copy_and_count(v);
    } else {
      Replayer::rewrite(v);
    }
  }

  Values rewrite_body(const Block& block) override {
    if (&block != &old.body) return Replayer::rewrite_body(block);
    for_each_use(old, block, [&](Value v) {
      if (old[v].op != Op::var || !active_(v) || variables_.contains(v)) return;
      const Value gradient = variables_[v] = b.variable(old.type(v), old[v].imm);
      for (std::int64_t k = 0; k < old[v].imm; ++k) b.set(gradient, b.i32(k), zero(v));
    });
    undo_block(block, {}, {});
    return {};
  }

  const ReversePlan& plan_;
  const Activity& active_;
  Frame frame_;
  std::map<Value, Value> variables_;  // The gradients of those that parallel loops share.
  std::map<Value, Value> read_sums_;  // For the reads that an open loop repeats.
  std::map<Value, Value> counts_;     // The iterations that loops made when they last ran.
};

}  // namespace

std::vector<Note> reverse_mode(Kernel& kernel, const Problem& problem) {
  prepare_reverse(kernel, problem);
  drop_known_reads(kernel);
  const ReversePlan plan(kernel, problem);
  const Needs needs = plan.needs();
  std::vector<Note> warnings = find_overwrites(plan, needs);
  kernel = Reverse(plan, needs, problem.fast_math).run();
  return warnings;
}

}  // namespace ly::autodiff
