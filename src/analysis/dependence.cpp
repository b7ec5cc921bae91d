#include "analysis/dependence.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

namespace {

using Strides = std::map<Value, Polynomial>;

/// Polynomials that must all be positive. Constant ones are decided at once.
struct Conditions {
  std::set<Polynomial> open;
  bool failed = false;

  void require_positive(const Polynomial& p) {
    if (const auto constant = p.constant()) {
      failed |= *constant <= 0;
    } else {
      open.insert(p);
    }
  }
  bool proved() const { return !failed && open.empty(); }
};

bool looks_negative(const Polynomial& stride) { return stride.terms().rbegin()->second < 0; }

/// The stride without its sign, given conditions under which the sign is what it looks.
Polynomial magnitude(const Polynomial& stride, Conditions& conditions) {
  Polynomial result = looks_negative(stride) ? Polynomial() - stride : stride;
  conditions.require_positive(result + Polynomial(1));
  return result;
}

class PairTest {
 public:
  PairTest(LoopSummary& loop, const Site& a, const Site& b) : loop_(loop) {
    for (std::size_t axis = 0; axis < a.forms.size(); ++axis) {
      const auto& first = a.forms[axis];
      const auto& second = b.forms[axis];
      if (first && second) axes_.emplace_back(&*first, &*second);
    }
    for (const Guard& guard : a.guards) {
      if (std::ranges::find(b.guards, guard) != b.guards.end()) shared_guards_.push_back(guard);
    }
  }

  Dependence run() {
    using Kind = Dependence::Kind;
    Dependence result{.kind = Kind::unless_test, .test = {}, .test_may_fail = true};
    for (const auto& [x, y] : axes_) {
      if (differ_by_divisibility(*x, *y)) return {Kind::never, {}, false};
      for (const Conditions& apart : {lies_below(*x, *y), lies_below(*y, *x)}) {
        if (apart.proved()) return {Kind::never, {}, false};
        if (apart.failed) continue;
        result.test.insert(apart.open);
        result.test_may_fail &= !x->strides.empty() && !y->strides.empty();
      }
    }
    const Conditions equal = equal_iterations();
    if (equal.proved() || differ_by_parity()) return {Kind::same_iteration, {}, false};
    if (!equal.failed) {
      result.test.insert(equal.open);
      result.test_may_fail = false;
    }
    return result.test.empty() ? Dependence{} : result;
  }

 private:
  Range range_of(const Polynomial& base, const Strides& strides, Conditions& conditions) const {
    Range total{base, base};
    for (const auto& [counter, stride] : strides) {
      magnitude(stride, conditions);
      const Range& range = loop_.range(counter);
      const bool down = looks_negative(stride);
      total.low = total.low + stride * (down ? range.high : range.low);
      total.high = total.high + stride * (down ? range.low : range.high);
    }
    return total;
  }

  Conditions lies_below(const IndexForm& x, const IndexForm& y) const {
    Conditions conditions;
    const Polynomial top = range_of(x.base, x.strides, conditions).high;
    conditions.require_positive(range_of(y.base, y.strides, conditions).low - top);
    return conditions;
  }

  // As with `2 * i` and `2 * j + 1`.
  static bool differ_by_divisibility(const IndexForm& x, const IndexForm& y) {
    std::int64_t divisor = 0;
    for (const IndexForm* form : {&x, &y}) {
      for (const auto& entry : form->strides) {
        for (const auto& term : entry.second.terms()) divisor = std::gcd(divisor, term.second);
      }
    }
    const auto gap = (x.base - y.base).constant();
    return gap && divisor != 0 && *gap % divisor != 0;
  }

  /// Reads an axis as a number whose digits are counters. If each stride exceeds all that lies
  /// below it, equal indices have equal digits. Returns the loop indices that this fixes.
  Values fix_digits(const IndexForm& x, const IndexForm& y, const std::set<Value>& fixed,
                    Conditions& conditions) const {
    std::vector<std::pair<Value, Polynomial>> digits;
    Strides x_rest = x.strides;
    Strides y_rest = y.strides;
    for (const auto& [counter, stride] : x.strides) {
      const auto other = y.strides.find(counter);
      if (other == y.strides.end() || other->second != stride) continue;
      x_rest.erase(counter);
      y_rest.erase(counter);
      if (!fixed.contains(counter)) digits.emplace_back(counter, magnitude(stride, conditions));
    }
    const auto likely_size = [](const std::pair<Value, Polynomial>& digit) {
      std::pair<std::size_t, std::int64_t> size;
      for (const auto& [factors, times] : digit.second.terms()) {
        size = std::max(size, std::pair{factors.size(), times});
      }
      return size;
    };
    std::ranges::sort(digits, {}, likely_size);

    const Range x_range = range_of(x.base, x_rest, conditions);
    const Range y_range = range_of(y.base, y_rest, conditions);
    Values newly_fixed;
    Polynomial below;
    for (const auto& [counter, stride] : digits) {
      if (loop_.is_in_identity(counter)) newly_fixed.push_back(counter);
      if (!newly_fixed.empty()) {
        conditions.require_positive(stride - below - (x_range.high - y_range.low));
        conditions.require_positive(stride - below - (y_range.high - x_range.low));
      }
      below = below + stride * (loop_.range(counter).high - loop_.range(counter).low);
    }
    return newly_fixed;
  }

  /// The two sides of a shared guard that says they are equal, the invariant one second.
  std::optional<std::pair<Value, Value>> equation(const Guard& guard, bool& asserted) const {
    const Inst& compare = loop_.facts.kernel[guard.comparison];
    asserted = (compare.op == Op::eq) == guard.holds;
    const Binary sides{compare};
    if (loop_.is_invariant(sides.rhs())) return std::pair{sides.lhs(), sides.rhs()};
    if (loop_.is_invariant(sides.lhs())) return std::pair{sides.rhs(), sides.lhs()};
    return std::nullopt;
  }

  Conditions equal_iterations() const {
    std::set<Value> fixed;
    for (const Value index : loop_.identity) {
      if (loop_.range(index).low == loop_.range(index).high) fixed.insert(index);
    }
    for (const Guard& guard : shared_guards_) {
      bool asserted = false;
      const auto sides = equation(guard, asserted);
      if (sides && asserted && loop_.is_in_identity(sides->first)) fixed.insert(sides->first);
    }
    Conditions all;
    // Proofs come first, and one axis may need what another fixes.
    for (const bool allow_tests : {false, false, true}) {
      for (const auto& [x, y] : axes_) {
        if (fixed.size() == loop_.identity.size()) return all;
        Conditions conditions;
        const Values more = fix_digits(*x, *y, fixed, conditions);
        if (more.empty() || conditions.failed || !(allow_tests || conditions.proved())) continue;
        fixed.insert(more.begin(), more.end());
        all.open.merge(conditions.open);
      }
    }
    all.failed = fixed.size() < loop_.identity.size();
    return all;
  }

  /// A form that leaves the same remainder, as `i + 1` does for `(i + 1) % 64` and 2.
  IndexForm unwrapped(const IndexForm& form, std::int64_t modulus) const {
    if (form.strides.size() != 1 || form.strides.begin()->second != Polynomial(1)) return form;
    const Inst& counter = loop_.facts.kernel[form.strides.begin()->first];
    const std::int64_t period = modulus_of(counter);
    if (period == 0 || period % modulus != 0) return form;
    const std::optional<IndexForm> inner = loop_.form_of(Binary{counter}.lhs());
    if (!inner || inner->strides.size() != 1 || inner->strides.begin()->second != Polynomial(1)) {
      return form;
    }
    return {inner->base + form.base, inner->strides};
  }

  /// How far apart in one index two iterations are that reach the same element, give or take a
  /// multiple of `modulus`.
  std::optional<std::int64_t> distance(Value index, std::int64_t modulus) const {
    for (const auto& [first, second] : axes_) {
      const IndexForm x = unwrapped(*first, modulus);
      const IndexForm y = unwrapped(*second, modulus);
      if (x.strides.size() != 1 || x.strides != y.strides || !x.strides.contains(index)) continue;
      const auto stride = x.strides.at(index).constant();
      const auto gap = (x.base - y.base).constant();
      if (stride && gap) return *gap / *stride;
    }
    return std::nullopt;
  }

  std::int64_t modulus_of(const Inst& remainder) const {
    if (remainder.op != Op::mod && remainder.op != Op::bit_and) return 0;
    const std::int64_t operand = loop_.facts.kernel.integer(Binary{remainder}.rhs()).value_or(0);
    if (operand <= 0 || operand > INT32_MAX) return 0;
    return remainder.op == Op::mod ? operand : (operand & (operand + 1)) == 0 ? operand + 1 : 0;
  }

  // Red-black ordering: both run only where `(i + j) % 2` has one value, and it would have to
  // differ.
  bool differ_by_parity() const {
    const Kernel& k = loop_.facts.kernel;
    return std::ranges::any_of(shared_guards_, [&](const Guard& guard) {
      bool asserted = false;
      const auto sides = equation(guard, asserted);
      const std::int64_t modulus = sides ? modulus_of(k[sides->first]) : 0;
      if (!sides || modulus == 0) return false;
      const bool other_of_two =
          modulus == 2 && (k.is_integer(sides->second, 0) || k.is_integer(sides->second, 1));
      const auto form = loop_.form_of(Binary{k[sides->first]}.lhs());
      if (!form || !(asserted || other_of_two)) return false;
      std::int64_t change = 0;
      for (const auto& [counter, stride] : form->strides) {
        const auto apart =
            loop_.is_in_identity(counter) ? distance(counter, modulus) : std::nullopt;
        const auto step = stride.constant();
        if (!apart || !step) return false;
        change += *apart * *step;
      }
      return change % modulus != 0;
    });
  }

  LoopSummary& loop_;
  std::vector<std::pair<const IndexForm*, const IndexForm*>> axes_;
  std::vector<Guard> shared_guards_;
};

/// Of `clamp(i + 1, low, high)`, where `i` itself stays within those limits: `i + 1` and `i`.
std::vector<IndexForm> forms_of_clamped(LoopSummary& loop, Value index) {
  const Kernel& k = loop.facts.kernel;
  std::vector<std::pair<Op, Polynomial>> limits;
  while (k[index].op == Op::min || k[index].op == Op::max) {
    const Binary sides{k[index]};
    const Value limit = loop.is_invariant(sides.rhs()) ? sides.rhs() : sides.lhs();
    if (!loop.is_invariant(limit)) return {};
    limits.emplace_back(k[index].op, loop.facts.indices.polynomial(limit));
    index = sides.other(limit);
  }
  const std::optional<IndexForm> moved = loop.form_of(index);
  if (!moved || moved->strides.size() != 1 || moved->strides.begin()->second != Polynomial(1) ||
      std::abs(moved->base.constant().value_or(2)) > 1) {
    return {};
  }
  const Range& range = loop.range(moved->strides.begin()->first);
  const auto spares_counter = [&](const auto& limit) {
    const auto room = limit.first == Op::min ? limit.second - range.high : range.low - limit.second;
    return room.constant() >= 0;
  };
  if (!std::ranges::all_of(limits, spares_counter)) return {};
  return {*moved, {Polynomial(), moved->strides}};
}

/// An access as one or more, each with one of the forms that its clamped indices may have.
std::vector<Site> cases_of(LoopSummary& loop, const Site& site) {
  constexpr std::size_t kMostCases = 8;
  std::vector<Site> cases = {site};
  for (std::size_t axis = 0; axis < site.forms.size() && cases.size() < kMostCases; ++axis) {
    if (site.forms[axis]) continue;
    std::vector<Site> more;
    for (const IndexForm& form : forms_of_clamped(loop, site.indices[axis])) {
      for (const Site& known : cases) more.emplace_back(known).forms[axis] = form;
    }
    if (!more.empty()) cases = std::move(more);
  }
  return cases;
}

}  // namespace

Dependence dependence(LoopSummary& loop, const Site& first, const Site& second) {
  Dependence whole = PairTest(loop, first, second).run();
  if (whole.kind <= Dependence::Kind::same_iteration || (first.is_affine() && second.is_affine())) {
    return whole;
  }
  const std::vector<Site> others = cases_of(loop, second);
  for (const Site& one : cases_of(loop, first)) {
    for (const Site& other : others) {
      if (PairTest(loop, one, other).run().kind > Dependence::Kind::same_iteration) return whole;
    }
  }
  return {Dependence::Kind::same_iteration, {}, false};
}

}  // namespace ly::analysis
