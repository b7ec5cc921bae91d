#pragma once

// Quotients, roots and remainders of f32 and f64 that are right to the last bit on any target.

#include <functional>

#include "math/term.h"

namespace ly::math {

Term rounded_quotient(Term x, Term y);
Term rounded_sqrt(Term x);

/// C's `fmod`, in a few instructions if the quotient is of ordinary size. Otherwise it branches to
/// what `of_huge_quotient` emits, which is meant to be a call of `huge_remainder`.
Term fmod(Term x, Term y, const std::function<ir::Values(Term, Term)>& of_huge_quotient);
/// For positive, finite operands.
Term huge_remainder(Term x, Term y);

}  // namespace ly::math
