#include "bindings/lookup_hint.h"

namespace ly::bindings {
namespace {

/// Whether it is no descriptor, so that reading it from a class runs no code.
bool is_plain_value(PyObject* value) {
  const PyTypeObject* type = Py_TYPE(value);
  return type->tp_descr_get == nullptr && type->tp_descr_set == nullptr;
}

}  // namespace

void LookupHint::learn_position(PyObject* dict, PyObject* name) {
  PyObject* key = nullptr;
  for (Py_ssize_t here = 0, next = 0; PyDict_Next(dict, &next, &key, nullptr) != 0; here = next) {
    if (key != name) continue;
    position_ = static_cast<std::int32_t>(here);
    return;
  }
}

void LookupHint::learn_attribute(PyObject* owner, PyObject* name) {
  PyTypeObject* const type = Py_TYPE(owner);
  type_version_ = 0;
  of_class_ = nullptr;
  PyObject* const of_type = _PyType_Lookup(type, name);  // This assigns a version.
  if (PyType_Check(owner)) {
    auto* const as_class = reinterpret_cast<PyTypeObject*>(owner);
    PyObject* const found = _PyType_Lookup(as_class, name);
    class_version_ = version_of(as_class);
    const nanobind::str getter("__getattribute__");
    const bool is_usual =
        _PyType_Lookup(type, getter.ptr()) == _PyType_Lookup(&PyType_Type, getter.ptr());
    if (!is_usual || of_type != nullptr || found == nullptr || !is_plain_value(found) ||
        class_version_ == 0) {
      return;
    }
    of_class_ = found;
  } else {
    const bool is_usual =
        type->tp_getattro == PyObject_GenericGetAttr || PyModule_CheckExact(owner);
    if (!is_usual || (of_type != nullptr && !is_plain_value(of_type))) return;
    PyObject* const dict = dict_of(owner);
    if (dict == nullptr) return;
    learn_position(dict, name);
  }
  type_version_ = version_of(type);
}

}  // namespace ly::bindings
