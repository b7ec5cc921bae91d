#include "frontend/algebra.h"

#include <bit>

#include "frontend/elimination.h"
#include "frontend/large_product.h"

namespace ly::frontend {
namespace {

using ir::Value;

constexpr int kLargestClosedForm = 4;
constexpr std::int64_t kMostProducts = 1 << 21;

void require(bool holds, std::string_view what, std::string_view need, const Tensor& a) {
  if (!holds) reject(ErrorKind::compilation, "{} needs {}, but got {}", what, need, describe(a));
}

void require_entries(std::string_view what, const Tensor& a) {
  require(!a.is_scalar() && a.shape.size() > 0, what, "a vector or a matrix", a);
}

void require_vectors(std::string_view what, const Tensor& a, const Tensor& b) {
  require(a.shape.rank == 1, what, "a vector", a);
  require(b.shape.rank == 1, what, "a vector", b);
}

void require_square(std::string_view what, const Tensor& a) {
  require(a.shape.rank == 2 && a.shape.rows == a.shape.cols, what, "a square matrix", a);
}

/// The determinant of the rows and columns whose bits are set, expanded along the first row. The
/// builder shares the minors that recur.
Value subdeterminant(ir::Builder& ir, const Tensor& a, unsigned rows, unsigned cols) {
  if (rows == 0) return ir.integer(a.type, 1);
  const int row = std::countr_zero(rows);
  const unsigned later_rows = rows & (rows - 1);
  if (later_rows == 0) return a.at(row, std::countr_zero(cols));
  Value total;
  bool subtracts = false;
  for (unsigned rest = cols; rest != 0; rest &= rest - 1, subtracts = !subtracts) {
    const int col = std::countr_zero(rest);
    const Value term =
        ir.mul(a.at(row, col), subdeterminant(ir, a, later_rows, cols & ~(1U << col)));
    total = total ? ir.binary(subtracts ? ir::Op::sub : ir::Op::add, total, term) : term;
  }
  return total;
}

unsigned every_index(const Tensor& a) { return (1U << a.shape.rows) - 1; }

Tensor plus(Emitter& e, const Tensor& a, const std::optional<Tensor>& eps) {
  return eps ? binary(e, Binary::add, a, *eps) : a;
}

Tensor reciprocal(Emitter& e, const Tensor& a) {
  return binary(e, Binary::truediv, filled(e, a.type, {}, 1), a);
}

}  // namespace

Tensor matmul(Emitter& e, const Tensor& a, const Tensor& b) {
  if (a.is_scalar() || b.is_scalar()) {
    reject(ErrorKind::type, "'@' needs vectors or matrices, but got {} and {}; to scale, write '*'",
           describe(a), describe(b));
  }
  const int rows = a.shape.rank == 1 ? 1 : a.shape.rows;
  const int inner = a.shape.rank == 1 ? a.shape.rows : a.shape.cols;
  const int cols = b.shape.cols;
  if (inner != b.shape.rows) {
    reject(ErrorKind::compilation, "'@' cannot multiply {} by {}", describe(a.shape),
           describe(b.shape));
  }
  if (std::int64_t{rows} * inner * cols > kMostProducts) {
    reject(ErrorKind::compilation,
           "multiplying {} by {} is beyond the limit of {} unrolled products; loop over fields",
           describe(a.shape), describe(b.shape), kMostProducts);
  }
  const int rank = a.shape.rank + b.shape.rank - 2;
  const Shape shape = rank == 2 ? Shape::matrix(rows, cols) : Shape{rank, rows * cols, 1};
  const Scalar type = promote(a.type, b.type);
  const Tensor x = cast(e, a, type);
  const Tensor y = cast(e, b, type);
  if (auto rolled = product_in_loops(e, x, y)) return *std::move(rolled);
  ir::Builder& ir = e.ir();
  return tabulate(type, shape, [&](int k) {
    Value total = ir.integer(type, 0);
    for (int j = 0; j < inner; ++j) {
      const Value term = ir.mul(x[k / cols * inner + j], y.at(j, k % cols));
      total = j == 0 ? term : ir.add(total, term);
    }
    return total;
  });
}

Tensor dot(Emitter& e, const Tensor& a, const Tensor& b) {
  require_vectors("dot", a, b);
  require(a.shape == b.shape, "dot", describe(a.shape), b);
  return matmul(e, a, b);
}

Tensor cross(Emitter& e, const Tensor& a, const Tensor& b) {
  require_vectors("cross", a, b);
  require(a.shape.rows == 2 || a.shape.rows == 3, "cross", "a vector of 2 or 3", a);
  require(a.shape == b.shape, "cross", describe(a.shape), b);
  const Scalar type = promote(a.type, b.type);
  const Tensor x = cast(e, a, type);
  const Tensor y = cast(e, b, type);
  const auto area = [&](int i, int j) {
    const Value forward = e.ir().mul(x[i], y[j]);
    return e.ir().sub(forward, e.ir().mul(x[j], y[i]));
  };
  if (a.shape.rows == 2) return Tensor::scalar(type, area(0, 1));
  return tabulate(type, a.shape, [&](int k) { return area((k + 1) % 3, (k + 2) % 3); });
}

Tensor outer_product(Emitter& e, const Tensor& a, const Tensor& b) {
  require_vectors("outer_product", a, b);
  return matmul(e, {a.type, Shape::matrix(a.shape.rows, 1), a.entries},
                {b.type, Shape::matrix(1, b.shape.rows), b.entries});
}

Tensor transpose(Emitter& /*e*/, const Tensor& a) {
  if (a.shape.rank == 1) {
    reject(ErrorKind::compilation,
           "a vector has no transpose; for a @ b.transpose(), write a.outer_product(b)");
  }
  require_entries("transpose", a);
  const int rows = a.shape.rows;
  return tabulate(a.type, Shape::matrix(a.shape.cols, rows),
                  [&](int k) { return a.at(k % rows, k / rows); });
}

Tensor trace(Emitter& e, const Tensor& a) {
  require_square("trace", a);
  return sum(e, tabulate(a.type, Shape::vector(a.shape.rows), [&](int k) { return a.at(k, k); }));
}

Tensor determinant(Emitter& e, const Tensor& a) {
  require_square("determinant", a);
  if (a.shape.rows > kLargestClosedForm) return eliminated_determinant(e, a);
  return Tensor::scalar(a.type, subdeterminant(e.ir(), a, every_index(a), every_index(a)));
}

Tensor inverse(Emitter& e, const Tensor& a) {
  require_square("inverse", a);
  const Tensor x = is_float(a.type) ? a : cast(e, a, e.options().default_fp);
  if (a.shape.rows > kLargestClosedForm) return eliminated_inverse(e, x);
  const Tensor adjugate = tabulate(x.type, x.shape, [&](int k) {
    const int row = k % x.shape.rows;
    const int col = k / x.shape.rows;
    const Value cofactor =
        subdeterminant(e.ir(), x, every_index(x) & ~(1U << row), every_index(x) & ~(1U << col));
    return (row + col) % 2 == 0 ? cofactor : e.ir().unary(ir::Op::neg, cofactor);
  });
  return binary(e, Binary::mul, adjugate, reciprocal(e, determinant(e, x)));
}

Tensor reduce(Emitter& e, Binary op, const Tensor& a) {
  require_entries(op == Binary::add ? "sum" : spelling(op), a);
  Tensor total = a.entry(0);
  for (int k = 1; k < a.shape.size(); ++k) total = binary(e, op, total, a.entry(k));
  return total;
}

Tensor sum(Emitter& e, const Tensor& a) {
  return reduce(e, Binary::add, a.type == Scalar::u1 ? cast(e, a, e.options().default_ip) : a);
}

Tensor any(Emitter& e, const Tensor& a) {
  require_entries("any", a);
  return reduce(e, Binary::bit_or, cast(e, a, Scalar::u1));
}

Tensor all(Emitter& e, const Tensor& a) {
  require_entries("all", a);
  return reduce(e, Binary::bit_and, cast(e, a, Scalar::u1));
}

Tensor norm_sqr(Emitter& e, const Tensor& a) {
  require_entries("a norm", a);
  return sum(e, binary(e, Binary::mul, a, a));
}

Tensor norm(Emitter& e, const Tensor& a, const std::optional<Tensor>& eps) {
  return unary(e, Unary::sqrt, plus(e, norm_sqr(e, a), eps));
}

Tensor norm_inv(Emitter& e, const Tensor& a, const std::optional<Tensor>& eps) {
  return unary(e, Unary::rsqrt, plus(e, norm_sqr(e, a), eps));
}

Tensor normalized(Emitter& e, const Tensor& a, const std::optional<Tensor>& eps) {
  require(a.shape.rank == 1, "normalized", "a vector", a);
  return binary(e, Binary::mul, a, reciprocal(e, plus(e, norm(e, a, std::nullopt), eps)));
}

}  // namespace ly::frontend
