#include "math/scaling.h"

#include <cmath>
#include <numbers>

namespace ly::math {

Exponent nearest_exponent(Term x, double scale, int offset) {
  const double rounder = Format(x.type()).rounder + offset;
  const Term sum = scale == 1 ? x + rounder : mul_add(x, scale, rounder);
  return {sum - rounder, sum.as_unsigned()};
}

Term power_of_two(Term biased_exponent, Scalar type) {
  return (biased_exponent << Format(type).fraction_bits).as(type);
}

Term scale_in_two_steps(Term x, Term bits) {
  const Term half = bits >> 1;
  const Term partly = x * power_of_two(half, x.type());
  return partly * power_of_two(bits - half, x.type());
}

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

}  // namespace ly::math
