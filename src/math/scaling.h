#pragma once

// Taking a float apart into a power of two and the rest, and putting it together again.

#include "math/term.h"

namespace ly::math {

/// A whole number `n`, and `n + offset` in the lowest bits of an integer.
struct Exponent {
  Term n;
  Term bits;
};

/// The whole number nearest to `x * scale`.
Exponent nearest_exponent(Term x, double scale, int offset);
Term power_of_two(Term biased_exponent, Scalar type);
/// `x * 2^n`, from the bits of `n + 2 * bias`. Two factors reach denormals and infinity.
Term scale_in_two_steps(Term x, Term bits);

/// `mantissa * 2^exponent`, with the mantissa between sqrt(1/2) and sqrt(2).
struct Parts {
  Term mantissa;
  Term exponent;
};

/// Of a positive, finite `x`, which with `flush` must be no denormal.
Parts parts_of(Term x, bool flush);

}  // namespace ly::math
