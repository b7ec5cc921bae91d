// A change of A = U diag(s) V' is P = U' dA V in the decomposition's own axes. Its diagonal changes
// the values. Its symmetric part turns U and V together, by P / (s[j] - s[i]), and its skew part
// turns them against each other, by P / (s[i] + s[j]). An eigendecomposition has U = V.
//
// Where two values are equal, any turn of both bases is as good as another, so none is made. That
// is exact for what does not depend on the choice, such as U V' or a sum over the values.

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

/// The size of the rounding errors in what is computed from these.
Term noise_of(const Terms& terms) {
  Term size = abs(terms[0]);
  for (std::size_t k = 1; k < terms.size(); ++k) size = at_least(size, abs(terms[k]));
  return size * (size.is_f32() ? 0x1p-19 : 0x1p-48);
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
                                   const ir::Values& gradients) {
  const Algebra algebra(b, op);
  const auto [u, s, v] = algebra.factors(results);
  const Svd seed = algebra.factors(gradients);
  const Square on_u = u.transposed().times(seed.u);
  const Square on_v = v.transposed().times(seed.v);
  const Term noise = noise_of(s);
  const Term seed_noise = noise_of(math::joined({on_u.entries(), on_v.entries()}));
  const Term zero = noise.constant(0);
  Square p = on_v;
  for (int i = 0; i < p.n(); ++i) {
    p(i, i) = seed.values[i];
    for (int j = i + 1; j < p.n(); ++j) {
      const Term left = algebra.is_svd() ? on_u(i, j) - on_u(j, i) : zero;
      const Term right = on_v(i, j) - on_v(j, i);
      // For U V' the two cancel, and a small gap must not magnify what rounding leaves of them.
      const Term both = select(abs(left + right) <= seed_noise, 0, left + right);
      const Term together = over_gap(both * 0.5, s[j] - s[i], noise);
      const Term against =
          algebra.is_svd() ? over_gap((left - right) * 0.5, s[i] + s[j], noise) : zero;
      p(i, j) = together + against;
      p(j, i) = together - against;
    }
  }
  return values_of(u.times(p).times(v.transposed()).entries());
}

}  // namespace ly::autodiff
