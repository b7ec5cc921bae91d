#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <utility>

#include "driver/field.h"

namespace ly::bindings {

/// The native base of Python's fields and ndarrays, which makes `x[i]` a call with no frame.
struct Container {
  Container(std::shared_ptr<driver::Field> storage, bool is_ndarray)
      : storage(std::move(storage)), is_ndarray(is_ndarray) {}
  ~Container();
  Container(const Container&) = delete;
  Container& operator=(const Container&) = delete;

  std::shared_ptr<driver::Field> storage;  ///< Null for structs, whose members have their own.
  bool is_ndarray = false;
  mutable bool is_remembered = false;  ///< Some `LastArrays` may know it by its address.
};

/// Null unless the object is a field or an ndarray.
const Container* as_container(PyObject* object);

}  // namespace ly::bindings
