// Logarithms. With s = (m - 1) / (m + 1), log m = log((1 + s) / (1 - s)), an odd series that
// converges fast.

#include <numbers>

#include "math/coefficients.h"
#include "math/elementary.h"
#include "math/scaling.h"

namespace ly::math {
namespace {

/// `ordinary`, unless the logarithm of `x` is infinite or `x` is NaN. Ignores negative `x`.
Term with_log_limits(Term x, Term ordinary, bool flush) {
  const Term zero = flush ? x < Format(x.type()).min_normal : equal(x, 0);
  return select(zero, -kInfinity, select(x < kInfinity, ordinary, x));
}

/// The natural logarithm of the mantissa of `x`, and its exponent.
Parts log_parts(Term x, bool flush) {
  const auto [m, exponent] = parts_of(x, flush);
  const Term f = m - 1;
  const Term s = f / (m + 1);
  const Term z = s * s;
  // As 2 s = f - s f, the leading term is exact.
  const Term log_m = mul_add(s, mul_add(z, polynomial(z, table_for(x, kLogF32, kLogF64)), -f), f);
  // The exponent carries the special cases, as it is ready long before it is needed.
  return {log_m, select(x < 0, kNaN, with_log_limits(x, exponent, flush))};
}

}  // namespace

Sum precise_log(Term x, bool flush) {
  const auto [m, exponent] = parts_of(x, flush);
  const Term f = m - 1;
  const Term reciprocal = 1 / (m + 1);
  const Term quotient = f * reciprocal;
  const Sum taken = exact_product(quotient, f);
  const Sum s = {quotient, (mul_add(quotient, -2, f) - taken.hi - taken.lo) * reciprocal};

  Sum z = exact_product(s.hi, s.hi);
  z.lo = mul_add(s.hi * 2, s.lo, z.lo);
  const auto two_thirds = table_for(x, kTwoThirdsF32, kTwoThirdsF64);
  const auto later_terms = table_for(x, kPowLogF32, kPowLogF64);
  Sum series = exact_sum(two_thirds[0], z.hi * polynomial(z.hi, later_terms));
  series.lo = mul_add(z.lo, later_terms[0], series.lo + two_thirds[1]);
  const Sum tail = times(times(s, z), series);

  const Sum log_m = exact_sum(s.hi * 2, tail.hi);
  const auto ln2 = table_for(x, kLn2F32, kLn2F64);
  const Sum total = exact_sum(exponent * ln2[0], log_m.hi);
  const Term small = mul_add(exponent, ln2[1], mul_add(s.lo, 2, tail.lo) + log_m.lo);
  return {with_log_limits(x, total.hi, flush), total.lo + small};
}

Term log(Term x, bool flush) {
  const auto [log_m, exponent] = log_parts(x, flush);
  return mul_add(exponent, std::numbers::ln2, log_m);
}

Term log2(Term x, bool flush) {
  const auto [log_m, exponent] = log_parts(x, flush);
  return mul_add(log_m, std::numbers::log2e, exponent);
}

// Only the last addition rounds much, so a power of ten gives a whole number.
Term log10(Term x, bool flush) {
  const auto factor = table_for(x, kLog10EF32, kLog10EF64);
  const Sum product = times(precise_log(x, flush), {x.constant(factor[0]), x.constant(factor[1])});
  return select(x < 0, kNaN, with_log_limits(x, product.hi + product.lo, flush));
}

// What rounding takes from 1 + x comes back as the first term of a series.
Term log1p(Term x) {
  const Term sum = 1 + x;
  const auto [log_m, exponent] = log_parts(sum, /*flush=*/true);  // The sum is never a denormal.
  const Term lost = select((sum > 0) & (sum < kInfinity), (x - (sum - 1)) / sum, 0);
  return select(equal(sum, 1), x, mul_add(exponent, std::numbers::ln2, log_m + lost));
}

}  // namespace ly::math
