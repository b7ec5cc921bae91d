#pragma once

// Functions of a kernel's values.

#include <tuple>

#include "liangyi/values.h"

namespace liangyi {

#define LIANGYI_OF_REALS(name)                              \
  template <detail::Reals X>                                \
  auto name(const X& x) {                                   \
    return detail::applied<detail::ElementOf<X>>(#name, x); \
  }
LIANGYI_OF_REALS(sqrt)
LIANGYI_OF_REALS(rsqrt)
LIANGYI_OF_REALS(exp)
LIANGYI_OF_REALS(log)
LIANGYI_OF_REALS(sin)
LIANGYI_OF_REALS(cos)
LIANGYI_OF_REALS(tan)
LIANGYI_OF_REALS(tanh)
LIANGYI_OF_REALS(asin)
LIANGYI_OF_REALS(acos)
LIANGYI_OF_REALS(atan)
LIANGYI_OF_REALS(sinh)
LIANGYI_OF_REALS(cosh)
LIANGYI_OF_REALS(asinh)
LIANGYI_OF_REALS(acosh)
LIANGYI_OF_REALS(atanh)
LIANGYI_OF_REALS(expm1)
LIANGYI_OF_REALS(log1p)
LIANGYI_OF_REALS(log2)
LIANGYI_OF_REALS(log10)
LIANGYI_OF_REALS(cbrt)
LIANGYI_OF_REALS(erf)
LIANGYI_OF_REALS(erfc)
LIANGYI_OF_REALS(floor)
LIANGYI_OF_REALS(ceil)
LIANGYI_OF_REALS(round)
#undef LIANGYI_OF_REALS

template <class T>
Value<T> abs(const Value<T>& x) {
  return detail::applied<T>("abs", x);
}

template <class A, class B>
  requires detail::Pair<A, B> && Real<detail::CommonScalar<A, B>>
auto atan2(const A& y, const B& x) {
  return detail::combined<detail::Common<A, B>>("atan2", y, x);
}

template <class A, class B>
  requires detail::Pair<A, B> && Real<detail::CommonScalar<A, B>>
auto hypot(const A& x, const B& y) {
  return detail::combined<detail::Common<A, B>>("hypot", x, y);
}

/// An integer exponent takes only multiplications.
template <class A, class B>
  requires detail::Pair<A, B>
auto pow(const A& base, const B& exponent) {
  if constexpr (detail::Reals<A> && detail::Integers<B>) {
    return detail::applied<detail::Common<A, B>>("pow", base, exponent);
  } else {
    return detail::combined<detail::Common<A, B>>("pow", base, exponent);
  }
}

/// A float from 0 up to 1, or an integer with all bits random.
template <Number T = float>
Value<T> random() {
  return detail::applied<T>("random");
}

/// A vector of the first entry's type.
template <detail::OfRank<0> First, class... Rest>
auto vector(const First& first, const Rest&... rest) {
  return Value<Vector<detail::ScalarOf<First>, 1 + sizeof...(Rest)>>(first, rest...);
}

template <Number T, int N>
Value<Matrix<T, N, N>> identity() {
  Matrix<T, N, N> ones{};
  for (int k = 0; k < N; ++k) ones(k, k) = T(1);
  return ones;
}

/// The entries of a vector or a matrix, joined.
template <class T>
  requires(!std::same_as<detail::EntryOf<T>, bool>)
auto sum(const Value<T>& a) {
  return detail::applied<detail::EntryOf<T>>("sum", a);
}

template <detail::Integers T>
Bool any(const Value<T>& a) {
  return detail::applied<bool>("any", a);
}

template <detail::Integers T>
Bool all(const Value<T>& a) {
  return detail::applied<bool>("all", a);
}

template <class T>
auto norm_sqr(const Value<T>& a) {
  return detail::applied<detail::EntryOf<T>>("norm_sqr", a);
}

template <detail::Reals X>
auto norm(const X& a) {
  return detail::applied<detail::ScalarOf<X>>("norm", a);
}

template <std::floating_point T, int N>
auto normalized(const Value<Vector<T, N>>& a) {
  return detail::applied<Vector<T, N>>("normalized", a);
}

template <detail::OfRank<1> A, detail::OfRank<1> B>
  requires detail::Pair<A, B>
auto dot(const A& a, const B& b) {
  return detail::combined<detail::CommonScalar<A, B>>("dot", a, b);
}

/// A scalar for vectors of two entries, and a vector for three.
template <detail::OfRank<1> A, detail::OfRank<1> B,
          int N = detail::type_of<detail::ElementOf<A>>.rows>
  requires detail::Pair<A, B> && (N == 2 || N == 3)
auto cross(const A& a, const B& b) {
  using S = detail::CommonScalar<A, B>;
  return detail::combined<std::conditional_t<N == 2, S, Vector<S, 3>>>("cross", a, b);
}

template <class T, int N, int M>
auto outer_product(const Value<Vector<T, N>>& a, const Value<Vector<T, M>>& b) {
  return detail::applied<Matrix<T, N, M>>("outer_product", a, b);
}

/// Of a matrix with a matrix or a column vector.
template <detail::OfRank<2> A, detail::Operand B>
auto matmul(const A& a, const B& b) {
  constexpr detail::Type left = detail::type_of<detail::ElementOf<A>>;
  constexpr detail::Type right = detail::type_of<detail::ElementOf<B>>;
  static_assert(right.rank > 0 && left.cols == right.rows, "the inner extents must be equal");
  using S = detail::CommonScalar<A, B>;
  using T =
      std::conditional_t<right.rank == 1, Vector<S, left.rows>, Matrix<S, left.rows, right.cols>>;
  return detail::combined<T>("matmul", a, b);
}

template <class T, int N, int M>
auto transpose(const Value<Matrix<T, N, M>>& a) {
  return detail::applied<Matrix<T, M, N>>("transpose", a);
}

template <class T, int N>
Value<T> trace(const Value<Matrix<T, N, N>>& a) {
  return detail::applied<T>("trace", a);
}

template <class T, int N>
Value<T> determinant(const Value<Matrix<T, N, N>>& a) {
  return detail::applied<T>("determinant", a);
}

template <std::floating_point T, int N>
auto inverse(const Value<Matrix<T, N, N>>& a) {
  return detail::applied<Matrix<T, N, N>>("inverse", a);
}

/// The vector `x` for which `matmul(a, x)` is `b`.
template <std::floating_point T, int N>
auto solve(const Value<Matrix<T, N, N>>& a, const Value<Vector<T, N>>& b) {
  return detail::applied<Vector<T, N>>("solve", a, b);
}

/// The lower triangular factor of a symmetric, positive definite matrix.
template <std::floating_point T, int N>
auto cholesky(const Value<Matrix<T, N, N>>& a) {
  return detail::applied<Matrix<T, N, N>>("cholesky", a);
}

/// U, the singular values as a diagonal matrix, and V.
template <std::floating_point T, int N, class Square = Value<Matrix<T, N, N>>>
  requires(N == 2 || N == 3)
auto svd(const Value<Matrix<T, N, N>>& a) {
  const std::vector<detail::Node> parts = detail::decompose("svd", a.node());
  return std::tuple(Square(parts[0]), Square(parts[1]), Square(parts[2]));
}

/// The orthogonal factor and the symmetric one.
template <std::floating_point T, int N, class Square = Value<Matrix<T, N, N>>>
  requires(N == 2 || N == 3)
auto polar_decompose(const Value<Matrix<T, N, N>>& a) {
  const std::vector<detail::Node> parts = detail::decompose("polar_decompose", a.node());
  return std::tuple(Square(parts[0]), Square(parts[1]));
}

}  // namespace liangyi
