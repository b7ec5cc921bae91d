// The primitive types, and the one translation of the library's errors into Python's.

#include "bindings/bindings.h"
#include "bindings/value_argument.h"
#include "support/error.h"
#include "support/scalar.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

nb::object exception_class(ErrorKind kind) {
  const auto ours = [](const char* name) -> nb::object {
    return nb::module_::import_("liangyi.lang.exception").attr(name);
  };
  switch (kind) {
    case ErrorKind::compilation: return ours("TaichiCompilationError");
    case ErrorKind::syntax: return ours("TaichiSyntaxError");
    case ErrorKind::name: return ours("TaichiNameError");
    case ErrorKind::type: return ours("TaichiTypeError");
    case ErrorKind::index: return ours("TaichiIndexError");
    case ErrorKind::runtime: return ours("TaichiRuntimeError");
    case ErrorKind::runtime_type: return ours("TaichiRuntimeTypeError");
    case ErrorKind::assertion: return ours("TaichiAssertionError");
    case ErrorKind::value: return nb::borrow(PyExc_ValueError);
    case ErrorKind::memory: return nb::borrow(PyExc_MemoryError);
    case ErrorKind::state: break;
  }
  return nb::borrow(PyExc_RuntimeError);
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
