#pragma once

// Decompositions of 2x2 and 3x3 matrices of f32 or f64, without branches. docs/maths.md gives their
// conventions.

#include "math/square.h"

namespace ly::math {

/// `u * diag(values) * transpose(v)`.
struct Svd {
  Square u;
  Terms values;
  Square v;
};

Svd svd(const Square& a);

/// The eigenvectors are columns.
struct SymmetricEigen {
  Terms values;
  Square vectors;
};

/// Of the symmetric part of `a`.
SymmetricEigen sym_eig(const Square& a);

/// `orthogonal * symmetric`.
struct Polar {
  Square orthogonal;
  Square symmetric;
};

Polar polar_2x2(const Square& a);
Polar polar_of(const Square& a, const Svd& svd);

/// A row of (re, im) for each value, and a 4x2 matrix with a column for each vector.
struct Eigen {
  Terms values;
  Terms vectors;
};

Eigen eig_2x2(const Square& a);

}  // namespace ly::math
