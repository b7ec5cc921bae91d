#pragma once

#include <cstddef>
#include <string>

#include "ir/kernel.h"
#include "support/error.h"

namespace ly::frontend {

/// That of a scalar, a vector or a matrix. A vector is not a matrix of one column.
struct Shape {
  int rank = 0;
  int rows = 1;
  int cols = 1;

  static Shape vector(int n) { return {1, n, 1}; }
  static Shape matrix(int n, int m) { return {2, n, m}; }

  int size() const { return rows * cols; }
  bool operator==(const Shape&) const = default;
};

/// A value of the language: scalars of one type, row by row.
struct Tensor {
  Scalar type = Scalar::none;
  Shape shape{};
  ir::Values entries{};

  static Tensor scalar(Scalar type, ir::Value value) { return {type, {}, {value}}; }

  bool is_scalar() const { return shape.rank == 0; }
  /// Entry `k`, where a scalar stands for every entry.
  ir::Value operator[](int k) const {
    return entries[is_scalar() ? 0 : static_cast<std::size_t>(k)];
  }
  ir::Value at(int row, int col) const { return (*this)[row * shape.cols + col]; }
  Tensor entry(int k) const { return scalar(type, (*this)[k]); }
};

/// Refuses a shape that is too large to be unrolled.
void check_size(Shape shape);

/// The tensor whose entry `k` is `entry(k)`.
template <class Entry>
Tensor tabulate(Scalar type, Shape shape, const Entry& entry) {
  if (shape.rank > 0) check_size(shape);
  Tensor result{type, shape};
  result.entries.reserve(static_cast<std::size_t>(shape.size()));
  for (int k = 0; k < shape.size(); ++k) result.entries.push_back(entry(k));
  return result;
}

/// The type that holds both: a float beats an integer, then the wider, then the unsigned.
Scalar promote(Scalar a, Scalar b);

/// For messages: "a scalar", "a vector of 3", "a 2x3 matrix".
std::string describe(Shape shape);
/// For messages: "f32", "a vector of 3 f32", "a 2x3 matrix of f32".
std::string describe(Scalar type, Shape shape);
inline std::string describe(const Tensor& value) { return describe(value.type, value.shape); }

/// Reports a mistake in the user's program.
template <class... Args>
[[noreturn]] void reject(ErrorKind kind, std::string_view pattern, const Args&... args) {
  throw Error(kind, strf(pattern, args...));
}

}  // namespace ly::frontend
