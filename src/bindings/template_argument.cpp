#include "bindings/template_argument.h"

#include <bit>

#include "bindings/container.h"
#include "bindings/numpy_abi.h"
#include "bindings/python_errors.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

/// The first word of each entry, which says how to read those after it.
enum class Tag : std::uint8_t { identity, value, integer, real, tuple, method };

void add(SpecializationKey& key, Tag tag, std::uint64_t word) {
  key.words.push_back(static_cast<std::uint64_t>(tag));
  key.words.push_back(word);
}

std::uint64_t address_of(const void* object) { return reinterpret_cast<std::uintptr_t>(object); }

bool is_data_oriented(PyObject* value) {
  static PyObject* const mark = PyUnicode_InternFromString("_data_oriented");
  return _PyType_Lookup(Py_TYPE(value), mark) != nullptr;  // Unlike getattr, a miss costs nothing.
}

}  // namespace

void SpecializationKey::add_identity(PyObject* object) {
  add(*this, Tag::identity, address_of(object));
  identities.push_back(object);
}

void SpecializationKey::add_value(PyObject* value, nb::handle known) {
  const PyObject* first_equal = PyDict_SetDefault(known.ptr(), value, value);
  if (first_equal == nullptr) throw nb::python_error();
  add(*this, Tag::value, address_of(first_equal));
  add_identity(reinterpret_cast<PyObject*>(Py_TYPE(value)));
}

void SpecializationKey::add_template(PyObject* value, const std::string& name, nb::handle known) {
  const PyTypeObject* type = Py_TYPE(value);
  if (type->tp_hash == PyBaseObject_Type.tp_hash) {
    const Container* container = as_container(value);
    if (container != nullptr && container->is_ndarray) {
      throw Error(ErrorKind::runtime_type,
                  strf("an ndarray cannot be the template argument '{0}'; annotate it as "
                       "{0}: ti.types.ndarray()",
                       name));
    }
    return add_identity(value);
  }
  if (PyLong_CheckExact(value)) {
    int overflow = 0;
    const std::int64_t integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow == 0) return add(*this, Tag::integer, static_cast<std::uint64_t>(integer));
  } else if (PyFloat_CheckExact(value) || PyObject_TypeCheck(value, numpy::types.floating) != 0) {
    // By bits, since 0.0 equals -0.0 and NaN equals nothing.
    add(*this, Tag::real, std::bit_cast<std::uint64_t>(PyFloat_AsDouble(value)));
    return add_identity(reinterpret_cast<PyObject*>(Py_TYPE(value)));
  } else if (PyTuple_Check(value)) {
    add(*this, Tag::tuple, static_cast<std::uint64_t>(PyTuple_GET_SIZE(value)));
    add_identity(reinterpret_cast<PyObject*>(Py_TYPE(value)));
    for (const nb::handle item : nb::borrow<nb::tuple>(value))
      add_template(item.ptr(), name, known);
    return;
  } else if (PyMethod_Check(value)) {
    // A bound method is made anew at each mention, and must not keep its object alive.
    add(*this, Tag::method, 0);
    add_identity(PyMethod_GET_FUNCTION(value));
    return add_identity(PyMethod_GET_SELF(value));
  } else if (is_data_oriented(value)) {
    return add_identity(value);
  }
  if (type->tp_hash == PyObject_HashNotImplemented) {
    const char* repair = nb::hasattr(value, "shape")
                             ? "for an array, annotate the parameter with ti.types.ndarray()"
                             : "pass a tuple, or an object of a data_oriented class";
    throw nb::type_error(strf("the template argument '{}' must be hashable, and a {} is not; {}",
                              name, type_name_of(value), repair)
                             .c_str());
  }
  add_value(value, known);
}

}  // namespace ly::bindings
