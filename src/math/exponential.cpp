// exp, tanh, log and pow.

#include <cmath>
#include <limits>
#include <numbers>

#include "math/coefficients.h"
#include "math/elementary.h"

namespace ly::math {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// `hi + lo`, where `lo` is the small part that rounding would lose.
struct Sum {
  Term hi;
  Term lo;
};

/// Needs `larger` to be zero or of no lower exponent than `smaller`.
Sum exact_sum(const Operand& larger, Term smaller) {
  const Term hi = larger + smaller;
  return {hi, (larger - hi) + smaller};
}

Sum exact_product(Term x, Term y) {
  const Term hi = x * y;
  if (x.context().has_fma) return {hi, mul_add(x, y, -hi)};
  // Dekker's product, split by a mask since that cannot overflow.
  const auto halves = [](Term whole) {
    const Term top = upper_half(whole);
    return Sum{top, whole - top};
  };
  const auto [x_top, x_rest] = halves(x);
  const auto [y_top, y_rest] = halves(y);
  return {hi, x_top * y_top - hi + x_top * y_rest + x_rest * y_top + x_rest * y_rest};
}

Sum times(const Sum& x, const Sum& y) {
  const Sum product = exact_product(x.hi, y.hi);
  return {product.hi, mul_add(x.hi, y.lo, mul_add(x.lo, y.hi, product.lo))};
}

/// A whole number `n`, and `n + offset` in the lowest bits of an integer.
struct Exponent {
  Term n;
  Term bits;
};

Exponent nearest_exponent(Term x, double scale, int offset) {
  const double rounder = Format(x.type()).rounder + offset;
  const Term sum = scale == 1 ? x + rounder : mul_add(x, scale, rounder);
  return {sum - rounder, sum.as_unsigned()};
}

Term power_of_two(Term biased_exponent, Scalar type) {
  return (biased_exponent << Format(type).fraction_bits).as(type);
}

/// `x * 2^n`, from the bits of `n + 2 * bias`. Two factors reach denormals and infinity.
Term scale_in_two_steps(Term x, Term bits) {
  const Term half = bits >> 1;
  const Term partly = x * power_of_two(half, x.type());
  return partly * power_of_two(bits - half, x.type());
}

Term minus_ln2_times(Term x, Term n) {
  const auto ln2 = table_for(x, kLn2F32, kLn2F64);
  return mul_add(n, -ln2[1], mul_add(n, -ln2[0], x));
}

Term clamp(Term x, double limit) { return at_least(at_most(x, limit), -limit); }

/// Beyond this, e^x is zero or infinite.
double exp_limit(Term x) { return x.is_f32() ? 105 : 746; }

/// `mantissa * 2^exponent`, with the mantissa between sqrt(1/2) and sqrt(2).
struct Parts {
  Term mantissa;
  Term exponent;
};

Parts parts_of(Term x, bool flush) {
  const Format format(x.type());
  const Bits one = bits_of_real(x.type(), 1);
  const Bits lowest = bits_of_real(x.type(), std::numbers::sqrt2 / 2);
  const double whole = std::ldexp(1, format.fraction_bits);  // Its lowest bit is worth 1.
  Term normal = x;
  Term zero_exponent = x.constant(whole + format.bias);
  if (!flush) {
    const Term denormal = x < format.min_normal;
    normal = select(denormal, x * whole, x);
    zero_exponent = select(denormal, zero_exponent + format.fraction_bits, zero_exponent);
  }
  const Term bits = normal.as_unsigned() + (one - lowest);
  const Term fraction = bits & ((Bits{1} << format.fraction_bits) - 1);
  const Term exponent = (bits >> format.fraction_bits) | bits_of_real(x.type(), whole);
  return {(fraction + lowest).as(x.type()), exponent.as(x.type()) - zero_exponent};
}

/// `ordinary`, unless the logarithm of `x` is infinite or `x` is NaN. Ignores negative `x`.
Term with_log_limits(Term x, Term ordinary, bool flush) {
  const Term zero = flush ? x < Format(x.type()).min_normal : equal(x, 0);
  return select(zero, -kInfinity, select(x < kInfinity, ordinary, x));
}

// With s = (m - 1) / (m + 1), log m = log((1 + s) / (1 - s)), an odd series that converges fast.

/// To about 10 bits more than the type has, since pow magnifies the error up to 745 times.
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

Term positive_pow(Term x, Term y, bool flush) {
  const Sum log_x = precise_log(x, flush);
  const Sum t = exact_product(y, log_x.hi);
  const Term hi = clamp(t.hi, exp_limit(x));
  const Term lo = select(equal(hi, t.hi), mul_add(y, log_x.lo, t.lo), 0);

  // Only the last addition rounds much, so a result that the type can hold comes out exactly.
  const auto [n, bits] = nearest_exponent(hi, std::numbers::log2e, 2 * Format(x.type()).bias);
  const auto ln2 = table_for(x, kLn2F32, kLn2F64);
  const Sum r = exact_sum(mul_add(n, -ln2[0], hi), mul_add(n, -ln2[1], lo));
  const Sum linear = exact_sum(1, r.hi);
  const Term rest =
      mul_add(r.hi * r.hi, polynomial(r.hi, table_for(x, kExpm1F32, kExpm1F64)), linear.lo + r.lo);
  return scale_in_two_steps(linear.hi + rest, bits);
}

}  // namespace

Term exp(Term x) {
  x = clamp(x, exp_limit(x));
  const auto [n, bits] = nearest_exponent(x, std::numbers::log2e, 2 * Format(x.type()).bias);
  const Term r = minus_ln2_times(x, n);
  return scale_in_two_steps(mul_add(r, polynomial(r, table_for(x, kExpF32, kExpF64)), 1), bits);
}

// tanh x = q / (q + 2), where q = e^(2x) - 1.
Term tanh(Term x) {
  const Term twice = 2 * at_most(abs(x), x.is_f32() ? 10 : 20);
  const auto [n, bits] = nearest_exponent(twice, std::numbers::log2e, Format(x.type()).bias);
  const Term r = minus_ln2_times(twice, n);
  const Term expm1_r = mul_add(r * r, polynomial(r, table_for(x, kExpm1F32, kExpm1F64)), r);
  const Term scale = power_of_two(bits, x.type());
  const Term q = mul_add(scale, expm1_r, scale - 1);
  return copysign(q / (q + 2), x);
}

Term log(Term x, bool flush) {
  const auto [m, exponent] = parts_of(x, flush);
  const Term f = m - 1;
  const Term s = f / (m + 1);
  const Term z = s * s;
  // As 2 s = f - s f, the leading term is exact.
  const Term log_m = mul_add(s, mul_add(z, polynomial(z, table_for(x, kLogF32, kLogF64)), -f), f);
  // The exponent carries the special cases, as it is ready long before it is needed.
  const Term carrier = select(x < 0, kNaN, with_log_limits(x, exponent, flush));
  return mul_add(carrier, std::numbers::ln2, log_m);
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
