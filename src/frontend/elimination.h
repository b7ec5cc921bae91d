#pragma once

// Linear systems, and the determinants and inverses that have no closed form.

#include "frontend/emitter.h"

namespace ly::frontend {

/// Elimination is unrolled, and grows with the cube of the size.
constexpr int kLargestEliminated = 32;

// These convert their operands to the float type `type`, and give results of that type. The
// right-hand side `b` is a vector, or a matrix with a column for each system.
Tensor solve(Emitter& e, const Tensor& a, const Tensor& b, Scalar type);
/// The lower triangular factor.
Tensor cholesky(Emitter& e, const Tensor& a, Scalar type);
Tensor cholesky_solve(Emitter& e, const Tensor& lower, const Tensor& b, Scalar type);

Tensor eliminated_determinant(Emitter& e, const Tensor& a);
/// Of a matrix of floats.
Tensor eliminated_inverse(Emitter& e, const Tensor& a);

}  // namespace ly::frontend
