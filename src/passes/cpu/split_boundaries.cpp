#include <algorithm>
#include <array>

#include <limits>
#include <map>
#include <optional>

#include "analysis/cost.h"
#include "analysis/extents.h"
#include "analysis/indices.h"
#include "analysis/positions.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr std::int64_t kLargestBody = 2000;       // It is compiled twice.
constexpr std::int64_t kLargestTestedBody = 200;  // In a larger one, tests of bounds cost little.
constexpr std::int64_t kEdge = 32;                // How far from an end a boundary test may lie.

/// `index + sum of terms + a number from low to high`, where the loop changes none of the terms.
struct Sum {
  std::int64_t indices = 0;  ///< How often the loop's index counts.
  std::map<Value, std::int64_t> terms{};
  std::int64_t low = 0;
  std::int64_t high = 0;

  Sum plus(const Sum& other, int sign = 1) const {
    Sum sum = *this;
    sum.indices += sign * other.indices;
    for (const auto& [term, times] : other.terms) sum.terms[term] += sign * times;
    sum.low += sign > 0 ? other.low : -other.high;
    sum.high += sign > 0 ? other.high : -other.low;
    return sum;
  }
};

Sum number(std::int64_t value) { return {.low = value, .high = value}; }

/// The stretch of a loop in which its clamps and wraps change nothing, and its edge tests agree.
struct Interior {
  /// Each must be zero or more. The index counts at most once, with either sign.
  std::vector<Sum> conditions;
  std::map<Value, Value> identities;  ///< What each clamp or wrap equals there.
  std::map<Value, bool> outcomes;
  std::map<Value, unsigned> in_bounds;  ///< The further axes of each access that need no test.
  bool spares_tests = false;            ///< Some of those move with the loop.
};

class InteriorFinder {
 public:
  InteriorFinder(const Kernel& kernel, const analysis::Positions& positions,
                 const analysis::Extents& extents, Value loop)
      : k_(kernel),
        extents_(extents),
        positions_(positions),
        loop_(loop),
        indices_(kernel, {.resolve = [this](Value v) { return unclamped(v); },
                          .is_opaque = [this](Value v) { return is_invariant(v); },
                          .max_degree = 1}) {}

  Interior run() {
    walk(k_, k_[loop_].body(), [&](Value v, const Inst& inst) { visit(v, inst); });
    return std::move(interior_);
  }

 private:
  bool is_invariant(Value v) const { return !positions_.is_inside(v, loop_); }

  Value unclamped(Value v) const {
    while (interior_.identities.contains(v)) v = interior_.identities.at(v);
    return v;
  }

  std::optional<Sum> sum_of(Value v) { return sum_of(indices_.polynomial(v)); }

  std::optional<Sum> sum_of(const analysis::Polynomial& polynomial) const {
    Sum sum;
    for (const auto& [factors, times] : polynomial.terms()) {
      if (factors.empty()) {
        sum = sum.plus(number(times));
      } else if (factors[0] == Lanes{k_[loop_]}.index()) {
        sum.indices = times;
      } else if (is_invariant(factors[0])) {
        sum.terms[factors[0]] = times;
      } else if (const auto counter = counters_.find(factors[0]); counter != counters_.end()) {
        const auto [first, last] = counter->second;
        sum.low += std::min(times * first, times * last);
        sum.high += std::max(times * first, times * last);
      } else {
        return std::nullopt;
      }
    }
    return sum;
  }

  void require_order(const Sum& lesser, const Sum& greater) {
    interior_.conditions.push_back(greater.plus(lesser, -1));
  }

  void require_no_overflow(const Sum& x) {
    require_order(number(std::numeric_limits<std::int32_t>::min()), x);
    require_order(x, number(std::numeric_limits<std::int32_t>::max()));
  }

  void visit_comparison(Value v, const Inst& inst, const Sum& moving, const Sum& fixed,
                        bool swapped) {
    const Sum gap = fixed.plus(moving, -1);
    const bool is_first_edge = gap.terms.empty() && gap.high <= kEdge;
    // The greater side is at least one more, unless that is the side that the test lets be equal.
    const bool holds = is_first_edge == swapped;
    const Sum margin = number(holds == (inst.op == Op::lt) ? 1 : 0);
    is_first_edge ? require_order(fixed.plus(margin), moving)
                  : require_order(moving.plus(margin), fixed);
    interior_.outcomes[v] = holds;
  }

  void visit_access(Value v, const Inst& access) {
    for (unsigned open = axes_to_check(k_, access), k = 0; open >> k != 0; ++k) {
      const Value index = ElementAccess{access}.index(k);
      if ((open >> k & 1U) == 0 || k_.type(index) != Scalar::i32) continue;
      const Axis& axis = k_.array_of(access).axes[k];
      const auto moving = sum_of(index);
      const auto last = sum_of(extents_.last_index(axis));
      if (!moving || !last || std::abs(moving->indices) > 1) continue;
      require_order(number(axis.first), *moving);
      require_order(*moving, *last);
      require_no_overflow(*moving);
      interior_.in_bounds[v] |= 1U << k;
      interior_.spares_tests |= moving->indices != 0;
    }
  }

  void visit(Value v, const Inst& inst) {
    visit_access(v, inst);
    if (const auto trips = analysis::trip_count(k_, inst); trips && *trips <= kEdge) {
      const For inner{inst};
      if (k_.type(inner.index()) != Scalar::i32) return;
      counters_[inner.index()] = {k_.integer(inner.begin()).value_or(0),
                                  k_.integer(inner.end()).value_or(0) - 1};
    }
    constexpr std::array kTests = {Op::lt, Op::le, Op::min, Op::max, Op::bit_and, Op::mod, Op::rem};
    if (std::ranges::count(kTests, inst.op) == 0) return;
    const Binary operands{inst};
    if (k_.type(operands.lhs()) != Scalar::i32) return;
    const auto x = sum_of(operands.lhs());
    const auto y = sum_of(operands.rhs());
    if (!x || !y) return;
    const bool swapped = y->indices == 1;
    const Sum& moving = swapped ? *y : *x;
    const Sum& fixed = swapped ? *x : *y;
    // A value of the loop's own with no index in it may have wrapped, so its sum proves nothing.
    const Value limit = swapped ? operands.lhs() : operands.rhs();
    if (moving.indices != 1 || fixed.indices != 0 || !is_invariant(limit)) return;
    const auto mask = k_.integer(limit).value_or(0);
    const bool is_mask = inst.op == Op::bit_and && mask >= kEdge && (mask & (mask + 1)) == 0;
    const bool is_wrap = !swapped && (inst.op == Op::mod || inst.op == Op::rem) &&
                         k_.integer(limit).value_or(kEdge) >= kEdge;
    if (inst.op == Op::lt || inst.op == Op::le) {
      visit_comparison(v, inst, moving, fixed, swapped);
    } else if (inst.op == Op::min) {
      require_order(moving, fixed);
    } else if (inst.op == Op::max) {
      require_order(fixed, moving);
    } else if (is_mask || is_wrap) {
      require_order(number(0), moving);
      require_order(moving, fixed.plus(number(is_wrap ? -1 : 0)));
    } else {
      return;
    }
    require_no_overflow(moving);
    if (!interior_.outcomes.contains(v)) interior_.identities[v] = operands.other(limit);
  }

  const Kernel& k_;
  const analysis::Extents& extents_;
  const analysis::Positions& positions_;
  Value loop_;
  analysis::IndexAnalysis indices_;
  std::map<Value, std::pair<std::int64_t, std::int64_t>> counters_;  // Of short inner loops.
  Interior interior_;
};

class Splitter : public Rewriter {
 public:
  Splitter(const Kernel& kernel, const std::map<Value, Interior>& interiors)
      : Rewriter(kernel), interiors_(interiors) {}

 private:
  /// The first index of the interior and the number of its whole groups of lanes.
  std::pair<Value, Value> measure(const Inst& loop, const Interior& interior) {
    const Lanes range{loop};
    const Value begin = b.cast(Scalar::i64, map(range.begin()));
    const Value end = b.max(b.cast(Scalar::i64, map(range.end())), begin);
    // The tightest of the conditions that differ only in their constant.
    std::map<std::pair<std::int64_t, std::map<Value, std::int64_t>>, std::int64_t> tightest;
    for (const Sum& sum : interior.conditions) {
      std::int64_t& least = tightest.try_emplace({sum.indices, sum.terms}, sum.low).first->second;
      least = std::min(least, sum.low);
    }
    Value low = begin;
    Value high = b.select(map(range.in_lockstep()), end, begin);
    for (const auto& [key, least] : tightest) {
      Value rest = b.i64(least);
      for (const auto& [term, times] : key.second) {
        rest = b.add(rest, b.mul(b.cast(Scalar::i64, map(term)), b.i64(times)));
      }
      if (key.first > 0) low = b.max(low, b.unary(Op::neg, rest));
      if (key.first < 0) high = b.min(high, b.add(rest, b.i64(1)));
      if (key.first == 0) high = b.select(b.lt(rest, b.i64(0)), begin, high);
    }
    const Value skipped =
        b.bit_and(b.add(b.sub(low, begin), b.i64(loop.imm - 1)), b.i64(-loop.imm));
    const Value first = b.min(b.add(begin, skipped), end);
    const Value groups =
        b.binary(Op::floor_div, b.max(b.sub(high, first), b.i64(0)), b.i64(loop.imm));
    return {b.cast(Scalar::i32, first), b.cast(Scalar::i32, groups)};
  }

  void emit_lanes(const Inst& loop, Value shift, Values args) {
    bind(Lanes{loop}.index(), b.add(b.open({Scalar::i32})[0], shift));
    rewrite_body(loop.body());
    if (const Value bypasses = Lanes{loop}.bypasses_caches()) args.push_back(map(bypasses));
    Inst lanes{.op = Op::lanes, .imm = loop.imm, .args = std::move(args)};
    lanes.regions.push_back(b.close());
    b.emit(std::move(lanes));
  }

  // The two edges share their code, as two iterations with the interior between them.
  void split(const Inst& loop, const Interior& interior) {
    const Lanes range{loop};
    const Value begin = map(range.begin());
    const Value end = map(range.end());
    const Value in_lockstep = map(range.in_lockstep());
    const auto [first, groups] = measure(loop, interior);
    const Value count = b.mul(groups, b.i32(loop.imm));
    const Value last = b.add(first, count);
    const Value is_head = b.eq(b.open({Scalar::i32})[0], b.i32(0));
    emit_lanes(loop, b.i32(0),
               {b.select(is_head, begin, last), b.select(is_head, first, end), in_lockstep});
    inside_ = &interior;
    emit_lanes(
        loop, first,
        {b.i32(0), b.mul(b.select(is_head, groups, b.i32(0)), b.i32(loop.imm)), b.boolean(true)});
    inside_ = nullptr;
    b.for_({b.i32(0), b.i32(2), b.i32(1)}, b.close({b.boolean(true)}));
  }

  void rewrite(Value v) override {
    if (const auto interior = interiors_.find(v); interior != interiors_.end()) {
      split(old[v], interior->second);
    } else if (inside_ != nullptr && inside_->identities.contains(v)) {
      bind(v, map(inside_->identities.at(v)));
    } else if (inside_ != nullptr && inside_->outcomes.contains(v)) {
      bind(v, b.boolean(inside_->outcomes.at(v)));
    } else if (inside_ != nullptr && inside_->in_bounds.contains(v)) {
      Inst access = mapped(v);
      access.in_bounds |= inside_->in_bounds.at(v);
      bind(v, b.emit(std::move(access)));
    } else {
      copy(v);
    }
  }

  const std::map<Value, Interior>& interiors_;
  const Interior* inside_ = nullptr;
};

/// Whether a loop runs along a list, which tends to be too short to have an interior.
bool is_ragged(const Kernel& kernel, const Inst& loop) {
  const auto is_loaded = [&](Value v) { return kernel[v].op == Op::load; };
  const Value end = Lanes{loop}.end();
  bool sifts = false;
  walk(kernel, loop.body(), [&](Value, const Inst& inst) { sifts |= inst.op == Op::enqueue; });
  return sifts || is_loaded(end) || std::ranges::any_of(kernel[end].args, is_loaded);
}

}  // namespace

void split_boundaries(Kernel& kernel) {
  const analysis::Extents extents(kernel);
  const analysis::Positions positions(kernel);
  std::map<Value, Interior> interiors;
  walk(kernel, kernel.body, [&](Value v, const Inst& loop) {
    if (loop.op != Op::lanes || kernel.type(Lanes{loop}.index()) != Scalar::i32) return;
    const std::int64_t size = analysis::code_size(kernel, loop.body());
    if (size > kLargestBody) return;
    Interior interior = InteriorFinder(kernel, positions, extents, v).run();
    const bool tests_matter =
        interior.spares_tests && size <= kLargestTestedBody && !is_ragged(kernel, loop);
    if (tests_matter || !interior.identities.empty()) interiors.emplace(v, std::move(interior));
  });
  if (!interiors.empty()) kernel = Splitter(kernel, interiors).run();
}

}  // namespace ly::passes
