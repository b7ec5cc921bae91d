#include "analysis/inequalities.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

namespace {

constexpr int kMostSteps = 160;
constexpr std::size_t kMostFacts = 48;
constexpr std::size_t kMostAlternatives = 4;
/// Well below where the arithmetic of polynomials saturates.
constexpr std::int64_t kLargest = std::int64_t{1} << 50;

const Test& always() {
  static const Test test = {std::set<Polynomial>{}};
  return test;
}

bool is_certain(const Test& test) { return !test.empty() && test.begin()->empty(); }

Test both(const Test& first, const Test& second) {
  Test all;
  for (const auto& x : first) {
    for (std::set<Polynomial> y : second) {
      y.insert(x.begin(), x.end());
      if (all.size() < kMostAlternatives) all.insert(std::move(y));
    }
  }
  return all;
}

bool is_index(const Kernel& k, Value v) {
  return k.type(v) == Scalar::i32 || k.type(v) == Scalar::i64;
}

}  // namespace

Polynomial term_of(const Kernel& kernel, Value v) {
  const auto constant = kernel.integer(v);
  const bool is_small = constant && -kLargest < *constant && *constant < kLargest;
  return is_small ? Polynomial(*constant) : Polynomial(v);
}

Prover::Prover(const Kernel& kernel, IndexAnalysis& indices)
    : k_(kernel), indices_(indices), homes_(kernel) {
  survey(kernel.body, {});
  for (const Function& function : kernel.functions) survey(function.body, {});
}

void Prover::survey(const Block& block, Home home) {
  for (const Value param : block.params) homes_[param] = home;
  for (const Value v : block.body) {
    homes_[v] = home;
    for (const Value result : k_[v].results) homes_[result] = {v};
    for (std::size_t k = 0; k < k_[v].regions.size(); ++k) survey(k_[v].regions[k], {v, k});
  }
}

void Prover::assume(Value condition, bool holds) {
  for_each_guard(k_, condition, holds, [&](Guard guard) {
    const Inst& comparison = k_[guard.comparison];
    const Value x = Binary{comparison}.lhs();
    const Value y = Binary{comparison}.rhs();
    if (!is_index(k_, x)) return;
    if (comparison.op == Op::lt || comparison.op == Op::le) {
      const int gap = guard.holds == (comparison.op == Op::lt) ? 1 : 0;
      facts_.push_back(guard.holds ? Fact{x, y, gap} : Fact{y, x, gap});
    } else {
      const bool are_equal = guard.holds == (comparison.op == Op::eq);
      const auto gap = are_equal ? std::optional(0) : std::nullopt;
      facts_.insert(facts_.end(), {{x, y, gap}, {y, x, gap}});
    }
  });
}

void Prover::assume_surroundings(Value at) {
  facts_.clear();
  for (Home home = homes_[at]; home.construct && facts_.size() < kMostFacts;
       home = homes_[home.construct]) {
    const Inst& construct = k_[home.construct];
    if (construct.op == Op::if_) assume(If{construct}.condition(), home.region == 0);
    if (!is_counted_loop(construct)) continue;
    const CountedLoop loop{construct};
    for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
      facts_.push_back({loop.begin(axis), loop.end(axis), 1});
    }
  }
}

bool Prover::proves(const Polynomial& goal, Value at) {
  return is_certain(test_for(goal, at, nullptr));
}

Test Prover::test_for(const Polynomial& goal, Value at, std::function<bool(Value)> is_known) {
  assume_surroundings(at);
  is_known_ = std::move(is_known);
  steps_left_ = kMostSteps;
  return search(goal);
}

// The latest, since its bounds are made of earlier ones. Arguments precede all else.
Value Prover::next_to_replace(const Polynomial& goal) const {
  const auto age = [&](Value v) { return std::pair(v && !has(k_[v].op, Floating), v); };
  Value latest;
  for (const auto& term : goal.terms()) {
    for (const Value factor : term.first) {
      if (!(is_known_ && is_known_(factor)) && age(factor) > age(latest)) latest = factor;
    }
  }
  return latest;
}

// The factors of a product are tested for being small enough to multiply.
Test Prover::as_test(const Polynomial& goal) {
  constexpr std::int64_t kHopeless = -(std::int64_t{1} << 30);
  std::set<Polynomial> conditions = {goal + Polynomial(1)};
  double magnitude = 0;
  for (const auto& [factors, coefficient] : goal.terms()) {
    if (factors.empty() && coefficient <= kHopeless) return {};
    const auto degree = static_cast<int>(factors.size());
    const std::int64_t limit = std::int64_t{1} << (degree <= 1 ? 48 : 56 / degree);
    double largest = std::abs(static_cast<double>(coefficient));
    for (const Value factor : factors) {
      const Interval range = indices_.range(factor);
      if (range.low < -limit) conditions.insert(Polynomial(limit) + Polynomial(factor));
      if (range.high > limit) conditions.insert(Polynomial(limit) - Polynomial(factor));
      largest *= static_cast<double>(std::min<Wide>(std::max(-range.low, range.high), limit));
    }
    magnitude += largest;
  }
  return magnitude < std::ldexp(1, 62) ? Test{conditions} : Test{};
}

Test Prover::search(const Polynomial& goal) {
  const auto is_huge = [](const auto& term) { return std::abs(term.second) > 4 * kLargest; };
  if (std::ranges::any_of(goal.terms(), is_huge)) return {};
  if (const auto constant = goal.constant()) return *constant >= 0 ? always() : Test{};
  if (--steps_left_ < 0) return {};
  const Value v = next_to_replace(goal);
  if (!v) return as_test(goal);

  // The goal is `times * v + rest`.
  Polynomial times;
  Polynomial rest;
  for (const auto& [all_factors, coefficient] : goal.terms()) {
    Values factors = all_factors;
    const auto power = std::erase(factors, v);
    if (power > 1) return {};
    (power == 1 ? times : rest).add_term(factors, coefficient);
  }
  const bool upper = times.terms().rbegin()->second < 0;
  Test has_that_sign = search(upper ? Polynomial() - times : times);
  if (has_that_sign.empty()) return {};

  Test alternatives;
  for (const Bound& bound : bounds_on(v, upper)) {
    Test test = search_with(bound, times, rest);
    if (is_certain(test)) return has_that_sign;
    if (!bound.is_loose) alternatives.merge(test);
  }
  return both(has_that_sign, alternatives);
}

Test Prover::search_with(const Bound& bound, const Polynomial& times, const Polynomial& rest) {
  if (bound.fact) facts_[*bound.fact].is_in_use = true;
  Test test = always();
  for (const Case& each : bound.cases) {
    const std::size_t known = facts_.size();
    if (each.condition) assume(each.condition, each.holds);
    if (!test.empty())
      test = both(test, search(times * each.limit + Polynomial(bound.scale) * rest));
    facts_.resize(known);
  }
  if (!test.empty()) test = both(test, search(bound.proviso));
  if (bound.fact) facts_[*bound.fact].is_in_use = false;
  return test;
}

std::vector<Prover::Bound> Prover::bounds_on(Value v, bool upper) {
  std::vector<Bound> bounds = defined_bounds(v, upper);
  add_guard_bounds(v, upper, bounds);
  const Interval range = indices_.range(v);
  if (const Wide limit = upper ? range.high : range.low; -kLargest < limit && limit < kLargest) {
    // A byte may well reach each entry of a table, but a sum of two seldom reaches its limit.
    const bool is_loose = !bounds.empty() || steps_left_ < kMostSteps - 1;
    bounds.push_back(
        {.cases = {{Polynomial(static_cast<std::int64_t>(limit))}}, .is_loose = is_loose});
  }
  return bounds;
}

void Prover::add_guard_bounds(Value v, bool upper, std::vector<Bound>& bounds) {
  const Polynomial outwards(upper ? 1 : -1);
  for (std::size_t number = 0; number < facts_.size(); ++number) {
    const Fact& fact = facts_[number];
    const Value own = upper ? fact.lesser : fact.greater;
    const Inst& sum = k_[own];
    const bool is_shifted = sum.op == Op::add && Binary{sum}.lhs() == v &&
                            k_.integer(Binary{sum}.rhs()) && !may_have_wrapped(own);
    if (fact.is_in_use || (own != v && !is_shifted)) continue;
    const Polynomial other = term_of(k_, upper ? fact.greater : fact.lesser) -
                             (is_shifted ? term_of(k_, Binary{sum}.rhs()) : Polynomial());
    // What differs from its limit lies one further in.
    const Polynomial proviso = fact.gap ? Polynomial() : outwards * (other - Polynomial(v));
    bounds.push_back({.cases = {{other - outwards * Polynomial(fact.gap.value_or(1))}},
                      .proviso = proviso,
                      .fact = number});
  }
}

bool Prover::may_have_wrapped(Value v) {
  const Wide half = Wide{1} << (bit_width(k_.type(v).scalar) - 1);
  return indices_.range(v) == Interval{-half, half - 1};
}

// A result that wraps upwards is less than the exact one, so that is still a bound from above.
Prover::Bound Prover::unless_wrapped(Value v, const Polynomial& exact, bool upper) {
  const Polynomial largest(k_.type(v) == Scalar::i32 ? INT32_MAX : kLargest);
  if (!may_have_wrapped(v)) return {{{exact}}};
  return {{{exact}}, upper ? largest + exact : largest - exact};
}

std::vector<Prover::Bound> Prover::quotient_bounds(const Inst& inst, bool upper) const {
  constexpr std::int64_t kLongestShift = 24;
  const Polynomial dividend = term_of(k_, Binary{inst}.lhs());
  std::int64_t divisor = k_.integer(Binary{inst}.rhs()).value_or(-1);
  if (inst.op == Op::shr) divisor = 0 <= divisor && divisor <= kLongestShift ? 1 << divisor : -1;
  if (divisor <= 0 || divisor > 1 << kLongestShift) return {};
  return {{.cases = {{upper ? dividend : dividend - Polynomial(divisor - 1)}},
           .proviso = inst.op == Op::div ? dividend : Polynomial(),
           .scale = divisor}};
}

std::vector<Prover::Bound> Prover::defined_bounds(Value v, bool upper) {
  const Inst& inst = k_[v];
  const Inst& construct = k_[homes_[v].construct];
  const auto of = [&](Value operand) { return term_of(k_, operand); };
  const auto position = static_cast<std::size_t>(inst.imm);
  const auto choice = [&](Value condition, Value if_true, Value if_false) {
    return Bound{{{of(if_true), condition, true}, {of(if_false), condition, false}}};
  };
  if (inst.op == Op::param && is_counted_loop(construct)) {
    const CountedLoop loop{construct};
    if (position >= loop.axes()) return {};
    return {{{{upper ? of(loop.end(position)) - Polynomial(1) : of(loop.begin(position))}}}};
  }
  if (inst.op == Op::result && construct.op == Op::if_) {
    const If branch{construct};
    return {choice(branch.condition(), branch.then().yields[position],
                   branch.otherwise().yields[position])};
  }
  if (inst.op == Op::select) {
    return {choice(Select{inst}.condition(), Select{inst}.if_true(), Select{inst}.if_false())};
  }
  if (!has(inst.op, Pure) || inst.args.empty() || !is_index(k_, inst.args.front())) return {};
  const Polynomial x = of(inst.args.front());
  const Polynomial y = of(inst.args.back());
  switch (inst.op) {
    case Op::add: return {unless_wrapped(v, x + y, upper)};
    case Op::sub: return {unless_wrapped(v, x - y, upper)};
    case Op::mul: return {unless_wrapped(v, x * y, upper)};
    case Op::neg: return {unless_wrapped(v, Polynomial() - x, upper)};
    case Op::cast: return {unless_wrapped(v, x, upper)};
    case Op::shl: {
      const std::int64_t count = y.constant().value_or(-1);
      if (count < 0 || count > 24) return {};
      return {unless_wrapped(v, x * Polynomial(std::int64_t{1} << count), upper)};
    }
    case Op::abs:
      if (upper) return {{{{x}, {Polynomial() - x}}}};
      return {{{{Polynomial()}}, x + Polynomial(INT32_MAX)}};
    case Op::min:
    case Op::max:
      if (upper == (inst.op == Op::min)) return {{{{y}}}, {{{x}}}};
      return {{{{x}, {y}}}};
    case Op::mod: return {{{{upper ? y - Polynomial(1) : Polynomial()}}, y - Polynomial(1)}};
    case Op::div:
    case Op::floor_div:
    case Op::shr: return quotient_bounds(inst, upper);
    case Op::active_end: return upper ? std::vector<Bound>{{{{x}}}} : std::vector<Bound>{};
    default: return {};
  }
}

}  // namespace ly::analysis
