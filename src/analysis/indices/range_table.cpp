#include "analysis/indices/range_table.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

namespace {

/// How many of the nearest guards are heeded, which keeps the walk linear in deep nests.
constexpr int kMostScopes = 32;

Interval whole(Scalar type) {
  if (type == Scalar::u1) return {0, 1};
  const Wide half = Wide{1} << (bit_width(type) - 1);
  return {-half, half - 1};
}

Interval joined(Interval a, Interval b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Interval chosen(Interval condition, Interval if_true, Interval if_false) {
  if (!condition.is_point()) return joined(if_true, if_false);
  return condition.low != 0 ? if_true : if_false;
}

Wide floor_divide(Wide a, Wide b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace

RangeTable::RangeTable(const Kernel& kernel) : k_(kernel), ranges_(kernel), scope_of_(kernel) {
  bound_extents();
  for (const Function& function : kernel.functions) scan(function.body);
  scan(kernel.body);
}

void RangeTable::bound_extents() {
  constexpr Wide kLargestExtent = Wide{1} << 48;
  std::set<std::int64_t> slots;
  for (const Array& array : k_.arrays) {
    for (const Axis& axis : array.axes) slots.insert(axis.extent.slot);
  }
  for (Value v{1}; v.id < k_.insts.size(); ++v.id) {
    if (k_[v].op != Op::arg || !slots.contains(k_[v].imm)) continue;
    ranges_[v] = Interval{0, std::min(kLargestExtent, whole(k_.type(v).scalar).high)};
  }
}

std::optional<Shifted> RangeTable::simplified(Value v) const {
  const auto found = simplified_.find(v.id);
  return found == simplified_.end() ? std::nullopt : std::optional(found->second);
}

bool RangeTable::is_tracked(Value v) const {
  const Scalar type = k_.type(v).scalar;
  return type == Scalar::u1 || type == Scalar::i32 || type == Scalar::i64;
}

Interval RangeTable::range_in(Value v, std::uint32_t scope) const {
  if (const auto known = k_.integer(v)) return {*known, *known};
  for (int seen = 0; scope != 0 && seen < kMostScopes; scope = scopes_[scope].outer, ++seen) {
    if (scopes_[scope].narrowed == v) return scopes_[scope].range;
  }
  return ranges_[v].value_or(whole(k_.type(v).scalar));
}

void RangeTable::scan(const Block& block) {
  for (const Value v : block.body) {
    const Inst& inst = k_[v];
    scope_of_[v] = scope_;
    if (inst.op == Op::if_) {
      scan_branch(inst);
    } else if (has(inst.op, Pure)) {
      if (is_tracked(v)) visit(v, inst);
    } else {
      if (is_counted_loop(inst)) bound_indices(inst);
      for (const Block& region : inst.regions) scan(region);
    }
  }
}

void RangeTable::scan_branch(const Inst& inst) {
  const If branch{inst};
  const auto scan_arm = [&](bool holds) {
    const std::uint32_t outer = scope_;
    for_each_guard(k_, branch.condition(), holds, [&](Guard guard) { assume(guard); });
    scan(branch.arm(holds));
    return std::exchange(scope_, outer);
  };
  const std::uint32_t then = scan_arm(true);
  const std::uint32_t otherwise = scan_arm(false);
  for (std::size_t k = 0; k < inst.results.size(); ++k) {
    if (!is_tracked(inst.results[k])) continue;
    ranges_[inst.results[k]] =
        chosen(of(branch.condition()), range_in(branch.then().yields[k], then),
               range_in(branch.otherwise().yields[k], otherwise));
  }
}

void RangeTable::bound_indices(const Inst& inst) {
  const CountedLoop loop{inst};
  for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
    const Wide first = of(loop.begin(axis)).low;
    ranges_[loop.index(axis)] = Interval{first, std::max(first, of(loop.end(axis)).high - 1)};
  }
}

// An equation narrows nothing. Folding `j + 1` to a constant under `j == 0` would hide from the
// test of dependence how it is related to `j`.
void RangeTable::assume(Guard guard) {
  const Inst& comparison = k_[guard.comparison];
  if (comparison.op != Op::lt && comparison.op != Op::le) return;
  Value lesser = Binary{comparison}.lhs();
  Value greater = Binary{comparison}.rhs();
  if (!is_tracked(lesser)) return;
  if (!guard.holds) std::swap(lesser, greater);
  const Wide gap = guard.holds == (comparison.op == Op::lt) ? 1 : 0;
  const Interval a = of(lesser);
  const Interval b = of(greater);
  narrow(lesser, {a.low, std::min(a.high, b.high - gap)});
  narrow(greater, {std::max(b.low, a.low + gap), b.high});
}

void RangeTable::narrow(Value v, Interval to) {
  if (to.low > to.high || to == of(v)) return;  // Code that never runs needs no better range.
  scopes_.push_back({scope_, v, to});
  scope_ = static_cast<std::uint32_t>(scopes_.size() - 1);
}

void RangeTable::visit(Value v, const Inst& inst) {
  if (inst.op == Op::cast && !is_tracked(Unary{inst}.operand())) {
    const auto range = of_untracked(k_[Unary{inst}.operand()]);
    if (range && whole(inst.type.scalar).covers(*range)) ranges_[v] = range;
    return;
  }
  if (!std::ranges::all_of(inst.args, [&](Value arg) { return is_tracked(arg); })) return;
  const std::optional<Interval> range = evaluate(v, inst);
  if (!range || !whole(inst.type.scalar).covers(*range)) return;  // It may have wrapped.
  ranges_[v] = range;
  if (range->is_point()) simplified_[v.id] = {{}, range->low};
}

// Of a byte that indexes a table, or of the remainder of a hash.
std::optional<Interval> RangeTable::of_untracked(const Inst& inst) const {
  const Scalar type = inst.type.scalar;
  if (!is_integer(type)) return std::nullopt;
  if (is_signed_integer(type)) return whole(type);
  Wide largest = (Wide{1} << bit_width(type)) - 1;
  if (inst.op == Op::mod || inst.op == Op::rem || inst.op == Op::bit_and) {
    const std::int64_t operand = k_.integer(Binary{inst}.rhs()).value_or(0);
    if (operand > 0) largest = inst.op == Op::bit_and ? operand : operand - 1;
  }
  return Interval{0, largest};
}

// The range of the exact result, before any wrapping.
std::optional<Interval> RangeTable::evaluate(Value v, const Inst& inst) {
  if (inst.op == Op::select) {
    const Select select{inst};
    return chosen(of(select.condition()), of(select.if_true()), of(select.if_false()));
  }
  if (inst.args.size() == 2) return evaluate_binary(v, inst);
  if (inst.args.size() != 1) return std::nullopt;
  const Interval a = of(Unary{inst}.operand());
  switch (inst.op) {
    case Op::neg: return Interval{-a.high, -a.low};
    case Op::abs: return Interval{std::max({Wide{0}, a.low, -a.high}), std::max(-a.low, a.high)};
    case Op::bit_not:
      return inst.type == Scalar::u1 ? Interval{1 - a.high, 1 - a.low} : Interval{~a.high, ~a.low};
    case Op::cast: return a;
    default: return std::nullopt;
  }
}

std::optional<Interval> RangeTable::evaluate_binary(Value v, const Inst& inst) {
  const Binary operands{inst};
  const Interval a = of(operands.lhs());
  const Interval b = of(operands.rhs());
  const bool is_flag = inst.type == Scalar::u1;
  const auto test = [](bool always, bool never) { return Interval{always ? 1 : 0, never ? 0 : 1}; };
  const bool are_same = a.is_point() && a == b;
  const bool are_apart = a.high < b.low || b.high < a.low;
  switch (inst.op) {
    case Op::add: return Interval{a.low + b.low, a.high + b.high};
    case Op::sub: return Interval{a.low - b.high, a.high - b.low};
    case Op::mul: {
      const auto [low, high] =
          std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      return Interval{low, high};
    }
    case Op::min:
      if (a.high <= b.low) simplified_[v.id] = {operands.lhs()};
      if (b.high <= a.low) simplified_[v.id] = {operands.rhs()};
      return Interval{std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::max:
      if (a.high <= b.low) simplified_[v.id] = {operands.rhs()};
      if (b.high <= a.low) simplified_[v.id] = {operands.lhs()};
      return Interval{std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::floor_div:
      if (!b.is_point() || b.low <= 0) return std::nullopt;
      return Interval{floor_divide(a.low, b.low), floor_divide(a.high, b.low)};
    case Op::shr:
      if (is_flag || !b.is_point() || b.low < 0 || b.low > 31) return std::nullopt;
      return Interval{a.low >> b.low, a.high >> b.low};
    case Op::mod:
      if (!b.is_point() || b.low <= 0) return std::nullopt;
      return remainder(v, operands.lhs(), b.low);
    case Op::bit_and:
      if (is_flag) return Interval{a.low & b.low, a.high & b.high};
      if (const auto period = period_of(inst)) return remainder(v, operands.lhs(), *period);
      if (b.low >= 0) return Interval{0, b.high};
      return std::nullopt;
    case Op::bit_or:
      if (is_flag) return Interval{a.low | b.low, a.high | b.high};
      return std::nullopt;
    case Op::lt: return test(a.high < b.low, a.low >= b.high);
    case Op::le: return test(a.high <= b.low, a.low > b.high);
    case Op::eq: return test(are_same, are_apart);
    case Op::ne: return test(are_apart, are_same);
    default: return std::nullopt;
  }
}

// `n` if the instruction is a remainder by that positive constant, which may have become a mask.
std::optional<Wide> RangeTable::period_of(const Inst& inst) const {
  if (inst.op != Op::mod && inst.op != Op::bit_and) return std::nullopt;
  const auto operand = k_.integer(Binary{inst}.rhs());
  if (!operand || *operand <= 0) return std::nullopt;
  if (inst.op == Op::mod) return *operand;
  const Wide period = Wide{*operand} + 1;
  return (period & *operand) == 0 ? std::optional(period) : std::nullopt;
}

// Looks through added constants and remainders by the same period, for a value whose remainder is
// the same and that stays within one period. The remainder is then a mere shift of it.
Interval RangeTable::remainder(Value v, Value operand, Wide period) {
  for (Shifted x{operand};;) {
    const Interval range = of(x.base);
    const Wide shift = x.shift - floor_divide(range.low + x.shift, period) * period;
    if (range.high + shift < period) {
      simplified_[v.id] = {x.base, shift};
      return {range.low + shift, range.high + shift};
    }
    const Inst& inner = k_[x.base];
    const auto added = inner.op == Op::add ? k_.integer(Binary{inner}.rhs()) : std::nullopt;
    if (added && ranges_[x.base]) {
      x = {Binary{inner}.lhs(), x.shift + *added};
    } else if (period_of(inner) == period) {
      x.base = Binary{inner}.lhs();
    } else {
      return {0, period - 1};
    }
  }
}

}  // namespace ly::analysis
