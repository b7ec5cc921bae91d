#pragma once

// Gaussian elimination and Cholesky's method at any size, unrolled and without branches.

#include <vector>

#include "math/square.h"

namespace ly::math {

/// Right-hand sides or solutions, each a vector.
using Columns = std::vector<Terms>;

struct Solution {
  Columns x;
  Term is_singular;  ///< A pivot was zero.
};

/// With partial pivoting.
Solution solve(Square a, Columns b);

/// Of floats, by elimination; its derivative is right at a singular matrix too. Of integers, exact
/// whenever the result fits their type.
Term determinant(const Square& a);

/// The lower triangular factor, from the lower triangle of `a`. Where `a` is not positive definite,
/// its last entry is zero or NaN.
Square cholesky(Square a);
/// Solves `lower * transpose(lower) * x = b`.
Columns cholesky_solve(const Square& lower, Columns b);

}  // namespace ly::math
