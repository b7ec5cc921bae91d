#pragma once

// Arithmetic on pairs of floats, which keeps what rounding would lose.

#include "math/term.h"

namespace ly::math {

/// `hi + lo`, where `lo` is the small part that rounding would lose.
struct Sum {
  Term hi;
  Term lo;
};

/// Needs `larger` to be zero or of no lower exponent than `smaller`.
Sum exact_sum(const Operand& larger, Term smaller);
Sum exact_product(Term x, Term y);
Sum times(const Sum& x, const Sum& y);

}  // namespace ly::math
