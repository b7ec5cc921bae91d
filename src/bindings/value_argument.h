#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/scalar.h"

namespace ly::bindings {

/// Where a value is going. A float is never an integer argument, but as in Taichi an integer
/// element takes the whole part of any number that is not a Python float.
enum class Destination : std::uint8_t { argument, element };

/// A Python or NumPy number as a scalar, or nothing if it cannot be one. Throws
/// `std::overflow_error` if it is out of the type's range, except that a float element rounds to
/// infinity. Any integer is a `u1`, by its truth.
std::optional<Bits> scalar_from_python(PyObject* value, Scalar type, Destination destination);
/// An int or a float.
nanobind::object scalar_to_python(Bits bits, Scalar type);

/// Reads a vector or a matrix of `shape`, row by row, from a `Matrix`, an array or nested
/// sequences. Says whether it was one. Surplus entries draw a warning.
bool matrix_from_python(PyObject* value, std::span<const std::int64_t> shape, Scalar type,
                        Destination destination, Bits* out);

/// How to flatten an argument that is passed by value.
struct ValueLayout {
  std::string name;               ///< Such as "light.colour".
  std::string type_name;          ///< For messages.
  Scalar element = Scalar::none;  ///< `none` for a struct.
  std::vector<std::int64_t> shape;
  std::vector<ValueLayout> members;
  nanobind::object key;  ///< Of a member, in its struct.

  /// Writes the scalars of `value` from `out` on, and returns where they end.
  Bits* pack(PyObject* value, Bits* out) const;
};

}  // namespace ly::bindings
