#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <string_view>

#include "bindings/interpreter_lock.h"

namespace ly::bindings {

/// Raises in Python what nanobind would have, had a bound function thrown the current exception.
inline void set_python_error() noexcept {
  try {
    nanobind::cpp_function([error = std::current_exception()] { std::rethrow_exception(error); })();
  } catch (nanobind::python_error& translated) {
    translated.restore();
  }
}

/// Runs the body of a type slot, which must not throw and says `failure` in its place.
template <class Result, class Body>
Result guarded(Result failure, const Body& body) noexcept {
  try {
    return calling_python(body);
  } catch (nanobind::python_error& error) {
    error.restore();
  } catch (...) {
    set_python_error();
  }
  return failure;
}

/// Takes over the result of a call to Python's C interface, which is null after an error.
inline nanobind::object checked(PyObject* result) {
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

inline std::string_view type_name_of(nanobind::handle object) {
  return Py_TYPE(object.ptr())->tp_name;
}

}  // namespace ly::bindings
