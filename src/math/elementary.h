#pragma once

// The elementary functions of f32 and f64, without branches.

#include <functional>

#include "math/term.h"

namespace ly::math {

Term exp(Term x);
Term tanh(Term x);
/// With `flush`, a denormal counts as zero.
Term log(Term x, bool flush);
Term pow(Term x, Term y, bool flush);

Term asin(Term x);
Term acos(Term x);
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
