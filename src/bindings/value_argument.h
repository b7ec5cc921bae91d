#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/scalar.h"

namespace ly::bindings {

/// A Python or NumPy number as a scalar. Integers wrap; a float is no integer, and gives nothing.
std::optional<Bits> scalar_from_python(PyObject* value, Scalar type);
/// An int or a float.
nanobind::object scalar_to_python(Bits bits, Scalar type);

/// Reads a vector or a matrix of exactly `shape`, row by row, from a `Matrix`, an array or nested
/// sequences. Says whether it was one.
bool matrix_from_python(PyObject* value, std::span<const std::int64_t> shape, Scalar type,
                        Bits* out);

/// How to flatten an argument that is passed by value.
struct ValueLayout {
  std::string name;       ///< Such as "light.colour".
  std::string type_name;  ///< For messages.
  Scalar element = Scalar::none;  ///< `none` for a struct.
  std::vector<std::int64_t> shape;
  std::vector<std::pair<nanobind::str, ValueLayout>> members;

  /// Writes the scalars of `value` from `out` on, and returns where they end.
  Bits* pack(PyObject* value, Bits* out) const;
};

}  // namespace ly::bindings
