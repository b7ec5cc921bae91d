#include "frontend/elimination.h"

#include <algorithm>
#include <string_view>

#include "frontend/arithmetic.h"
#include "frontend/report.h"
#include "math/elimination.h"

namespace ly::frontend {
namespace {

/// Checks a call, and converts between its tensors and the terms that src/math works on.
class System {
 public:
  System(Emitter& e, std::string_view name, const Tensor& a, Scalar type)
      : e_(e), strict_(e), context_{e.ir()}, name_(name), a_(a), type_(type) {
    if (a.shape != Shape::matrix(n(), n()) || n() < 1) {
      reject(ErrorKind::compilation, "{} takes a square matrix, not {}", name, describe(a.shape));
    }
    if (n() > kLargestEliminated) {
      reject(ErrorKind::compilation,
             "{0} of {1} is beyond the limit of {2}x{2}; use ti.linalg, or loop over a field", name,
             describe(a.shape), kLargestEliminated);
    }
  }

  void require_float() const {
    if (is_float(type_)) return;
    reject(ErrorKind::type, "{} needs a float type for dt, not {}", name_, name_of(type_));
  }

  int n() const { return a_.shape.rows; }
  math::Square matrix() const { return math::Square(terms(a_)); }

  math::Columns columns(const Tensor& b) const {
    if (b.is_scalar() || b.shape.rows != n()) {
      reject(ErrorKind::compilation,
             "with {0}, {1} takes a vector of {2} or a matrix of {2} rows, not {3}",
             describe(a_.shape), name_, n(), describe(b.shape));
    }
    math::Columns columns(b.shape.cols);
    for (int k = 0; const math::Term entry : terms(b)) columns[k++ % b.shape.cols].push_back(entry);
    return columns;
  }

  Tensor tensor(Shape shape, const math::Terms& entries) const {
    return tabulate(type_, shape, [&](int k) { return entries[k].to(type_).value(); });
  }

  Tensor from_columns(Shape shape, const math::Columns& x) const {
    return tabulate(type_, shape,
                    [&](int k) { return x[k % shape.cols][k / shape.cols].to(type_).value(); });
  }

  /// In debug mode, fails with the matrix, which is `what`.
  void report(std::string_view what, math::Term condition) const {
    if (!e_.options().debug) return;
    Report(strf("{} got {} ", name_, what)).value(a_).fail_when(e_, condition.value());
  }

 private:
  math::Terms terms(const Tensor& value) const {
    const Scalar working = is_float(type_) ? std::max(type_, Scalar::f32) : type_;
    return math::terms_of(context_, cast(e_, value, working).entries);
  }

  Emitter& e_;
  StrictMath strict_;
  math::Context context_;
  std::string_view name_;
  const Tensor& a_;
  Scalar type_;
};

}  // namespace

Tensor solve(Emitter& e, const Tensor& a, const Tensor& b, Scalar type) {
  const System system(e, "ti.solve", a, type);
  system.require_float();
  const math::Square matrix = system.matrix();
  const auto [x, is_singular] = math::solve(matrix, system.columns(b));
  system.report("the singular matrix", is_singular);
  return system.from_columns(b.shape, x);
}

Tensor cholesky(Emitter& e, const Tensor& a, Scalar type) {
  const System system(e, "ti.cholesky", a, type);
  system.require_float();
  const math::Square lower = math::cholesky(system.matrix());
  system.report("a matrix that is not positive definite:", ~(lower.entries().back() > 0));
  return system.tensor(a.shape, lower.entries());
}

Tensor cholesky_solve(Emitter& e, const Tensor& lower, const Tensor& b, Scalar type) {
  const System system(e, "ti.cholesky_solve", lower, type);
  system.require_float();
  const math::Square factor = system.matrix();
  return system.from_columns(b.shape, math::cholesky_solve(factor, system.columns(b)));
}

Tensor eliminated_determinant(Emitter& e, const Tensor& a) {
  const System system(e, "determinant", a, a.type);
  return system.tensor({}, {math::determinant(system.matrix())});
}

Tensor eliminated_inverse(Emitter& e, const Tensor& a) {
  const System system(e, "inverse", a, a.type);
  const Tensor identity = tabulate(
      a.type, a.shape, [&](int k) { return e.ir().real(a.type, k % (system.n() + 1) == 0); });
  const math::Square matrix = system.matrix();
  return system.from_columns(a.shape, math::solve(matrix, system.columns(identity)).x);
}

}  // namespace ly::frontend
