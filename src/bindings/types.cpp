// The primitive types, and the one translation of the library's errors into Python's.

#include "bindings/bindings.h"
#include "bindings/hooks.h"
#include "bindings/value_argument.h"
#include "support/error.h"
#include "support/scalar.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

nb::handle exception_class(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::compilation: return hook("TaichiCompilationError");
    case ErrorKind::syntax: return hook("TaichiSyntaxError");
    case ErrorKind::name: return hook("TaichiNameError");
    case ErrorKind::type: return hook("TaichiTypeError");
    case ErrorKind::index: return hook("TaichiIndexError");
    case ErrorKind::runtime: return hook("TaichiRuntimeError");
    case ErrorKind::runtime_type: return hook("TaichiRuntimeTypeError");
    case ErrorKind::assertion: return hook("TaichiAssertionError");
    case ErrorKind::value: return PyExc_ValueError;
    case ErrorKind::memory: return PyExc_MemoryError;
    case ErrorKind::state: break;
  }
  return PyExc_RuntimeError;
}

void raise(nb::handle type, const std::string& text) {
  const auto size = static_cast<Py_ssize_t>(text.size());
  const nb::object message = nb::steal(PyUnicode_DecodeUTF8(text.data(), size, "replace"));
  if (message.is_valid()) PyErr_SetObject(type.ptr(), message.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const SourceLocation& where = error.where();
    std::string text = error.what();
    if (where.line != 0) {
      text =
          strf("\nFile \"{}\", line {}, in {}\n{}", where.file, where.line, where.function, text);
    }
    raise(exception_class(error.kind()), text);
  } catch (const InternalError& error) {
    raise(PyExc_RuntimeError, error.what());
  }
}

}  // namespace

void bind_types(nb::module_& module) {
  nb::enum_<Scalar> scalars(module, "Scalar");
  for (int k = static_cast<int>(Scalar::u1); k <= static_cast<int>(Scalar::f64); ++k) {
    const auto scalar = static_cast<Scalar>(k);
    scalars.value(std::string(name_of(scalar)).c_str(), scalar);
  }
  module.def("require_fit", [](nb::handle number, Scalar type) {
    scalar_from_python(number.ptr(), type, Destination::element);
  });
  nb::register_exception_translator(translate);
}

}  // namespace ly::bindings
