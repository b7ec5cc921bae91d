#include "analysis/loop_summary.h"

#include <algorithm>
#include <cmath>

#include "analysis/cost.h"
#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

namespace {

constexpr std::size_t kMostGuards = 16;

void add_guards(const Kernel& kernel, Value condition, bool holds, std::vector<Guard>& guards) {
  for_each_guard(kernel, condition, holds, [&](Guard guard) {
    const Op op = kernel[guard.comparison].op;
    if ((op == Op::eq || op == Op::ne) && guards.size() < kMostGuards) guards.push_back(guard);
  });
}

}  // namespace

LoopSummary::LoopSummary(Facts& facts, Value loop) : facts(facts), loop(loop) {
  const Inst& inst = facts.kernel[loop];
  const CountedLoop ranges{inst};
  indices = to_values(ranges.indices());
  for (std::size_t k = 0; k < indices.size(); ++k) {
    add_counter(indices[k], ranges.begin(k), ranges.end(k));
  }
  identity = indices;
  for (const Value v : inst.body().body) {
    const Inst& cell = facts.kernel[v];
    if (cell.op != Op::cell) continue;
    identity = cell.results;
    for (std::size_t k = 0; k < identity.size(); ++k) {
      const CellAxis axis(cell, k);
      ranges_[identity[k]] = {Polynomial(), facts.indices.polynomial(axis.extent) - Polynomial(1)};
      cell_parts_[identity[k]] = {axis.tile, axis.place};
    }
  }
  collect(inst.body(), {});
}

LoopSummary::LoopSummary(Facts& facts, Value loop, Value index, int lanes)
    : facts(facts), loop(loop), indices{index}, identity{index} {
  const Inst& inst = facts.kernel[loop];
  if (inst.op == Op::parallel) fixed_ = inst.body().params;
  std::erase(fixed_, index);
  ranges_[index] = {Polynomial(loop), Polynomial(loop) + Polynomial(lanes - 1)};
  collect(inst.body(), {});
}

bool LoopSummary::is_in_identity(Value v) const { return std::ranges::count(identity, v) != 0; }

bool LoopSummary::is_index(Value v) const { return std::ranges::find(indices, v) != indices.end(); }

bool LoopSummary::is_in_inner_loop(Value v) const {
  return std::ranges::any_of(inner_loops_,
                             [&](Value inner) { return facts.positions.is_inside(v, inner); });
}

void LoopSummary::add_counter(Value counter, Value begin, Value end) {
  if (!is_invariant(begin) || !is_invariant(end)) return;
  ranges_[counter] = {facts.indices.polynomial(begin),
                      facts.indices.polynomial(end) - Polynomial(1)};
}

bool LoopSummary::find_range(Value v) {
  if (ranges_.contains(v)) return true;
  const Kernel& k = facts.kernel;
  const Inst& inst = k[v];
  const bool is_flag = inst.op == Op::cast && k.type(Unary{inst}.operand()) == Scalar::u1;
  if (inst.op != Op::mod && inst.op != Op::bit_and && !is_flag) return false;
  const Interval range = facts.indices.range(v);
  if (!Interval{0, INT32_MAX}.covers(range)) return false;
  ranges_[v] = {Polynomial(static_cast<std::int64_t>(range.low)),
                Polynomial(static_cast<std::int64_t>(range.high))};
  return true;
}

std::optional<IndexForm> LoopSummary::form_of(Value index) {
  IndexForm form;
  for (const auto& [all_factors, coefficient] : facts.indices.polynomial(index).terms()) {
    Values factors;
    Values changing;
    for (const Value v : all_factors) (is_invariant(v) ? factors : changing).push_back(v);
    if (changing.empty()) {
      form.base.add_term(factors, coefficient);
      continue;
    }
    const Value counter = changing[0];
    if (changing.size() > 1 || !find_range(counter)) return std::nullopt;
    form.strides[counter].add_term(factors, coefficient);
  }
  return form;
}

bool LoopSummary::is_ragged(const Inst& inner_loop) {
  return std::ranges::any_of(indices, [&](Value index) {
    return !usual_step(For{inner_loop}.begin(), index) || !usual_step(For{inner_loop}.end(), index);
  });
}

bool LoopSummary::follows_list(const Site& site) {
  return site.list && stride_of(site, For{facts.kernel[site.list]}.index()) > 0;
}

std::optional<double> LoopSummary::step_of(const Inst& inst, Value index, int depth) {
  if (inst.op == Op::result || inst.op == Op::param) return std::nullopt;
  std::vector<double> steps;
  for (const Value arg : inst.args) {
    const bool is_condition = inst.op == Op::select && arg == Select{inst}.condition();
    const auto step = is_condition ? 0 : usual_step(arg, index, depth + 1);
    if (!step) return std::nullopt;
    steps.push_back(*step);
  }
  if (std::ranges::all_of(steps, [](double step) { return step == 0; })) return 0;
  const auto constant = facts.kernel.integer(inst.args.back());
  switch (inst.op) {
    case Op::add: return steps[0] + steps[1];
    case Op::sub: return steps[0] - steps[1];
    case Op::neg: return -steps[0];
    case Op::mul:
      return constant ? std::optional(steps[0] * static_cast<double>(*constant)) : std::nullopt;
    case Op::cast:
    case Op::mod:
    case Op::bit_and:
    case Op::min:
    case Op::max:
    case Op::select: return std::ranges::max(steps, {}, [](double step) { return std::abs(step); });
    default: return std::nullopt;
  }
}

std::optional<double> LoopSummary::usual_step(Value v, Value index, int depth) {
  constexpr int kDeepestExpression = 24;
  if (v == index) return 1;
  if (is_invariant(v) || is_index(v)) return 0;
  if (depth > kDeepestExpression) return std::nullopt;
  if (const auto parts = cell_parts_.find(v); parts != cell_parts_.end()) {
    const auto [tile, place] = parts->second;
    return usual_step(tile, index, depth + 1) == 0 ? usual_step(place, index, depth + 1)
                                                   : std::nullopt;
  }
  if (const auto begin = begins_.find(v); begin != begins_.end()) {
    return usual_step(begin->second, index, depth + 1);
  }
  if (const auto known = steps_.find({v, index}); known != steps_.end()) return known->second;
  return steps_[{v, index}] = step_of(facts.kernel[v], index, depth);
}

std::optional<double> LoopSummary::stride_of(const Site& site, Value index) {
  const Array& array = facts.kernel.array_of(facts.kernel[site.value]);
  double stride = 0;
  for (std::size_t axis = 0; axis < site.indices.size(); ++axis) {
    const auto step = usual_step(site.indices[axis], index);
    const Quantity apart = array.axes[axis].digits.back().stride;
    if (!step || (*step != 0 && !apart.is_known())) return std::nullopt;
    stride += std::abs(*step * static_cast<double>(apart.value));
  }
  return stride;
}

void LoopSummary::collect(const Block& block, Site context) {
  const Kernel& k = facts.kernel;
  for (const Value v : block.body) {
    const Inst& inst = k[v];
    context.value = v;
    if (is_array_access(inst)) {
      Site& site = accesses.emplace_back(context);
      site.writes = has(inst.op, Writes);
      site.indices = to_values(ElementAccess{inst}.indices());
      for (const Value index : site.indices) site.forms.push_back(form_of(index));
    } else if (inst.op == Op::print) {
      prints.push_back(context);
    } else if (inst.op == Op::call) {
      through_calls.merge(facts.effects.of_callee(inst));
    }
    for (std::size_t arm = 0; arm < inst.regions.size(); ++arm) {
      Site inner = context;
      inner.repeats *= assumed_trip_count(k, inst);
      if (inst.op == Op::if_) {
        add_guards(k, If{inst}.condition(), arm == 0, inner.guards);
      } else {
        if (!context.in_inner_loop) inner_loops_.push_back(v);
        inner.in_inner_loop = true;
      }
      if (inst.op == Op::for_) {
        const For counted{inst};
        add_counter(counted.index(), counted.begin(), counted.end());
        begins_[counted.index()] = counted.begin();
        if (is_ragged(inst)) inner.list = v;
      }
      collect(inst.regions[arm], std::move(inner));
    }
  }
}

}  // namespace ly::analysis
