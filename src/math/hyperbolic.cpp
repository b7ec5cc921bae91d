// The hyperbolic functions and their inverses, by way of e^x - 1 and log(1 + x), which cancel
// nothing near zero.

#include <numbers>

#include "math/elementary.h"

namespace ly::math {
namespace {

/// `(e^|x| - 1) / 4`, which stays finite a little past where sinh and cosh overflow.
Term quarter_expm1(Term x) { return scaled_expm1(at_most(abs(x), x.is_f32() ? 89.5 : 710.6), 2); }

/// `log(1 + excess)`, where `1 + excess` tends to `2 x` and its formula overflows for a huge `x`.
Term log_towards_twice(Term x, Term excess) {
  const Term is_huge = x > (x.is_f32() ? 0x1p30 : 0x1p60);
  return log1p(select(is_huge, x, excess)) + select(is_huge, x.constant(std::numbers::ln2), 0);
}

}  // namespace

// With q = e^x - 1, sinh x = (q + q / (q + 1)) / 2.
Term sinh(Term x) {
  const Term quarter = quarter_expm1(x);
  const Term size = mul_add(quarter, 2, 0.5 * quarter / (quarter + 0.25));
  return select(is_negligible_beside_one(x), x, copysign(size, x));
}

Term cosh(Term x) {
  const Term quarter = quarter_expm1(x) + 0.25;
  return mul_add(quarter, 2, 0.125 / quarter);
}

// With q = e^(2x) - 1, tanh x = q / (q + 2).
Term tanh(Term x) {
  const Term q = scaled_expm1(2 * at_most(abs(x), x.is_f32() ? 10 : 20), 0);
  return copysign(q / (q + 2), x);
}

Term asinh(Term x) {
  const Term size = abs(x);
  const Term square = x * x;
  return copysign(log_towards_twice(size, size + square / (1 + sqrt(1 + square))), x);
}

Term acosh(Term x) {
  const Term t = x - 1;
  return select(x < 1, kNaN, log_towards_twice(x, t + sqrt(mul_add(t, t, 2 * t))));
}

Term atanh(Term x) {
  const Term size = abs(x);
  return copysign(0.5 * log1p(2 * (size / (1 - size))), x);
}

}  // namespace ly::math
