// A change of A = U diag(s) V' is P = U' dA V in the decomposition's own axes. Its diagonal changes
// the values. Its symmetric part turns U and V together, by P / (s[j] - s[i]), and its skew part
// turns them against each other, by P / (s[i] + s[j]). An eigendecomposition has U = V.
//
// Where two values are equal, reverse mode takes the limit; see repeated_values.h. Forward mode
// makes no turn, which is exact for what does not depend on the choice, such as U V' or a sum over
// values.

#include <cstddef>
#include <utility>

#include "autodiff/rules.h"
#include "math/decompositions.h"

namespace ly::autodiff {
namespace {

using math::Square;
using math::Svd;
using math::Term;
using math::Terms;

/// Within its lifetime the builder makes no fast maths, as terms require.
class Algebra {
 public:
  Algebra(ir::Builder& b, ir::Op op)
      : context_{b}, is_svd_(op == ir::Op::svd), was_fast_(std::exchange(b.fast_math, false)) {}
  ~Algebra() { context_.b.fast_math = was_fast_; }
  Algebra(const Algebra&) = delete;
  Algebra& operator=(const Algebra&) = delete;

  bool is_svd() const { return is_svd_; }
  Terms terms(const ir::Values& values) const { return math::terms_of(context_, values); }

  /// The results of the operation, or their gradients. Eigenvectors stand for both bases.
  Svd factors(const ir::Values& values) const {
    const Terms all = terms(values);
    const std::ptrdiff_t n = all.size() <= (is_svd_ ? 10 : 6) ? 2 : 3;
    const auto v = all.end() - n * n;
    const Square right({v, all.end()});
    return {is_svd_ ? Square({all.begin(), v - n}) : right, {v - n, v}, right};
  }

 private:
  math::Context context_;
  bool is_svd_;
  bool was_fast_;
};

Term size_of(const Terms& terms) {
  Term size = abs(terms[0]);
  for (std::size_t k = 1; k < terms.size(); ++k) size = at_least(size, abs(terms[k]));
  return size;
}

/// The size of the rounding errors in what is computed from these.
Term noise_of(const Terms& terms) {
  return size_of(terms) * (terms[0].is_f32() ? 0x1p-19 : 0x1p-48);
}

/// Whether any two of some sorted values are within `gap`.
Term are_close(const Terms& values, Term gap) {
  const Term first = abs(values[1] - values[0]) <= gap;
  return values.size() == 2 ? first : first | (abs(values[2] - values[1]) <= gap);
}

/// `x / gap`, or zero if the gap is only noise.
Term over_gap(Term x, Term gap, Term noise) { return select(abs(gap) <= noise, 0, x / gap); }

}  // namespace

ir::Values decomposition_tangents(ir::Builder& b, ir::Op op, const ir::Values& results,
                                  const ir::Values& tangents) {
  const Algebra algebra(b, op);
  const auto [u, s, v] = algebra.factors(results);
  const Square p = u.transposed().times(Square(algebra.terms(tangents))).times(v);
  const Term noise = noise_of(s);
  const Term zero = noise.constant(0);
  Square turn_u(Terms(tangents.size(), zero));
  Square turn_v = turn_u;
  Terms change;
  for (int i = 0; i < p.n(); ++i) {
    change.push_back(p(i, i));
    for (int j = i + 1; j < p.n(); ++j) {
      const Term together = over_gap((p(i, j) + p(j, i)) * 0.5, s[j] - s[i], noise);
      const Term against =
          algebra.is_svd() ? over_gap((p(i, j) - p(j, i)) * 0.5, s[i] + s[j], noise) : zero;
      turn_u(i, j) = together + against;
      turn_v(i, j) = together - against;
      turn_u(j, i) = -turn_u(i, j);
      turn_v(j, i) = -turn_v(i, j);
    }
  }
  const Terms left = algebra.is_svd() ? u.times(turn_u).entries() : Terms{};
  return values_of(math::joined({left, change, v.times(turn_v).entries()}));
}

ir::Values decomposition_gradients(ir::Builder& b, ir::Op op, const ir::Values& results,
                                   const ir::Values& gradients,
                                   const std::function<ir::Values(const ir::Values&)>& slopes_of) {
  const Algebra algebra(b, op);
  const auto [u, s, v] = algebra.factors(results);
  const Svd seed = algebra.factors(gradients);
  const Square on_u = u.transposed().times(seed.u);
  const Square on_v = v.transposed().times(seed.v);
  const Term noise = noise_of(s);
  const Term zero = noise.constant(0);
  Terms turns;  // For each pair of axes, the gradient of turning together and then against.
  for (int i = 0; i < u.n(); ++i) {
    for (int j = i + 1; j < u.n(); ++j) {
      const Term left = algebra.is_svd() ? on_u(i, j) - on_u(j, i) : zero;
      const Term right = on_v(i, j) - on_v(j, i);
      turns.push_back((left + right) * 0.5);
      turns.push_back(algebra.is_svd() ? (left - right) * 0.5 : zero);
    }
  }
  const Terms slopes =
      slopes_of ? algebra.terms(slopes_of(values_of(turns))) : Terms(turns.size(), zero);

  // A small gap magnifies rounding, so the limit is better wherever only rounding tells them apart.
  const Term turn_noise = noise_of(math::joined({on_u.entries(), on_v.entries()})) * 0.5;
  const auto quotient = [&](std::size_t k, Term gap, double speed) {
    const Term limit = slopes[k] * (1 / speed);
    const Term tolerance = turn_noise + abs(limit) * noise;
    const Term is_limit = abs(turns[k] - limit * gap) - tolerance <= 0;
    return select(is_limit, limit, over_gap(turns[k], gap, noise));
  };
  Square p = on_v;
  std::size_t k = 0;
  for (int i = 0; i < p.n(); ++i) {
    p(i, i) = seed.values[i];
    for (int j = i + 1; j < p.n(); ++j, k += 2) {
      const Term together = quotient(k, s[j] - s[i], parting_speed(j) - parting_speed(i));
      const Term against = algebra.is_svd()
                               ? quotient(k + 1, s[i] + s[j], parting_speed(i) + parting_speed(j))
                               : zero;
      p(i, j) = together + against;
      p(j, i) = together - against;
    }
  }
  return values_of(u.times(p).times(v.transposed()).entries());
}

int value_number(const ir::Inst& decomposition, std::size_t k) {
  const std::size_t first = decomposition.op == ir::Op::svd ? decomposition.args.size() : 0;
  const std::size_t count = decomposition.args.size() == 4 ? 2 : 3;
  return k >= first && k < first + count ? static_cast<int>(k - first) : -1;
}

ir::Values splitting_change(ir::Builder& b, ir::Op op, const ir::Values& results) {
  const Algebra algebra(b, op);
  const auto [u, s, v] = algebra.factors(results);
  // About the root of the precision, which balances the error of moving with that of dividing.
  const Term size = size_of(s);
  const Term gap = select(equal(size, 0), 1, size) * (size.is_f32() ? 0x1p-10 : 0x1p-24);
  const bool ascends = !algebra.is_svd() && u.n() == 3;
  const Term step = select(are_close(s, gap), gap * (ascends ? -1.0 : 1.0), 0);
  Square change(Terms(u.entries().size(), step.constant(0)));
  for (int k = 0; k < u.n(); ++k) change(k, k) = step * ((u.n() - 1) / 2.0 - k);
  return values_of(u.times(change).times(v.transposed()).entries());
}

ir::Value has_close_values(ir::Builder& b, ir::Op op, const ir::Values& results) {
  const Algebra algebra(b, op);
  const Terms s = algebra.factors(results).values;
  return are_close(s, size_of(s) * (s[0].is_f32() ? 0x1p-8 : 0x1p-18)).value();
}

}  // namespace ly::autodiff
