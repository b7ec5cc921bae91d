#include "math/decompositions.h"

#include <array>
#include <utility>

namespace ly::math {
namespace {

constexpr std::array<std::pair<int, int>, 3> kSortingNetwork = {{{0, 1}, {0, 2}, {1, 2}}};

Terms times(Terms terms, Term factor) {
  for (Term& term : terms) term = term * factor;
  return terms;
}

Term determinant_2x2(const Square& a) { return a(0, 0) * a(1, 1) - a(0, 1) * a(1, 0); }

/// Moves each group of three terms round by one place.
Terms cycled(Terms terms) {
  for (std::size_t k = 0; k < terms.size(); k += 3) {
    std::swap(terms[k], terms[k + 1]);
    std::swap(terms[k + 1], terms[k + 2]);
  }
  return terms;
}

/// Runs Jacobi's method on three axes. `rotate(state, v)` deals with axes 0 and 1, and the axes
/// then change places, so the loop holds only one rotation. Each three terms have one for each
/// axis.
template <class Rotate>
std::pair<Terms, Square> sweep(const Terms& state, const Rotate& rotate) {
  const Term model = state[0];
  ir::Builder& b = model.builder();
  const auto split = [&](const ir::Values& values) {
    const Terms terms = terms_of(model.context(), values);
    return std::pair{Terms(terms.end() - 9 - std::ssize(state), terms.end() - 9),
                     Square({terms.end() - 9, terms.end()})};
  };

  ir::Values operands = values_of(joined({state, Square::identity(3, model).entries()}));
  std::vector<ir::Type> params = b.types(operands);
  params.insert(params.begin(), Scalar::i32);
  auto [current, v] = split(b.open(params));
  rotate(current, v);
  ir::Values yields = values_of(cycled(joined({current, v.entries()})));
  yields.insert(yields.begin(), b.boolean(true));

  // Convergence is at least quadratic, so one more sweep covers the bits of an f64.
  const int sweeps = model.is_f32() ? 4 : 5;
  operands.insert(operands.begin(), {b.i32(0), b.i32(3 * sweeps), b.i32(1)});
  return split(b.for_(operands, b.close(yields)));
}

/// Descending values, and vectors that form a rotation.
SymmetricEigen descending_eigen_2x2(Term pp, Term pq, Term qq) {
  const Jacobi jacobi(pp, pq, qq);
  const auto [cosine, sine] = jacobi.rotation;
  SymmetricEigen result = {{pp - jacobi.shift, qq + jacobi.shift},
                           Square({cosine, sine, -sine, cosine})};
  const Term ascending = result.values[0] < result.values[1];
  swap_if(ascending, result.values[0], result.values[1]);
  result.vectors.turn_columns_if(ascending, 0, 1);
  return result;
}

SymmetricEigen sym_eig_2x2(const Square& a) {
  const Term pq = (a(0, 1) + a(1, 0)) * 0.5;
  const auto [values, rotation] = descending_eigen_2x2(a(0, 0), pq, a(1, 1));
  // Each vector points as the first column of `a` does, less the other value.
  const Term repeated = equal(pq, 0) & equal(a(0, 0), a(1, 1));
  const Term x = select(repeated, 0, abs(rotation(0, 0)));
  const Term y = select(repeated, 1, abs(rotation(1, 0)));
  const Term side = select(pq < 0, pq.constant(-1), 1);
  return {values, Square({x, select(repeated, y, -y), side * y, side * x})};
}

SymmetricEigen sym_eig_3x3(const Square& a) {
  // The diagonal, and then for each axis the entry that joins the other two.
  Terms entries = {a(0, 0), a(1, 1), a(2, 2)};
  for (const auto& [p, q] : {std::pair{1, 2}, {2, 0}, {0, 1}}) {
    entries.push_back((a(p, q) + a(q, p)) * 0.5);
  }
  auto [values, vectors] = sweep(entries, [](Terms& s, Square& v) {
    const Jacobi jacobi(s[0], s[5], s[1]);
    s[0] = s[0] - jacobi.shift;
    s[1] = s[1] + jacobi.shift;
    s[5] = s[5].constant(0);
    jacobi.rotation.apply(s[4], s[3]);
    jacobi.rotation.apply(v, 0, 1);
  });
  values.resize(3);
  for (const auto& [p, q] : kSortingNetwork) {
    const Term misplaced = values[q] < values[p];
    swap_if(misplaced, values[p], values[q]);
    vectors.turn_columns_if(misplaced, p, q);
  }
  return {values, vectors};
}

Polar unit_polar_2x2(const Square& a) {
  // Negating a row turns a reflection into a rotation.
  const Term side = select(determinant_2x2(a) < 0, a(0, 0).constant(-1), 1);
  const auto [cosine, sine] =
      direction_of(mul_add(side, a(1, 1), a(0, 0)), mul_add(-side, a(0, 1), a(1, 0)));
  const Square orthogonal({cosine, -side * sine, sine, side * cosine});
  Square symmetric = orthogonal.transposed().times(a);
  symmetric(1, 0) = symmetric(0, 1);
  return {orthogonal, symmetric};
}

Svd svd_2x2(const Square& a) {
  const auto [orthogonal, s] = unit_polar_2x2(a);
  auto [values, v] = descending_eigen_2x2(s(0, 0), s(0, 1), s(1, 1));
  values[1] = at_least(values[1], 0);
  return {orthogonal.times(v), values, v};
}

// Hestenes's method rotates the columns until they are orthogonal. It never forms the product of
// the matrix with itself, which would lose half of the digits of a nearly singular one.
Svd svd_3x3(const Square& a) {
  auto [entries, v] = sweep(a.entries(), [](Terms& state, Square& basis) {
    Square columns(state);
    const Term pp = columns.dot(0, 0);
    const Term pq = columns.dot(0, 1);
    const Rotation rotation = Jacobi(pp, pq, columns.dot(1, 1)).rotation;
    rotation.apply(columns, 0, 1);
    rotation.apply(basis, 0, 1);
    state = columns.entries();
  });
  Square columns(entries);
  Terms values = {columns.dot(0, 0), columns.dot(1, 1), columns.dot(2, 2)};
  for (const auto& [p, q] : kSortingNetwork) {
    const Term misplaced = values[p] < values[q];
    swap_if(misplaced, values[p], values[q]);
    columns.turn_columns_if(misplaced, p, q);
    v.turn_columns_if(misplaced, p, q);
  }
  for (Term& value : values) value = sqrt(value);

  // Givens rotations give a whole basis, even where columns vanish.
  Square rows = columns.transposed();
  Square u = Square::identity(3, values[0]);
  for (const auto& [p, q] : kSortingNetwork) {
    const Rotation rotation = direction_of(rows(p, p), rows(p, q));
    rotation.apply(rows, q, p);
    rotation.apply(u, q, p);
  }
  values[2] = select(rows(2, 2) < 0, -values[2], values[2]);
  return {u, values, v};
}

/// The unit vector along two parallel ones, which points as the first does unless that is zero.
Rotation common_direction(Term x, Term y, Term other_x, Term other_y) {
  const Term side = select(mul_add(x, other_x, y * other_y) < 0, x.constant(-1), 1);
  return direction_of(mul_add(side, other_x, x), mul_add(side, other_y, y));
}

}  // namespace

Svd svd(const Square& a) {
  const auto [unit, scale] = scaled(a);
  Svd result = a.n() == 2 ? svd_2x2(unit) : svd_3x3(unit);
  result.values = times(result.values, scale);
  return result;
}

SymmetricEigen sym_eig(const Square& a) {
  const auto [unit, scale] = scaled(a);
  const auto [values, vectors] = a.n() == 2 ? sym_eig_2x2(unit) : sym_eig_3x3(unit);
  return {times(values, scale), vectors};
}

Polar polar_2x2(const Square& a) {
  const auto [unit, scale] = scaled(a);
  const auto [orthogonal, symmetric] = unit_polar_2x2(unit);
  return {orthogonal, symmetric.times(scale)};
}

// V diag(values) V' is the same matrix, but its derivative is lost where two values are equal.
Polar polar_of(const Square& a, const Svd& svd) {
  const Square orthogonal = svd.u.times(svd.v.transposed());
  Square symmetric = orthogonal.transposed().times(a);
  for (int row = 1; row < a.n(); ++row) {
    for (int col = 0; col < row; ++col) symmetric(row, col) = symmetric(col, row);
  }
  return {orthogonal, symmetric};
}

// Both columns of `a` less one eigenvalue are eigenvectors for the other, but either may vanish.
Eigen eig_2x2(const Square& a) {
  const auto [unit, scale] = scaled(a);
  const Term b = unit(0, 1);
  const Term c = unit(1, 0);
  const Term mean = (unit(0, 0) + unit(1, 1)) * 0.5;
  const Term gap = (unit(0, 0) - unit(1, 1)) * 0.5;
  const Term discriminant = mul_add(gap, gap, b * c);
  const Term is_complex = discriminant < 0;
  const Term root = sqrt(abs(discriminant));
  const Term re = select(is_complex, 0, root);
  const Term im = select(is_complex, root, 0);
  const Terms values = times({mean + re, im, mean - re, 0 - im}, scale);

  const Rotation first = common_direction(gap + root, c, b, root - gap);
  Rotation second = common_direction(gap - root, c, b, -root - gap);
  const Term is_multiple_of_identity = equal(abs(gap) + abs(b) + abs(c), 0);
  swap_if(is_multiple_of_identity, second.cosine, second.sine);

  const Square column = scaled(Square({gap, im, c, c.constant(0)})).unit;
  const Term length = sqrt(select(is_complex, column.dot(0, 0) + column.dot(1, 1), 1));
  const Term x_re = column(0, 0) / length;
  const Term x_im = column(0, 1) / length;
  const Term y_re = column(1, 0) / length;
  const Term zero = c.constant(0);
  return {values,
          {select(is_complex, x_re, first.cosine), select(is_complex, x_re, second.cosine),  //
           x_im, 0 - x_im,                                                                   //
           select(is_complex, y_re, first.sine), select(is_complex, y_re, second.sine),      //
           zero, zero}};
}

}  // namespace ly::math
