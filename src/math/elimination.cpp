#include "math/elimination.h"

namespace ly::math {
namespace {

/// Brings the largest entry of column `k`, from the diagonal down, to the diagonal. Returns whether
/// that took an odd number of exchanges.
Term raise_pivot(Square& a, Columns& b, int k) {
  Term is_odd = a(k, k).term(a(k, k).builder().boolean(false));
  for (int row = k + 1; row < a.n(); ++row) {
    const Term better = abs(a(row, k)) > abs(a(k, k));
    for (int col = k; col < a.n(); ++col) swap_if(better, a(k, col), a(row, col));
    for (Terms& column : b) swap_if(better, column[k], column[row]);
    is_odd = is_odd ^ better;
  }
  return is_odd;
}

void clear_below(Square& a, Columns& b, int k, Term pivot) {
  for (int row = k + 1; row < a.n(); ++row) {
    const Term ratio = -a(row, k) / pivot;
    for (int col = k + 1; col < a.n(); ++col) a(row, col) = mul_add(ratio, a(k, col), a(row, col));
    for (Terms& column : b) column[row] = mul_add(ratio, column[k], column[row]);
  }
}

void substitute_backwards(const Square& upper, Terms& x) {
  for (int k = upper.n() - 1; k >= 0; --k) {
    for (int col = k + 1; col < upper.n(); ++col) x[k] = mul_add(-upper(k, col), x[col], x[k]);
    x[k] = x[k] / upper(k, k);
  }
}

Term real_determinant(Square a) {
  const int last = a.n() - 1;
  Columns none;
  Term product = a(0, 0).constant(1);
  for (int k = 0; k < last; ++k) {
    // A column of zeros goes last. As a pivot it would hide what its entries add to a derivative.
    Term vanishes = equal(a(k, k), 0);
    for (int row = k + 1; row <= last; ++row) vanishes = vanishes & equal(a(row, k), 0);
    for (int row = k; row <= last; ++row) swap_if(vanishes, a(row, k), a(row, last));
    const Term changes_sign = vanishes ^ raise_pivot(a, none, k);
    const Term pivot = a(k, k);
    product = product * select(changes_sign, -pivot, pivot);
    clear_below(a, none, k, select(equal(pivot, 0), 1, pivot));
  }
  return product * a(last, last);
}

// Bird's method divides nothing, so whatever wraps on the way comes out right in the end.
Term integer_determinant(const Square& a) {
  const int n = a.n();
  Square x = a;  // Only its upper triangle matters.
  for (int step = 1; step < n; ++step) {
    Term later_diagonal = Operand(0).like(a(0, 0));
    const Square before = x;
    for (int row = n - 1; row >= 0; --row) {
      for (int col = row; col < n; ++col) {
        x(row, col) = -later_diagonal * a(row, col);
        for (int k = row + 1; k < n; ++k) x(row, col) = x(row, col) + before(row, k) * a(k, col);
      }
      later_diagonal = later_diagonal + before(row, row);
    }
  }
  return n % 2 == 1 ? x(0, 0) : -x(0, 0);
}

}  // namespace

Solution solve(Square a, Columns b) {
  Term is_singular;
  for (int k = 0; k < a.n(); ++k) {
    raise_pivot(a, b, k);
    is_singular = k == 0 ? equal(a(k, k), 0) : is_singular | equal(a(k, k), 0);
    clear_below(a, b, k, a(k, k));
  }
  for (Terms& x : b) substitute_backwards(a, x);
  return {b, is_singular};
}

Term determinant(const Square& a) {
  return is_float(a(0, 0).type()) ? real_determinant(a) : integer_determinant(a);
}

Square cholesky(Square a) {
  for (int row = 0; row < a.n(); ++row) {
    for (int col = 0; col <= row; ++col) {
      Term rest = a(row, col);
      for (int k = 0; k < col; ++k) rest = mul_add(-a(row, k), a(col, k), rest);
      a(row, col) = col == row ? sqrt(rest) : rest / a(col, col);
    }
    for (int col = row + 1; col < a.n(); ++col) a(row, col) = a(0, 0).constant(0);
  }
  return a;
}

Columns cholesky_solve(const Square& lower, Columns b) {
  const Square upper = lower.transposed();
  for (Terms& x : b) {
    for (int k = 0; k < lower.n(); ++k) {
      for (int col = 0; col < k; ++col) x[k] = mul_add(-lower(k, col), x[col], x[k]);
      x[k] = x[k] / lower(k, k);
    }
    substitute_backwards(upper, x);
  }
  return b;
}

}  // namespace ly::math
