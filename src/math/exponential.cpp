// Exponentials and powers.

#include <cmath>
#include <numbers>

#include "math/coefficients.h"
#include "math/elementary.h"
#include "math/scaling.h"

namespace ly::math {
namespace {

Term minus_ln2_times(Term x, Term n) {
  const auto ln2 = table_for(x, kLn2F32, kLn2F64);
  return mul_add(n, -ln2[1], mul_add(n, -ln2[0], x));
}

Term clamp(Term x, double limit) { return at_least(at_most(x, limit), -limit); }

/// Beyond this, e^x is zero or infinite.
double exp_limit(Term x) { return x.is_f32() ? 105 : 746; }

/// `(e^r - 1 - r) / r^2`, for an `r` within half of log 2.
Term exp_tail(Term r) { return polynomial(r, table_for(r, kExpm1F32, kExpm1F64)); }

// Only the last addition rounds much, so a result that the type can hold comes out exactly.
Term positive_pow(Term x, Term y, bool flush) {
  const Sum log_x = precise_log(x, flush);
  const Sum t = exact_product(y, log_x.hi);
  const auto [power, bits] = precise_exp({t.hi, mul_add(y, log_x.lo, t.lo)});
  return scale_in_two_steps(power.hi + power.lo, bits);
}

}  // namespace

Unscaled precise_exp(const Sum& x) {
  const Term hi = clamp(x.hi, exp_limit(x.hi));
  const Term lo = select(equal(hi, x.hi), x.lo, 0);
  const auto [n, bits] = nearest_exponent(hi, std::numbers::log2e, 2 * Format(hi.type()).bias);
  const auto ln2 = table_for(hi, kLn2F32, kLn2F64);
  const Sum r = exact_sum(mul_add(n, -ln2[0], hi), mul_add(n, -ln2[1], lo));
  const Sum linear = exact_sum(1, r.hi);
  return {{linear.hi, mul_add(r.hi * r.hi, exp_tail(r.hi), linear.lo + r.lo)}, bits};
}

Term exp(Term x) {
  x = clamp(x, exp_limit(x));
  const auto [n, bits] = nearest_exponent(x, std::numbers::log2e, 2 * Format(x.type()).bias);
  const Term r = minus_ln2_times(x, n);
  return scale_in_two_steps(mul_add(r, polynomial(r, table_for(x, kExpF32, kExpF64)), 1), bits);
}

Term scaled_expm1(Term x, int halvings) {
  const auto [n, bits] = nearest_exponent(x, std::numbers::log2e, Format(x.type()).bias - halvings);
  const Term r = minus_ln2_times(x, n);
  const Term scale = power_of_two(bits, x.type());
  return mul_add(scale, mul_add(r * r, exp_tail(r), r), scale - std::ldexp(1, -halvings));
}

Term expm1(Term x) {
  const Term limited = at_least(at_most(x, x.is_f32() ? 89 : 710), -40);
  return select(is_negligible_beside_one(x), x, 2 * scaled_expm1(limited, 1));
}

Term pow(Term x, Term y, bool flush) {
  const Term base = abs(x);
  const Term power = positive_pow(base, y, flush);
  const Term size = select(equal(y, 0) | equal(base, 1), 1, power);

  const Term whole = equal(trunc(y), y);
  const Term odd = whole & differ(trunc(y * 0.5), y * 0.5);
  const Term complex = ~whole & (x < 0) & (x > -kInfinity);
  return select(complex, kNaN, select(odd, copysign(size, x), size));
}

}  // namespace ly::math
