#pragma once

// The elementary functions of f32 and f64, without branches.

#include <functional>
#include <limits>

#include "math/compensated.h"
#include "math/term.h"

namespace ly::math {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

inline Term is_negligible_beside_one(Term x) { return abs(x) < (x.is_f32() ? 0x1p-25 : 0x1p-54); }

Term exp(Term x);
Term expm1(Term x);
/// `(e^x - 1) / 2^halvings`, for an `x` whose result is finite and whose power is no denormal.
Term scaled_expm1(Term x, int halvings);

/// A number near 1, and the bits by which `scale_in_two_steps` is to scale it.
struct Unscaled {
  Sum value;
  Term bits;
};

Unscaled precise_exp(const Sum& x);

// With `flush`, a denormal counts as zero.
Term log(Term x, bool flush);
Term log2(Term x, bool flush);
Term log10(Term x, bool flush);
Term log1p(Term x);
/// To about 10 bits more than the type has, since pow magnifies the error up to 745 times.
Sum precise_log(Term x, bool flush);
Term pow(Term x, Term y, bool flush);

Term cbrt(Term x, bool flush);
Term hypot(Term x, Term y);

Term sinh(Term x);
Term cosh(Term x);
Term tanh(Term x);
Term asinh(Term x);
Term acosh(Term x);
Term atanh(Term x);

Term erf(Term x);
Term erfc(Term x);

Term asin(Term x);
Term acos(Term x);
Term atan(Term x);
Term atan2(Term y, Term x);

/// An angle of `remainder + quadrant * pi / 2`, with the remainder within about pi / 4 of zero.
/// The quadrant is an unsigned integer as wide as the remainder; only its lowest two bits count.
struct Angle {
  Term remainder;
  Term quadrant;
};

/// Reduces `x` in a few instructions if it is of ordinary size. Otherwise branches to what
/// `reduce_huge` emits, which is meant to be a call of `reduce_huge_angle`.
Angle reduce_angle(Term x, const std::function<ir::Values()>& reduce_huge);
/// Reduces any `x` of magnitude 2^12 or more.
Angle reduce_huge_angle(Term x);

Term sin(const Angle& angle);
Term cos(const Angle& angle);
Term tan(const Angle& angle);

}  // namespace ly::math
