#include <algorithm>
#include <cstdint>
#include <optional>
#include <unordered_map>

#include "ir/rewriter.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

/// Holds any sum or product of two 64-bit numbers.
using Wide = __int128_t;

/// The values that an integer can take, both ends included.
struct Range {
  Wide low = 0;
  Wide high = 0;

  bool is_point() const { return low == high; }
  bool covers(Range other) const { return low <= other.low && other.high <= high; }
  Range joined(Range other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
};

bool is_tracked(Scalar type) {
  return type == Scalar::u1 || type == Scalar::i32 || type == Scalar::i64;
}

Range whole(Scalar type) {
  if (type == Scalar::u1) return {0, 1};
  const Wide half = Wide{1} << (bit_width(type) - 1);
  return {-half, half - 1};
}

Wide floor_divide(Wide a, Wide b) { return a / b - (a % b < 0 ? 1 : 0); }

/// `base + shift`, or the constant `shift` if there is no base.
struct Shifted {
  Value base;
  Wide shift = 0;
};

/// Finds the instructions whose operands' ranges show that something simpler will do.
class RangeFinder {
 public:
  explicit RangeFinder(const Kernel& kernel) : k_(kernel), ranges_(kernel) {
    for (const Function& function : kernel.functions) scan(function.body);
    scan(kernel.body);
  }

  std::unordered_map<std::uint32_t, Shifted> simpler;

 private:
  Range of(Value v) const {
    if (const auto known = k_.integer(v)) return {*known, *known};
    return ranges_[v].value_or(whole(k_.type(v).scalar));
  }

  void scan(const Block& block) {
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      if (inst.op == Op::for_) bound_index(inst, 0);
      for (std::size_t axis = 0; inst.op == Op::parallel && 2 * axis < inst.args.size(); ++axis) {
        bound_index(inst, axis);
      }
      for (const Block& region : inst.regions) scan(region);
      if (inst.op == Op::if_) join_arms(inst);
      if (has(inst.op, Pure) && is_tracked(inst.type.scalar)) visit(v, inst);
    }
  }

  void bound_index(const Inst& loop, std::size_t axis) {
    const Value index = loop.regions[0].params[axis];
    if (!is_tracked(k_.type(index).scalar)) return;
    const Wide first = of(loop.args[2 * axis]).low;
    ranges_[index] = Range{first, std::max(first, of(loop.args[2 * axis + 1]).high - 1)};
  }

  void join_arms(const Inst& branch) {
    for (std::size_t k = 0; k < branch.results.size(); ++k) {
      if (!is_tracked(k_.type(branch.results[k]).scalar)) continue;
      ranges_[branch.results[k]] =
          chosen(branch.args[0], branch.regions[0].yields[k], branch.regions[1].yields[k]);
    }
  }

  Range chosen(Value condition, Value if_true, Value if_false) const {
    const Range holds = of(condition);
    return holds.is_point() ? of(holds.low != 0 ? if_true : if_false)
                            : of(if_true).joined(of(if_false));
  }

  void visit(Value v, const Inst& inst) {
    const auto is_known = [&](Value arg) { return is_tracked(k_.type(arg).scalar); };
    if (!std::ranges::all_of(inst.args, is_known)) return;
    const std::optional<Range> range = evaluate(v, inst);
    if (!range || !whole(inst.type.scalar).covers(*range)) return;  // It may have wrapped.
    ranges_[v] = range;
    if (range->is_point()) simpler[v.id] = {{}, range->low};
  }

  /// The range of the exact result, before any wrapping.
  std::optional<Range> evaluate(Value v, const Inst& inst) {
    if (inst.op == Op::select) return chosen(inst.args[0], inst.args[1], inst.args[2]);
    const Range a = of(inst.args[0]);
    const Range b = inst.args.size() > 1 ? of(inst.args[1]) : a;
    const bool is_flag = inst.type == Scalar::u1;
    const auto test = [](bool always, bool never) { return Range{always ? 1 : 0, never ? 0 : 1}; };
    const bool are_same = a.is_point() && b.is_point() && a.low == b.low;
    const bool are_apart = a.high < b.low || b.high < a.low;
    switch (inst.op) {
      case Op::add: return Range{a.low + b.low, a.high + b.high};
      case Op::sub: return Range{a.low - b.high, a.high - b.low};
      case Op::neg: return Range{-a.high, -a.low};
      case Op::mul: {
        const auto [low, high] =
            std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
        return Range{low, high};
      }
      case Op::min:
      case Op::max: return extreme(v, inst, a, b);
      case Op::floor_div:
        if (!b.is_point() || b.low <= 0) return std::nullopt;
        return Range{floor_divide(a.low, b.low), floor_divide(a.high, b.low)};
      case Op::mod:
        if (!b.is_point() || b.low <= 0) return std::nullopt;
        return remainder(v, inst.args[0], b.low);
      case Op::bit_and:
        if (is_flag) return Range{a.low & b.low, a.high & b.high};
        if (const auto period = period_of(inst)) return remainder(v, inst.args[0], *period);
        return std::nullopt;
      case Op::bit_or:
        if (is_flag) return Range{a.low | b.low, a.high | b.high};
        return std::nullopt;
      case Op::bit_not: return is_flag ? Range{1 - a.high, 1 - a.low} : Range{~a.high, ~a.low};
      case Op::lt: return test(a.high < b.low, a.low >= b.high);
      case Op::le: return test(a.high <= b.low, a.low > b.high);
      case Op::eq: return test(are_same, are_apart);
      case Op::ne: return test(are_apart, are_same);
      case Op::cast: return a;
      default: return std::nullopt;
    }
  }

  Range extreme(Value v, const Inst& inst, Range a, Range b) {
    const bool is_min = inst.op == Op::min;
    if (a.high <= b.low) simpler[v.id] = {inst.args[is_min ? 0 : 1]};
    if (b.high <= a.low) simpler[v.id] = {inst.args[is_min ? 1 : 0]};
    return is_min ? Range{std::min(a.low, b.low), std::min(a.high, b.high)}
                  : Range{std::max(a.low, b.low), std::max(a.high, b.high)};
  }

  /// `n` if the instruction is a remainder by that positive constant, which may have become a mask.
  std::optional<Wide> period_of(const Inst& inst) const {
    if (inst.op != Op::mod && inst.op != Op::bit_and) return std::nullopt;
    const auto operand = k_.integer(inst.args[1]);
    if (!operand || *operand <= 0) return std::nullopt;
    if (inst.op == Op::mod) return *operand;
    const Wide period = Wide{*operand} + 1;
    return (period & *operand) == 0 ? std::optional(period) : std::nullopt;
  }

  /// Looks through added constants and remainders by the same period, for a value whose remainder
  /// is the same and that stays within one period. The remainder is then a mere shift of it.
  Range remainder(Value v, Value operand, Wide period) {
    for (Shifted x{operand};;) {
      const Range range = of(x.base);
      const Wide shift = x.shift - floor_divide(range.low + x.shift, period) * period;
      if (range.high + shift < period) {
        simpler[v.id] = {x.base, shift};
        return {range.low + shift, range.high + shift};
      }
      const Inst& inner = k_[x.base];
      const auto added = inner.op == Op::add ? k_.integer(inner.args[1]) : std::nullopt;
      if (added && ranges_[x.base]) {  // It has a range only if it did not wrap.
        x = {inner.args[0], x.shift + *added};
      } else if (period_of(inner) == period) {
        x.base = inner.args[0];
      } else {
        return {0, period - 1};
      }
    }
  }

  const Kernel& k_;
  ValueMap<std::optional<Range>> ranges_;
};

class Replacer : public Rewriter {
 public:
  Replacer(const Kernel& source, const std::unordered_map<std::uint32_t, Shifted>& simpler)
      : Rewriter(source), simpler_(simpler) {}

 private:
  void rewrite(Value v) override {
    const auto found = simpler_.find(v.id);
    if (found == simpler_.end()) return copy(v);
    const auto& [base, shift] = found->second;
    const Value constant = b.integer(old.type(v), static_cast<std::int64_t>(shift));
    if (!base) return bind(v, constant);
    bind(v, shift == 0 ? map(base) : b.add(map(base), constant));
  }

  const std::unordered_map<std::uint32_t, Shifted>& simpler_;
};

}  // namespace

void fold_ranges(Kernel& kernel) {
  const auto simpler = RangeFinder(kernel).simpler;
  if (!simpler.empty()) kernel = Replacer(kernel, simpler).run();
}

}  // namespace ly::passes
