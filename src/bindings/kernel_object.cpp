// The Python type of a kernel. It is written to CPython's own interface because only such a type
// can be a method descriptor, which is what lets `object.kernel()` skip making a bound method.

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <structmember.h>

#include <cstddef>
#include <memory_resource>
#include <span>
#include <utility>

#include "bindings/bindings.h"
#include "bindings/bound_kernel.h"
#include "bindings/hooks.h"
#include "bindings/kernel_call.h"
#include "bindings/python_errors.h"
#include "driver/field.h"
#include "driver/kernel.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

struct KernelObject {
  PyObject header;
  vectorcallfunc vectorcall;
  PyObject* dict;
  PyObject* weak_references;
  Callable* callable;
};

KernelObject& kernel_of(PyObject* self) { return *reinterpret_cast<KernelObject*>(self); }

PyObject* call(PyObject* self, PyObject* const* args, std::size_t count, PyObject* keywords) {
  return guarded<PyObject*>(nullptr, [&] {
    const auto positional = static_cast<std::size_t>(PyVectorcall_NARGS(count));
    return kernel_of(self).callable->call(args, positional, keywords).release().ptr();
  });
}

template <Direction kDirection>
PyObject* call_towards(PyObject* self, PyObject* const* args, Py_ssize_t count,
                       PyObject* keywords) {
  return guarded<PyObject*>(nullptr, [&] {
    const auto positional = static_cast<std::size_t>(count);
    Callable& callable = *kernel_of(self).callable;
    return callable.call(args, positional, keywords, kDirection).release().ptr();
  });
}

PyObject* create(PyTypeObject* type, PyObject* args, PyObject*) {
  PyObject* definition = nullptr;
  if (PyArg_UnpackTuple(args, "Kernel", 1, 1, &definition) == 0) return nullptr;
  return guarded<PyObject*>(nullptr, [&] {
    auto callable = std::make_unique<Callable>(definition);
    nb::object self = checked(type->tp_alloc(type, 0));
    kernel_of(self.ptr()).vectorcall = call;
    kernel_of(self.ptr()).callable = callable.release();
    return self.release().ptr();
  });
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(kernel_of(self).dict);
  const Callable* callable = kernel_of(self).callable;
  return callable == nullptr ? 0 : callable->traverse(visit, arg);
}

int clear(PyObject* self) {
  Py_CLEAR(kernel_of(self).dict);
  kernel_of(self).callable->clear();
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  PyObject_ClearWeakRefs(self);
  clear(self);
  delete kernel_of(self).callable;
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* bind_to(PyObject* self, PyObject* instance, PyObject*) {
  if (instance == nullptr || instance == Py_None) return Py_NewRef(self);
  return guarded<PyObject*>(nullptr, [&] { return bound_kernel(self, instance).release().ptr(); });
}

PyObject* represent(PyObject* self) {
  return PyUnicode_FromFormat("<kernel %s>", kernel_of(self).callable->name.c_str());
}

PyObject* reduce(PyObject* self, PyObject*) {
  return guarded<PyObject*>(
      nullptr, [&] { return hook("reduce_kernel")(nb::handle(self)).release().ptr(); });
}

/// A copy of a kernel is the kernel, as with a function.
PyObject* itself(PyObject* self, PyObject*) { return Py_NewRef(self); }

PyObject* count_specializations(PyObject* self, void*) {
  return PyLong_FromSize_t(kernel_of(self).callable->specializations.size());
}

template <class Function>
PyType_Slot slot(int which, Function* function) {
  return {which, reinterpret_cast<void*>(function)};
}

nb::object make_kernel_type() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(KernelObject, vectorcall), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(KernelObject, dict), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(KernelObject, weak_references), READONLY,
       nullptr},
      {},
  };
  static PyGetSetDef properties[] = {
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr},
      {"_specializations", count_specializations, nullptr, nullptr, nullptr},
      {},
  };
  static PyMethodDef methods[] = {
      {"__reduce__", reduce, METH_NOARGS, nullptr},
      {"__copy__", itself, METH_NOARGS, nullptr},
      {"__deepcopy__", itself, METH_O, nullptr},
      {"grad",
       reinterpret_cast<PyCFunction>(
           reinterpret_cast<void (*)()>(call_towards<Direction::reverse>)),
       METH_FASTCALL | METH_KEYWORDS,
       "Carries gradients from the .grad of what this call writes to the .grad of what it reads."},
      {"_compile",
       reinterpret_cast<PyCFunction>(
           reinterpret_cast<void (*)()>(call_towards<Direction::nowhere>)),
       METH_FASTCALL | METH_KEYWORDS, nullptr},
      {},
  };
  PyType_Slot slots[] = {
      slot(Py_tp_new, create),
      slot(Py_tp_dealloc, destroy),
      slot(Py_tp_traverse, traverse),
      slot(Py_tp_clear, clear),
      slot(Py_tp_descr_get, bind_to),
      slot(Py_tp_call, PyVectorcall_Call),
      slot(Py_tp_repr, represent),
      slot(Py_tp_members, members),
      slot(Py_tp_getset, properties),
      slot(Py_tp_methods, methods),
      {},
  };
  PyType_Spec spec{"liangyi._core.Kernel", sizeof(KernelObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                       Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE,
                   slots};
  return checked(PyType_FromSpec(&spec));
}

/// From `(name, type name, scalar or None, shape, {member: the same})`.
ValueLayout layout_of(nb::handle description) {
  ValueLayout layout;
  layout.name = nb::cast<std::string>(description[0]);
  layout.type_name = nb::cast<std::string>(description[1]);
  if (!description[2].is_none()) layout.element = nb::cast<Scalar>(description[2]);
  layout.shape = nb::cast<std::vector<std::int64_t>>(description[3]);
  for (const auto [key, member] : nb::cast<nb::dict>(description[4])) {
    layout.members.emplace_back(layout_of(member)).key = nb::borrow(key);
  }
  return layout;
}

/// Has calls read an array like `source` from the argument, and describes it.
nb::tuple add_member_array(CallPlan& plan, std::size_t argument, nb::handle description,
                           nb::handle source) {
  const Parameter parameter(description);
  std::pmr::monotonic_buffer_resource memory;
  PassedArray array = ArrayReader(memory).read(source.ptr(), parameter.name);
  const std::uint64_t kind = classify(array, parameter.array);
  const std::span<const std::int64_t> element_shape = array.element_shape();
  plan.member_arrays.push_back({argument,
                                parameter.name,
                                parameter.array,
                                kind,
                                {element_shape.begin(), element_shape.end()},
                                nb::borrow(array.struct_dtype)});
  return describe(array);
}

}  // namespace

void bind_kernel_object(nb::module_& module) {
  module.attr("Kernel") = make_kernel_type();

  nb::enum_<Parameter::Kind>(module, "ParameterKind")
      .value("value", Parameter::Kind::value)
      .value("array", Parameter::Kind::array)
      .value("pack", Parameter::Kind::pack)
      .value("dataclass", Parameter::Kind::dataclass)
      .value("template", Parameter::Kind::template_)
      .value("self", Parameter::Kind::self);

  nb::class_<CallPlan>(module, "CallPlan")
      .def(nb::init<>())
      .def("set_conductor",
           [](CallPlan& plan, nb::object conductor) { plan.conductor = std::move(conductor); })
      .def("add_value",
           [](CallPlan& plan, std::size_t argument, int first_slot, nb::handle layout) {
             plan.values.push_back({argument, first_slot, layout_of(layout)});
           })
      .def("add_array",
           [](CallPlan& plan, std::size_t argument, std::vector<std::int64_t> member_offsets,
              bool is_gradient, bool is_constant) {
             plan.arrays.push_back({argument, std::move(member_offsets), is_gradient, is_constant});
           })
      .def("add_member_array", add_member_array, nb::arg(), nb::arg(), nb::arg().none())
      .def("finish", [](CallPlan& plan, driver::Program& program, driver::KernelDraft& draft,
                        const std::vector<const driver::Field*>& open,
                        const std::vector<const driver::Field*>& kept) {
        const driver::Kernel kernel(program.engine(), std::move(draft));
        driver::Signature signature = kernel.signature();
        plan.open_fields = {signature, open, kept};
        plan.program = program.weak_from_this();
        plan.kernel = program.add_kernel(kernel, std::move(signature));
      });
}

}  // namespace ly::bindings
