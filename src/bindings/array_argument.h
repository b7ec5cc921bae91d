#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <memory_resource>
#include <string>

#include "driver/invocation.h"

namespace ly::bindings {

/// An array that Python has passed, whatever library made it.
struct PassedArray : driver::ArrayArgument {
  PyObject* source = nullptr;
  Scalar element = Scalar::none;
  PyObject* struct_dtype = nullptr;  ///< NumPy's description, when `element` is `none`.
  int element_rank = -1;             ///< Known only of an ndarray of our own.
  bool has_gradient = false;         ///< Likewise.

  // These keep the memory alive.
  nanobind::object exported;
  std::shared_ptr<runtime::Buffer> buffer;
};

/// Reads NumPy's arrays and our own straight from their structures. Anything else is given to
/// `export_array(source, name)`, which returns a NumPy array or a DLPack capsule.
PassedArray describe_array(PyObject* source, const std::string& name, nanobind::handle export_array,
                           std::pmr::memory_resource& memory);

}  // namespace ly::bindings
