#include "math/square.h"

#include <cmath>
#include <utility>

#include "support/error.h"

namespace ly::math {
namespace {

template <class Entry>
Square tabulate(int n, const Entry& entry) {
  Terms entries;
  for (int k = 0; k < n * n; ++k) entries.push_back(entry(k / n, k % n));
  return Square(std::move(entries));
}

}  // namespace

Square::Square(Terms entries)
    : entries_(std::move(entries)), n_(static_cast<int>(std::sqrt(entries_.size()))) {
  LY_ASSERT(n_ * n_ == static_cast<int>(entries_.size()));
}

Square Square::identity(int n, Term model) {
  return tabulate(n, [&](int row, int col) { return model.constant(row == col ? 1 : 0); });
}

Square Square::transposed() const {
  return tabulate(n(), [&](int i, int j) { return (*this)(j, i); });
}

Square Square::times(const Square& right) const {
  return tabulate(n(), [&](int row, int col) {
    Term sum = (*this)(row, 0) * right(0, col);
    for (int k = 1; k < n(); ++k) sum = mul_add((*this)(row, k), right(k, col), sum);
    return sum;
  });
}

Square Square::times(Term factor) const {
  return tabulate(n(), [&](int row, int col) { return (*this)(row, col) * factor; });
}

Term Square::dot(int p, int q) const {
  Term sum = (*this)(0, p) * (*this)(0, q);
  for (int row = 1; row < n(); ++row) sum = mul_add((*this)(row, p), (*this)(row, q), sum);
  return sum;
}

void Square::turn_columns_if(Term condition, int p, int q) {
  for (int row = 0; row < n(); ++row) {
    Term& x = (*this)(row, p);
    Term& y = (*this)(row, q);
    const Term old_x = std::exchange(x, select(condition, -y, x));
    y = select(condition, old_x, y);
  }
}

Scaled scaled(const Square& a) {
  const Scalar type = a(0, 0).type();
  const Format format(type);
  Term largest = a(0, 0).constant(format.min_normal);
  for (const Term entry : a.entries()) largest = at_least(largest, abs(entry));
  const Bits exponent_mask = Bits(2 * format.bias + 1) << format.fraction_bits;
  const Term scale = at_most(largest, 1 / format.min_normal).as_unsigned() & exponent_mask;
  const Term reciprocal = (2 * bits_of_real(type, 1) - scale).as(type);
  return {a.times(reciprocal), scale.as(type)};
}

void Rotation::apply(Term& x, Term& y) const {
  const Term turned_x = mul_add(cosine, x, -(sine * y));
  y = mul_add(cosine, y, sine * x);
  x = turned_x;
}

void Rotation::apply(Square& a, int p, int q) const {
  for (int row = 0; row < a.n(); ++row) apply(a(row, p), a(row, q));
}

Rotation direction_of(Term x, Term y) {
  const Term square = mul_add(x, x, y * y);
  const Term vanishes = square < negligible(x) * negligible(x);
  // Nothing is divided by zero, even in a result that is not used: a gradient would notice.
  const Term length = sqrt(select(vanishes, 1, square));
  return {select(vanishes, 1, x / length), select(vanishes, 0, y / length)};
}

Jacobi::Jacobi(Term pp, Term pq, Term qq) {
  const Term gap = (qq - pp) * 0.5;
  const Term radius = sqrt(mul_add(gap, gap, mul_add(pq, pq, negligible(pq) * negligible(pq))));
  const Term tangent = pq / (gap + copysign(radius, gap));
  const Term cosine = 1 / sqrt(mul_add(tangent, tangent, 1));
  rotation = {cosine, tangent * cosine};
  shift = tangent * pq;
}

}  // namespace ly::math
