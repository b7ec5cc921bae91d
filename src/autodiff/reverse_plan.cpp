#include "autodiff/reverse_plan.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "autodiff/rules.h"
#include "autodiff/trace.h"
#include "ir/views.h"
#include "passes/common/unwind_recursion.h"
#include "support/format.h"

namespace ly::autodiff {

using namespace ir;

namespace {

/// The operands of a construct that decide how often its regions run.
Values controls_of(const Inst& construct) {
  return is_serial_loop(construct) ? to_values(Loop{construct}.bounds()) : construct.args;
}

std::string name_of_place(const Kernel& kernel, const Inst& access) {
  return is_array_access(access) ? strf("'{}'", kernel.array_of(access).name)
                                 : "a variable that iterations share";
}

}  // namespace

ReversePlan::ReversePlan(const Kernel& kernel, const Problem& problem,
                         std::function<bool(Value)> is_traced)
    : active(kernel, problem),
      k_(kernel),
      uses_(analysis::count_uses(kernel)),
      is_traced_(std::move(is_traced)),
      hazards_(active),
      has_work_(kernel),
      is_unbounded_(kernel) {
  find_long_variables();
  find_unbounded_values();
  find_work(kernel.body);
  find_entangled_arrays();
}

bool ReversePlan::find_work(const Block& block) {
  bool any = false;
  for (const Value v : block.body) {
    const Inst& inst = k_[v];
    bool work = active(v) || std::ranges::any_of(inst.results, std::cref(active));
    if (active(v)) require_repeatable(v);
    if (has(inst.op, Writes) && active.reaches_derivative(inst)) {
      const bool operand_is_active = active(inst.args.back());
      if (inst.combine == Combine::mul && operand_is_active) {
        active.refuse(inst, strf("this overwrites the value of {} that its gradient needs; put the "
                                 "product in another element, or form it in a serial loop",
                                 name_of_place(k_, inst)));
      }
      work |= operand_is_active || inst.combine != Combine::add;
    }
    work |= passes::reports_full_stack(k_, inst);  // The kernel itself has a deeper one.
    for (const Block& region : inst.regions) work |= find_work(region);
    any |= has_work_[v] = work;
  }
  return any;
}

bool ReversePlan::must_count(Value v) const {
  const Inst& loop = k_[v];
  return has_work_[v] && is_serial_loop(loop) &&
         (loop.op == Op::while_ || !k_.is_integer(Loop{loop}.continues(), 1));
}

// True if the index of each loop around the store is one of its own, give or take a constant.
bool ReversePlan::stores_once(Value store) const {
  const ValueSpan indices = ElementAccess{k_[store]}.indices();
  const auto is_indexed_by = [&](Value counter) {
    return std::ranges::any_of(indices, [&](Value index) {
      const Inst& inst = k_[index];
      return index == counter || (inst.op == Op::add && Binary{inst}.lhs() == counter &&
                                  k_.integer(Binary{inst}.rhs()));
    });
  };
  for (Value around = active.owner(store); around; around = active.owner(around)) {
    const Inst& construct = k_[around];
    const Values& params = construct.body().params;
    if (construct.op == Op::while_ || (construct.op == Op::for_ && !is_indexed_by(params[0])) ||
        (construct.op == Op::parallel && !std::ranges::all_of(params, is_indexed_by))) {
      return false;
    }
  }
  return true;
}

void ReversePlan::find_entangled_arrays() {
  std::map<std::int64_t, Values> accesses;
  walk(k_, k_.body, [&](Value v, const Inst& inst) {
    if (active.companion_of(inst) != nullptr) accesses[inst.imm].push_back(v);
  });
  const auto only_adds = [&](Value v) { return k_[v].combine == Combine::add; };
  const auto are_apart = [&](const Inst& a, const Inst& b) {
    for (std::size_t axis = 0; axis < ElementAccess{a}.indices().size(); ++axis) {
      const auto first = k_.integer(ElementAccess{a}.index(axis));
      const auto second = k_.integer(ElementAccess{b}.index(axis));
      if (first && second && *first != *second) return true;
    }
    return false;
  };
  for (const auto& [array, sites] : accesses) {
    if (std::ranges::all_of(sites, only_adds)) continue;
    bool plain = true;
    for (std::size_t n = 0; plain && n < sites.size(); ++n) {
      plain = k_[sites[n]].op == Op::store && stores_once(sites[n]);
      for (std::size_t m = 0; plain && m < n; ++m) plain = are_apart(k_[sites[m]], k_[sites[n]]);
    }
    if (!plain || k_.arrays[static_cast<std::size_t>(array)].alias_group >= 0)
      entangled_.insert(array);
  }
}

bool ReversePlan::is_sum(const Block& body, Value param, Value yielded) const {
  Value link = param;
  for (const Value v : body.body) {
    const Inst& inst = k_[v];
    const bool adds = (inst.op == Op::add && Binary{inst}.other(link)) ||
                      (inst.op == Op::sub && Binary{inst}.lhs() == link);
    if (adds && uses_[link] == 1) link = v;
  }
  return link == yielded && uses_[link] == 1;
}

void ReversePlan::find_long_variables() {
  walk(k_, k_.body, [&](Value v, const Inst& inst) {
    if (!is_variable_access(inst)) return;
    const Value variable = VariableAccess{inst}.variable();
    if (active.is_shared(variable) || long_variables_.contains(variable)) return;
    Value home = active.owner(v);
    while (home && !active.positions.is_inside(variable, home)) home = active.owner(home);
    long_variables_[variable] = home;
  });
}

// Arguments are taken to be finite, and so are sums and products of what is.
void ReversePlan::find_unbounded_values() {
  const auto any_is = [&](const Values& values) {
    return std::ranges::any_of(values, [&](Value v) { return is_unbounded_[v]; });
  };
  walk(k_, k_.body, [&](Value v, const Inst& inst) {
    for (const Block& region : inst.regions) {
      for (const Value param : region.params)
        is_unbounded_[param] = is_float(k_.type(param).scalar);
    }
    for (const Value result : inst.results)
      is_unbounded_[result] = is_float(k_.type(result).scalar);
    if (!is_float(inst.type.scalar)) return;
    switch (inst.op) {
      case Op::load: is_unbounded_[v] = active.problem.distrusts_memory; break;
      case Op::div: is_unbounded_[v] = any_is(inst.args) || !k_.real(Binary{inst}.rhs()); break;
      case Op::sqrt:
      case Op::rsqrt:
      case Op::log:
      case Op::log1p:
      case Op::log2:
      case Op::log10:
      case Op::exp:
      case Op::expm1:
      case Op::sinh:
      case Op::cosh:
      case Op::acosh:
      case Op::atanh:
      case Op::pow:
      case Op::asin:
      case Op::acos:
      case Op::fmod: is_unbounded_[v] = true; break;
      default: is_unbounded_[v] = !has(inst.op, Pure) || any_is(inst.args);
    }
  });
}

bool ReversePlan::may_be_steep(Value v, std::size_t k) const {
  const Inst& inst = k_[v];
  if (inst.op == Op::div && k == 0) return !k_.real(Binary{inst}.rhs());
  return !is_extremum(combine_of(inst.op)) &&
         std::ranges::any_of(read_by_partial(inst, v, k),
                             [&](Value x) { return is_unbounded_[x]; });
}

std::optional<std::set<analysis::Test>> ReversePlan::independence(Value loop) const {
  Values sites;
  walk(k_, k_[loop].body(), [&](Value v, const Inst& inst) {
    if (has_work_[v] && is_array_access(inst)) sites.push_back(v);
  });
  std::set<analysis::Test> tests;
  for (const Value write : sites) {
    if (k_[write].op == Op::load) continue;
    for (const Value other : sites) {
      // Updates of one kind commute, and a plain output has no element that is stored twice.
      const bool are_alike = k_[other].op == k_[write].op && k_[other].combine == k_[write].combine;
      if ((are_alike && k_[write].op == Op::atomic) ||
          (k_[other].imm == k_[write].imm && is_plain_output(k_[write].imm)) ||
          !active.effects.may_alias(k_[other].imm, k_[write].imm)) {
        continue;
      }
      if (k_[loop].op == Op::while_) return std::nullopt;
      const analysis::Dependence found = hazards_.dependence(loop, write, other);
      if (found.kind == analysis::Dependence::Kind::possible) return std::nullopt;
      if (!stays_in_iteration(found)) tests.insert(found.test);
    }
  }
  return tests;
}

bool ReversePlan::order_is_free(Value loop) const {
  const Block& body = k_[loop].body();
  const ValueSpan params = is_serial_loop(k_[loop]) ? Loop{k_[loop]}.carried() : ValueSpan{};
  bool free = true;
  for (std::size_t k = 0; k < params.size(); ++k) {
    free &= !active(params[k]) || is_sum(body, params[k], Loop{k_[loop]}.next()[k]);
  }
  walk(k_, body, [&](Value, const Inst& inst) {
    if (!is_variable_access(inst) || inst.op == Op::get || !active.reaches_derivative(inst)) return;
    free &= inst.combine == Combine::add ||
            active.positions.is_inside(VariableAccess{inst}.variable(), loop);
  });
  return free && independence(loop) == std::set<analysis::Test>{};
}

bool ReversePlan::is_contended(Value store) const {
  const Value loop = active.parallel_around(store);
  const ValueSpan indices = ElementAccess{k_[store]}.indices();
  return loop &&
         std::ranges::all_of(indices, [&](Value index) { return active.is_fixed_in(index, loop); });
}

Values ReversePlan::fixed_reads(Value loop) const {
  const Block& body = k_[loop].body();
  const std::set<std::int64_t> written = active.effects.of(body).writes;
  const auto is_fixed = [&](Value index) { return active.is_fixed_in(index, loop); };
  Values reads;
  walk(k_, body, [&](Value v, const Inst& inst) {
    if (inst.op == Op::load && active(v) && !active.effects.overlaps(written, inst.imm) &&
        std::ranges::all_of(inst.args, is_fixed)) {
      reads.push_back(v);
    }
  });
  return reads;
}

Values ReversePlan::read_by_undoing(Value v) const {
  const Inst& inst = k_[v];
  if (must_count(v)) return {v};
  if (!inst.regions.empty()) return controls_of(inst);
  if (is_decomposition(inst)) return inst.results;
  Values read;
  if (has(inst.op, Pure)) {
    for (std::size_t k = 0; k < inst.args.size(); ++k) {
      if (!active(inst.args[k]) || !has_partial(inst, k)) continue;
      for (const Value each : read_by_partial(inst, v, k)) read.push_back(each);
    }
    return read;
  }
  const bool picks = is_extremum(inst.combine);
  const bool skips_variable = is_variable_access(inst) && !picks;
  const bool skips_value = has(inst.op, Writes) && !picks && inst.combine != Combine::mul;
  return {inst.args.begin() + skips_variable, inst.args.end() - skips_value};
}

void ReversePlan::require_repeatable(Value v) const {
  const Inst& inst = k_[k_[v].op == Op::result ? active.owner(v) : v];
  if (inst.op == Op::call) {
    const analysis::Effects& effects = active.effects.of_callee(inst);
    if (effects.writes.empty() && !effects.prints) return;
    active.refuse(inst,
                  "the gradient needs the result of a recursive function that also writes or "
                  "prints, and so cannot be called again");
  }
  if (has(inst.op, Writes) && !is_traced(v)) {
    active.refuse(inst, strf("the gradient needs what this update of {} returned, which cannot be "
                             "computed again; use a ti.ad.Tape, which keeps it",
                             name_of_place(k_, inst)));
  }
  if (inst.op == Op::get && active.parallel_around(v) &&
      active.is_shared(VariableAccess{inst}.variable())) {
    active.refuse(inst,
                  "the gradient needs a variable that other iterations of this parallel loop are "
                  "changing; put ti.loop_config(serialize=True) before the loop");
  }
}

Needs ReversePlan::needs(Value loop) const {
  Needs needed(k_);
  Values pending;
  const auto is_in_scope = [&](Value v) {
    return !loop || active.positions.is_inside(v, loop) || long_variables_.contains(v);
  };
  const auto run = [&](Value v) {
    if (is_in_scope(v) && !std::exchange(needed[v], true)) pending.push_back(v);
  };
  const auto read = [&](const Values& values) {
    for (const Value v : values) {
      require_repeatable(v);
      run(v);
    }
  };
  const auto run_constructs_around = [&](Value v) {
    for (Value around = active.owner(v); around; around = active.owner(around)) run(around);
  };

  walk(k_, loop ? k_[loop].body() : k_.body, [&](Value v, const Inst&) {
    if (has_work_[v]) read(read_by_undoing(v));
  });
  while (!pending.empty()) {
    const Value v = pending.back();
    pending.pop_back();
    const Inst& inst = k_[v];
    if (inst.op == Op::var) {
      for (const Value writer : active.writers_of(v)) run(writer);
    } else if (inst.op == Op::param || inst.op == Op::result) {
      read(active.merged_from(v));
      if (inst.op == Op::result) run(active.owner(v));
    } else if (is_traced(v)) {
      read(iteration_of(active, v));
    } else {
      read(controls_of(inst));
      if (is_serial_loop(inst)) read({Loop{inst}.continues()});
      if (has(inst.op, Writes)) run_constructs_around(v);
    }
  }
  return needed;
}

void Replayer::rewrite(Value v) {
  if (is_needed(v)) {
    copy(v);
    return;
  }
  if (old.type(v).scalar != Scalar::none) bind(v, b.undef(old.type(v)));
  for (const Value result : old[v].results) bind(result, b.undef(old.type(result)));
}

void Replayer::rewrite_function(std::size_t index) {
  const Needs* needs = std::exchange(needs_, nullptr);
  Rewriter::rewrite_function(index);
  needs_ = needs;
}

}  // namespace ly::autodiff
