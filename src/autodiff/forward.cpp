#include <cstddef>
#include <utility>
#include <vector>

#include "autodiff/activity.h"
#include "autodiff/autodiff.h"
#include "autodiff/place.h"
#include "autodiff/recursion.h"
#include "autodiff/repeated_values.h"
#include "autodiff/rules.h"
#include "autodiff/serial_loops.h"
#include "ir/views.h"

namespace ly::autodiff {
namespace {

using namespace ir;

/// Follows each active instruction with its tangent, which constructs carry after their own values.
class Forward : public SerialRewriter {
 public:
  Forward(const Kernel& kernel, const Problem& problem)
      : SerialRewriter(kernel), active_(kernel, problem), tangents_(kernel) {
    b.fast_math = problem.fast_math;
  }

 private:
  Value tangent(Value v) { return active_(v) ? tangents_[v] : b.real(old.type(v), 0); }

  Place companion_place(const Inst& access, const Place& place) {
    if (!is_variable_access(access)) return place.in(*active_.companion_of(access));
    const Value var = VariableAccess{access}.variable();
    if (!tangents_[var]) tangents_[var] = b.variable(old.type(var), old[var].imm);
    return place.in(tangents_[var]);
  }

  /// Whether the same update of the companion is right, in whichever order threads make the two.
  bool commutes(Value update) const {
    const Inst& inst = old[update];
    return !active_(update) && (inst.combine == Combine::add ||
                                (inst.combine == Combine::mul && !active_(inst.args.back())));
  }

  void differentiate_update(Value v, const Place& place) {
    const Inst& inst = old[v];
    const Value operand = inst.args.back();
    if (commutes(v)) {
      if (inst.combine == Combine::mul) place.update(Combine::mul, map(operand));
      if (active_(operand)) place.update(Combine::add, tangent(operand));
      return;
    }
    const Value before = tangents_[v] = place.read();
    const Inst step{.op = op_of(inst.combine), .type = inst.type, .args = {map(v), map(operand)}};
    place.write(chain(step, b.emit(step), {before, tangent(operand)}));
  }

  void differentiate_access(Value v) {
    const Inst& inst = old[v];
    const Place place = companion_place(inst, Place(b, mapped(v)));
    if (!has(inst.op, Writes)) {
      tangents_[v] = place.read();
    } else if (!has(inst.op, Reads)) {
      place.write(tangent(inst.args.back()));
    } else {
      differentiate_update(v, place);
    }
  }

  /// An operand that has no tangent is constant.
  Value chain(const Inst& inst, Value result, const Values& tangents) {
    const Value zero = b.real(inst.type, 0);
    Value sum;
    for (std::size_t k = 0; k < tangents.size(); ++k) {
      if (!tangents[k]) continue;
      const Value term = times_partial(b, inst, result, k, b.cast(inst.type.scalar, tangents[k]),
                                       /*is_differentiated=*/true);
      if (const Value chosen = is_chosen(b, inst, result, k)) {
        sum = b.select(chosen, term, sum ? sum : zero);
      } else {
        sum = sum ? b.add(sum, term) : term;
      }
    }
    return sum;
  }

  void fail_at_close_values(const Inst& inst) {
    const Message failure{
        .is_failure = true,
        .pieces = {{"there is no second derivative through the vectors of this decomposition, "
                    "since two of its values are equal or nearly so"}},
        .where = old.where(inst)};
    b.when(
        has_close_values(b, inst.op, map(inst.results)), [&] { b.report(failure, {}); }, Unlikely);
  }

  void differentiate_pure(Value v) {
    const Inst& inst = old[v];
    Values tangents;
    if (is_decomposition(inst)) {
      if (active_.problem.is_first_of_several && has_active_vectors(active_, inst)) {
        fail_at_close_values(inst);
      }
      for (const Value arg : inst.args) tangents.push_back(tangent(arg));
      tangents = decomposition_tangents(b, inst.op, map(inst.results), tangents);
      for (std::size_t k = 0; k < tangents.size(); ++k) tangents_[inst.results[k]] = tangents[k];
    } else if (active_(v)) {
      for (std::size_t k = 0; k < inst.args.size(); ++k) {
        const Value arg = inst.args[k];
        tangents.push_back(active_(arg) && has_partial(inst, k) ? tangents_[arg] : Value{});
      }
      tangents_[v] = chain(mapped(v), map(v), tangents);
    }
  }

  void rewrite_construct(Value v) {
    const Inst& source = old[v];
    const bool is_loop = is_serial_loop(source);
    const ValueSpan slots = is_loop ? Loop{source}.carried() : source.results;
    std::vector<std::size_t> carried;
    for (std::size_t k = 0; k < slots.size(); ++k) {
      if (active_(slots[k])) carried.push_back(k);
    }

    Inst inst = mapped(v);
    for (const Block& region : source.regions) {
      std::vector<Type> types;
      for (const Value param : region.params) types.push_back(old.type(param));
      for (std::size_t n = 0; is_loop && n < carried.size(); ++n) {
        types.push_back(old.type(slots[carried[n]]));
        inst.args.push_back(tangent(Loop{source}.initial()[carried[n]]));
      }
      const Values params = b.open(types);
      bind(region.params, params);
      for (std::size_t n = 0; is_loop && n < carried.size(); ++n) {
        tangents_[slots[carried[n]]] = params[region.params.size() + n];
      }
      Values yields = rewrite_body(region);
      for (const std::size_t k : carried) yields.push_back(tangent(region.yields[k + is_loop]));
      inst.regions.push_back(b.close(std::move(yields)));
    }
    const Values& yields = inst.regions.front().yields;
    const std::vector<Type> types = b.types(ValueSpan(yields).subspan(is_loop ? 1 : 0));
    const Values results = b.emit(std::move(inst), types);
    bind(source.results, results);
    for (std::size_t n = 0; n < carried.size(); ++n) {
      tangents_[source.results[carried[n]]] = results[source.results.size() + n];
    }
  }

  /// Whether another thread could come between an update and that of its companion, and matter.
  bool needs_one_thread(Value loop) const {
    bool needs = false;
    walk(old, old[loop].body(), [&](Value v, const Inst& inst) {
      const bool is_shared = inst.op == Op::atomic ||
                             (inst.op == Op::update &&
                              !active_.positions.is_inside(VariableAccess{inst}.variable(), loop));
      needs |= is_shared && active_.reaches_derivative(inst) && !commutes(v);
    });
    return needs;
  }

  // A function that is still a call has no active value.
  void rewrite_function(std::size_t index) override {
    in_function_ = true;
    Rewriter::rewrite_function(index);
    in_function_ = false;
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (in_function_) {
      copy(v);
    } else if (inst.op == Op::parallel && needs_one_thread(v)) {
      if (visits_active_cells(old, inst)) {
        active_.refuse(inst,
                       "in forward mode a loop over a sparse field may only add to what its "
                       "iterations share, and may not use the old value");
      }
      run_in_order(inst);
    } else if (inst.op == Op::if_ || is_serial_loop(inst)) {
      rewrite_construct(v);
    } else {
      copy(v);
      if (has(inst.op, Pure)) differentiate_pure(v);
      if (active_.reaches_derivative(inst)) differentiate_access(v);
    }
  }

  Activity active_;
  ValueMap<Value> tangents_;  // That of a variable is another variable.
  bool in_function_ = false;
};

}  // namespace

void forward_mode(Kernel& kernel, const Problem& problem) {
  unwind_active_recursion(kernel, problem);
  kernel = Forward(kernel, problem).run();
}

}  // namespace ly::autodiff
