#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>
#include <string>

#include "driver/invocation.h"

namespace ly::bindings {

/// An array that Python has passed, whatever library made it.
struct PassedArray : driver::ArrayArgument {
  PyObject* source = nullptr;
  Scalar element = Scalar::none;
  PyObject* struct_dtype = nullptr;        ///< NumPy's description, when `element` is `none`.
  int element_rank = -1;                   ///< Known only of an ndarray of our own.
  bool lacks_gradient = false;             ///< Likewise.
  const driver::Field* storage = nullptr;  ///< Likewise.

  // These keep the memory alive.
  nanobind::object exported;
  nanobind::object gradient;
  std::shared_ptr<runtime::Buffer> buffer;

  std::span<const std::int64_t> element_shape() const {
    return shape.last(static_cast<std::size_t>(element_rank));
  }
};

/// What a parameter's annotation says about reading an array.
struct ArrayAnnotation {
  int element_rank = 0;  ///< How many trailing axes of an external array make an element.
  bool needs_grad = false;
};

/// Settles which axes make an element. Gives a word that, with `element_shape` and `struct_dtype`,
/// is all that a translation may rely on.
std::uint64_t classify(PassedArray& array, ArrayAnnotation annotation);
/// A classified array as `liangyi._translate.arguments.ArrayInfo`.
nanobind::tuple describe(const PassedArray& array);

/// Reads the arrays of one call: NumPy's and our own straight from their structures, and any other
/// through the module `liangyi.data.interop`.
class ArrayReader {
 public:
  explicit ArrayReader(std::pmr::memory_resource& memory) : memory_(memory) {}

  PassedArray read(PyObject* source, const std::string& name);
  PassedArray read_gradient(const PassedArray& array, const std::string& name);
  /// Reads what holds the derivatives of `array`, and checks that the two are alike.
  PassedArray read_companion(const PassedArray& array, nanobind::object gradient,
                             const std::string& name);
  /// Tells the array's library that a kernel is about to write to it.
  static void note_write(const PassedArray& array);
  /// Returns to a device what `read` had to copy from one.
  void write_back() const;

 private:
  std::pmr::memory_resource& memory_;
  nanobind::object staged_;
};

}  // namespace ly::bindings
