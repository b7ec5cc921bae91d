#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>

namespace ly::bindings {

/// Where one name was last found, so that finding it there again takes no hashing. A kernel may
/// read hundreds of names at each call. Each use is verified, so a stale hint only costs time.
class LookupHint {
 public:
  /// `dict[name]`, borrowed; or null, with or without an exception.
  PyObject* item(PyObject* dict, PyObject* name) {
    if (PyObject* found = at_position(dict, name)) return found;
    PyObject* const found = PyDict_GetItemWithError(dict, name);
    if (found != nullptr && may_learn()) learn_position(dict, name);
    return found;
  }

  /// As `PyObject_GetAttr`.
  PyObject* attribute(PyObject* owner, PyObject* name) {
    if (type_version_ != 0 && version_of(Py_TYPE(owner)) == type_version_) {
      PyObject* const found = of_class_ == nullptr ? at_position(dict_of(owner), name)
                              : version_of(reinterpret_cast<PyTypeObject*>(owner)) == class_version_
                                  ? of_class_
                                  : nullptr;
      if (found != nullptr) return Py_NewRef(found);
    }
    if (may_learn()) learn_attribute(owner, name);
    return PyObject_GetAttr(owner, name);
  }

 private:
  /// Changes with any attribute of the type or of its bases, and is never that of another type. It
  /// is 0 while Python has assigned none.
  static unsigned version_of(const PyTypeObject* type) { return type->tp_version_tag; }

  static PyObject* dict_of(PyObject* owner) {
    PyObject** const place = _PyObject_GetDictPtr(owner);
    return place == nullptr ? nullptr : *place;
  }

  PyObject* at_position(PyObject* dict, PyObject* name) const {
    Py_ssize_t position = position_;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    const bool is_filled = dict != nullptr && PyDict_Next(dict, &position, &key, &value) != 0;
    return is_filled && key == name ? value : nullptr;
  }

  /// A name that keeps moving, or that no hint suits, is soon left to the usual lookup.
  bool may_learn() {
    if (lessons_left_ == 0) return false;
    --lessons_left_;
    return true;
  }
  void learn_position(PyObject* dict, PyObject* name);
  void learn_attribute(PyObject* owner, PyObject* name);

  PyObject* of_class_ = nullptr;  ///< The attribute, if the owner is a class, which holds it.
  std::int32_t position_ = 0;
  unsigned type_version_ = 0;
  unsigned class_version_ = 0;
  std::uint32_t lessons_left_ = 16;
};

}  // namespace ly::bindings
