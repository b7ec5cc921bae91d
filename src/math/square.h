#pragma once

// Small square matrices of terms, and the steps that their decompositions share.

#include "math/term.h"

namespace ly::math {

class Square {
 public:
  /// From its entries, row by row.
  explicit Square(Terms entries);
  static Square identity(int n, Term model);

  int n() const { return n_; }
  const Terms& entries() const { return entries_; }
  Term& operator()(int row, int col) { return entries_[row * n() + col]; }
  Term operator()(int row, int col) const { return entries_[row * n() + col]; }

  Square transposed() const;
  Square times(const Square& right) const;
  Square times(Term factor) const;
  /// The dot product of two columns.
  Term dot(int p, int q) const;
  /// Where `condition` holds, exchanges two columns and negates the first, as a quarter turn would.
  void turn_columns_if(Term condition, int p, int q);

 private:
  Terms entries_;
  int n_;
};

/// A matrix as `unit * scale`. The scale is a power of two that brings the largest entry near 1, so
/// that squares neither overflow nor, where they matter, underflow.
struct Scaled {
  Square unit;
  Term scale;
};

Scaled scaled(const Square& a);

/// Too small to matter beside 1, yet with a square that is no denormal.
inline double negligible(Term x) { return x.is_f32() ? 0x1p-60 : 0x1p-500; }

struct Rotation {
  Term cosine;
  Term sine;

  /// Turns the vector (x, y) anticlockwise.
  void apply(Term& x, Term& y) const;
  /// Does so to columns `p` and `q` of each row.
  void apply(Square& a, int p, int q) const;
};

/// The angle of the vector (x, y), or no angle if the vector is negligible.
Rotation direction_of(Term x, Term y);

/// The smaller rotation that makes the symmetric matrix [[pp, pq], [pq, qq]] diagonal, which leaves
/// `pp - shift` and `qq + shift`.
struct Jacobi {
  Jacobi(Term pp, Term pq, Term qq);

  Rotation rotation;
  Term shift;
};

}  // namespace ly::math
