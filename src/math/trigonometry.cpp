// sin, cos and tan of a reduced angle, and their inverses.

#include <numbers>

#include "math/coefficients.h"
#include "math/elementary.h"

namespace ly::math {
namespace {

using std::numbers::pi;

/// `x + x^3 P(x^2)`, given the square.
Term odd_series(Term x, Term square, std::span<const double> coefficients) {
  return mul_add(x * square, polynomial(square, coefficients), x);
}

/// Bit `k` of the quadrant, moved to where a float has its sign.
Term as_sign(Term quadrant, int k) { return quadrant << (bit_width(quadrant.type()) - 1 - k); }

Term negated_by(Term x, Term sign) {
  return (x.as_unsigned() ^ (sign & (Bits{1} << (bit_width(x.type()) - 1)))).as(x.type());
}

/// The arc sine of `abs(x)`, or where `is_folded` of `sqrt((1 - abs(x)) / 2)`.
struct ArcSine {
  Term angle;
  Term is_folded;
};

ArcSine arc_sine(Term x) {
  const Term size = abs(x);
  const Term is_folded = size > 0.5;
  const Term square = select(is_folded, mul_add(size, -0.5, 0.5), x * x);
  const Term sine = select(is_folded, sqrt(square), size);
  return {odd_series(sine, square, table_for(x, kAsinF32, kAsinF64)), is_folded};
}

/// The arc tangent of `t`, from 0 to 1, or where `is_steep` of its reciprocal.
Term arc_tangent(Term t, Term is_steep) {
  const Term angle = odd_series(t, t * t, table_for(t, kAtanF32, kAtanF64));
  return select(is_steep, pi / 2 - angle, angle);
}

}  // namespace

// Each of the two series stays on its own side of the peaks, so no result passes 1, and a kernel
// that wants both sin and cos pays for little more than one.
Term sin(const Angle& angle) {
  const Term r = angle.remainder;
  const Term z = r * r;
  const Term sine = r * mul_add(z, polynomial(z, table_for(r, kSinF32, kSinF64)), 1);  // Keeps -0.
  const Term cosine = mul_add(z, polynomial(z, table_for(r, kCosF32, kCosF64)), 1);
  const Term value = select(sign_is_set(as_sign(angle.quadrant, 0)), cosine, sine);
  return negated_by(value, as_sign(angle.quadrant, 1));
}

Term cos(const Angle& angle) { return sin({angle.remainder, angle.quadrant + 1}); }

Term tan(const Angle& angle) {
  const Term r = angle.remainder;
  const Term tangent = odd_series(r, r * r, table_for(r, kTanF32, kTanF64));
  return select(sign_is_set(as_sign(angle.quadrant, 0)), -1 / tangent, tangent);
}

Term asin(Term x) {
  const auto [angle, is_folded] = arc_sine(x);
  return copysign(select(is_folded, mul_add(angle, -2, pi / 2), angle), x);
}

Term acos(Term x) {
  const auto [angle, is_folded] = arc_sine(x);
  const Term start = select(is_folded, select(x < 0, x.constant(pi), 0), pi / 2);
  return mul_add(select(is_folded, x.constant(2), -1), copysign(angle, x), start);
}

Term atan(Term x) {
  const Term size = abs(x);
  const Term steep = size > 1;
  return copysign(arc_tangent(select(steep, 1 / size, size), steep), x);
}

Term atan2(Term y, Term x) {
  const Term across = abs(x);
  const Term up = abs(y);
  const Term steep = up > across;
  const Term shorter = select(steep, across, up);
  const Term ratio = shorter / select(steep, up, across);
  // The two ratios without a value: 0 / 0 and inf / inf.
  const Term t = select(equal(up, across), select(equal(up, 0), up, 1), ratio);
  const Term angle = arc_tangent(t, steep);
  return copysign(select(sign_is_set(x), pi - angle, angle), y);
}

}  // namespace ly::math
