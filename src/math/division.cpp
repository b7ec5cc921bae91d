#include "math/division.h"

#include <cmath>
#include <limits>

namespace ly::math {
namespace {

/// The magnitude of a normal float as signed integers: `digits * 2^(exponent - bias - fraction)`.
struct Unpacked {
  explicit Unpacked(Term x) {
    const Format format(x.type());
    const Bits implied = Bits{1} << format.fraction_bits;
    digits = (x.as_signed() & (implied - 1)) | implied;
    exponent = (x.as_signed() >> format.fraction_bits) & (2 * format.bias + 1);
  }

  Term digits;
  Term exponent;
};

Term is_normal(Term exponent, const Format& format) {
  return (exponent - 1).as_unsigned() < 2 * format.bias;
}

/// `digits` may have been rounded up to the next power of two.
Term packed(Term digits, Term exponent, Scalar type) {
  return (((exponent - 1) << Format(type).fraction_bits) + digits).as(type);
}

Term whole_part(Term x) { return apply(ir::Op::floor, x).to(x.as_signed().type()); }

/// Quotients below 2 to this power leave a remainder that one step finds exactly.
int quotient_bits(Term x) {
  const int digits = Format(x.type()).fraction_bits;
  return x.context().has_fma ? digits : digits / 2 - 1;
}

Term remainder_after(Term x, Term y, Term quotient) {
  const Term whole = trunc(quotient);
  const Term top = x.context().has_fma ? y : upper_half(y);
  Term rest = mul_add(-whole, top, x);
  if (!x.context().has_fma) rest = rest - whole * (y - top);
  return select(rest < 0, rest + y, rest);  // The quotient may have been rounded up.
}

}  // namespace

// The hardware's estimate of the digits is corrected by their remainder, which is small enough for
// integers that wrap. No quotient and no root lies halfway between two floats.

Term rounded_quotient(Term x, Term y) {
  if (x.context().rounds_correctly) return x / y;
  const Scalar type = x.type();
  const Format format(type);
  const Unpacked above(x);
  const Unpacked below(y);
  const Term shift = (above.digits < below.digits).to(above.digits.type());
  const Term dividend = above.digits << shift;
  const Term exponent = above.exponent - below.exponent - shift + format.bias;

  const Term inverse = 1 / below.digits.to(type);
  const Term estimate =
      whole_part(dividend.to(type) * inverse * std::ldexp(1, format.fraction_bits));
  const Term excess = (dividend << format.fraction_bits) - estimate * below.digits;
  const Term step = whole_part(excess.to(type) * inverse);
  const Term rounds_up = (excess - step * below.digits) * 2 > below.digits;
  const Term size = packed(estimate + step + rounds_up.to(step.type()), exponent, type);

  const Term is_ordinary = is_normal(above.exponent, format) & is_normal(below.exponent, format) &
                           is_normal(exponent, format);
  return select(is_ordinary, copysign(size, (x.as_signed() ^ y.as_signed()).as(type)), x / y);
}

Term rounded_sqrt(Term x) {
  if (x.context().rounds_correctly) return sqrt(x);
  const Scalar type = x.type();
  const Format format(type);
  const Unpacked square(x);
  const Term twice_exponent = square.exponent + format.bias;
  const Term digits = square.digits << (twice_exponent & 1);

  const Term root = sqrt(digits.to(type) * std::ldexp(1, format.fraction_bits));
  const auto excess_over = [&](Term guess) {
    return (digits << format.fraction_bits) - guess * guess;
  };
  const Term estimate = whole_part(root);
  const Term below = estimate + whole_part(excess_over(estimate).to(type) / (root * 2));
  const Term nearest = below + (excess_over(below) > below).to(below.type());
  return select(is_normal(square.exponent, format) & (x > 0),
                packed(nearest, twice_exponent >> 1, type), sqrt(x));
}

Term fmod(Term x, Term y, const std::function<ir::Values(Term, Term)>& of_huge_quotient) {
  ir::Builder& b = x.builder();
  const Term size = abs(x);
  const Term period = abs(y);
  if (b.kernel().real(period.value()) == 1) return copysign(x - trunc(x), x);
  const Term quotient = rounded_quotient(size, period);
  const Term ordinary = select(size < period, size, remainder_after(size, period, quotient));
  const Term is_huge = (quotient >= std::ldexp(1, quotient_bits(x))) & (period > 0) &
                       (size < std::numeric_limits<double>::infinity());
  const ir::Values rest = b.if_(
      is_huge.value(), [&] { return of_huge_quotient(size, period); },
      [&] { return ir::Values{ordinary.value()}; }, ir::Unlikely);
  return copysign(x.term(rest[0]), x);
}

// Long division, by the multiples of `y` that are powers of one large base.
Term huge_remainder(Term x, Term y) {
  ir::Builder& b = x.builder();
  const double base = std::ldexp(1, quotient_bits(x));
  const Term grown = x.term(b.open({x.type()})[0]) * base;
  const Term largest =
      x.term(b.while_({y.value()}, b.close(values_of({grown * base <= x, grown})))[0]);

  const Terms state = terms_of(x.context(), b.open({x.type(), x.type()}));
  const Term rest = remainder_after(state[0], state[1], rounded_quotient(state[0], state[1]));
  ir::Block body = b.close(values_of({state[1] > y, rest, state[1] / base}));
  return x.term(b.while_(values_of({x, largest}), std::move(body))[0]);
}

}  // namespace ly::math
