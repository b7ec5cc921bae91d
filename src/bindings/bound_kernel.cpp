#include "bindings/bound_kernel.h"

#include <structmember.h>

#include <cstddef>

#include "bindings/python_errors.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

struct BoundKernel {
  PyObject header;
  vectorcallfunc vectorcall;
  PyObject* method;
};

BoundKernel& bound_of(PyObject* self) { return *reinterpret_cast<BoundKernel*>(self); }

PyObject* call(PyObject* self, PyObject* const* args, std::size_t count, PyObject* keywords) {
  return PyObject_Vectorcall(bound_of(self).method, args, count, keywords);
}

PyObject* get_attribute(PyObject* self, PyObject* name) {
  PyObject* const method = bound_of(self).method;
  if (PyUnicode_CompareWithASCIIString(name, "__deepcopy__") == 0) {
    return PyObject_GenericGetAttr(self, name);  // The kernel's own would lose the instance.
  }
  PyObject* const found = PyObject_GetAttr(method, name);
  if (found == nullptr || PyUnicode_CompareWithASCIIString(name, "grad") != 0) return found;
  return PyMethod_New(nb::steal(found).ptr(), PyMethod_GET_SELF(method));
}

PyObject* compare(PyObject* self, PyObject* other, int relation) {
  if (Py_TYPE(other) == Py_TYPE(self)) other = bound_of(other).method;
  return PyObject_RichCompare(bound_of(self).method, other, relation);
}

Py_hash_t hash(PyObject* self) { return PyObject_Hash(bound_of(self).method); }
PyObject* represent(PyObject* self) { return PyObject_Repr(bound_of(self).method); }

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(bound_of(self).method);
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  Py_XDECREF(bound_of(self).method);
  type->tp_free(self);
  Py_DECREF(type);
}

PyTypeObject* make_type() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(BoundKernel, vectorcall), READONLY, nullptr},
      {},
  };
  PyType_Slot slots[] = {
      {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
      {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
      {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
      {Py_tp_getattro, reinterpret_cast<void*>(get_attribute)},
      {Py_tp_richcompare, reinterpret_cast<void*>(compare)},
      {Py_tp_hash, reinterpret_cast<void*>(hash)},
      {Py_tp_repr, reinterpret_cast<void*>(represent)},
      {Py_tp_members, members},
      {},
  };
  PyType_Spec spec{"liangyi._core.BoundKernel", sizeof(BoundKernel), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                       Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots};
  return reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release().ptr());
}

}  // namespace

nb::object bound_kernel(nb::handle kernel, nb::handle instance) {
  static PyTypeObject* const type = make_type();
  nb::object method = checked(PyMethod_New(kernel.ptr(), instance.ptr()));
  nb::object self = checked(type->tp_alloc(type, 0));
  bound_of(self.ptr()).vectorcall = call;
  bound_of(self.ptr()).method = method.release().ptr();
  return self;
}

}  // namespace ly::bindings
