#include "frontend/decompositions.h"

#include <algorithm>
#include <string_view>

#include "frontend/arithmetic.h"
#include "frontend/report.h"
#include "math/decompositions.h"

namespace ly::frontend {
namespace {

using math::Square;
using math::Term;
using math::Terms;

/// Checks a call, and converts between its tensors and the terms that src/math works on.
class Call {
 public:
  Call(Emitter& e, std::string_view name, const Tensor& a, Scalar type, int largest = 3)
      : e_(e), strict_(e), context_{e.ir()}, type_(type), n_(a.shape.rows) {
    if (a.shape != Shape::matrix(n_, n_) || n_ < 2 || n_ > largest) {
      reject(ErrorKind::compilation, "ti.{} takes a 2x2{} matrix, not {}", name,
             largest == 3 ? " or 3x3" : "", describe(a.shape));
    }
    if (!is_float(type)) {
      reject(ErrorKind::type, "ti.{} needs a float type for dt, not {}", name, name_of(type));
    }
  }

  int n() const { return n_; }

  Terms terms(const Tensor& value) const {
    return math::terms_of(context_, cast(e_, value, std::max(type_, Scalar::f32)).entries);
  }

  Tensor tensor(Shape shape, const Terms& entries) const {
    return tabulate(type_, shape, [&](int k) { return entries[k].to(type_).value(); });
  }
  Tensor tensor(const Square& a) const { return tensor(Shape::matrix(n_, n_), a.entries()); }
  Tensor tensor(const Terms& vector) const { return tensor(Shape::vector(n_), vector); }

  /// Emits a library operation that gives `count` scalars.
  Terms whole(ir::Op op, const Tensor& a, int count) const {
    const Terms entries = terms(a);
    const std::vector<ir::Type> types(count, entries[0].type());
    return math::terms_of(context_, e_.ir().emit({.op = op, .args = values_of(entries)}, types));
  }

  math::Svd svd(const Tensor& a) const {
    const Terms all = whole(ir::Op::svd, a, 2 * n_ * n_ + n_);
    const auto values = all.begin() + n_ * n_;
    return {Square({all.begin(), values}), {values, values + n_}, Square({values + n_, all.end()})};
  }

 private:
  Emitter& e_;
  StrictMath strict_;
  math::Context context_;
  Scalar type_;
  int n_;
};

}  // namespace

std::vector<Tensor> svd(Emitter& e, const Tensor& a, Scalar type) {
  const Call call(e, "svd", a, type);
  const auto [u, values, v] = call.svd(a);
  Square diagonal = Square::identity(call.n(), values[0]);
  for (int k = 0; k < call.n(); ++k) diagonal(k, k) = values[k];
  return {call.tensor(u), call.tensor(diagonal), call.tensor(v)};
}

std::vector<Tensor> polar_decompose(Emitter& e, const Tensor& a, Scalar type) {
  const Call call(e, "polar_decompose", a, type);
  const Square matrix(call.terms(a));
  const auto [orthogonal, symmetric] =
      call.n() == 2 ? math::polar_2x2(matrix) : math::polar_of(matrix, call.svd(a));
  return {call.tensor(orthogonal), call.tensor(symmetric)};
}

std::vector<Tensor> eig(Emitter& e, const Tensor& a, Scalar type) {
  const Call call(e, "eig", a, type, 2);
  const auto [values, vectors] = math::eig_2x2(Square(call.terms(a)));
  return {call.tensor(Shape::matrix(2, 2), values), call.tensor(Shape::matrix(4, 2), vectors)};
}

std::vector<Tensor> sym_eig(Emitter& e, const Tensor& a, Scalar type) {
  const Call call(e, "sym_eig", a, type);
  const int n = call.n();
  if (e.options().debug) {
    const Square entries(call.terms(a));
    Term skew = differ(entries(0, 1), entries(1, 0));
    for (int k = 0; n == 3 && k < 2; ++k) skew = skew | differ(entries(k, 2), entries(2, k));
    Report("ti.sym_eig needs a symmetric matrix, not ").value(a).fail_when(e, skew.value());
  }
  const Terms all = call.whole(ir::Op::sym_eig, a, n + n * n);
  return {call.tensor(all), call.tensor(Square({all.begin() + n, all.end()}))};
}

}  // namespace ly::frontend
