#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "driver/field.h"

namespace ly::bindings {

/// The native base of Python's fields and ndarrays, which makes `x[i]` a call with no frame.
struct Container {
  std::shared_ptr<driver::Field> storage;  ///< Null for structs, whose members have their own.
  bool is_ndarray = false;
};

/// Null unless the object is a field or an ndarray.
const Container* as_container(PyObject* object);

}  // namespace ly::bindings
