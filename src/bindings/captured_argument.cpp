#include "bindings/captured_argument.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "bindings/bindings.h"
#include "bindings/interpreter_lock.h"
#include "bindings/numpy_abi.h"
#include "bindings/python_errors.h"
#include "bindings/value_argument.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

bool is_same_value(PyObject* value, PyObject* expected);

/// `expected` is a row-major copy.
bool is_same_array(const numpy::Array& array, const numpy::Array& expected) {
  if (array.dtype->number != expected.dtype->number ||
      array.dtype->is_swapped() != expected.dtype->is_swapped() ||
      !std::ranges::equal(array.shape(), expected.shape())) {
    return false;
  }
  if (!array.is_row_major()) {
    const nb::object packed = nb::handle(&array.header).attr("copy")();
    return is_same_array(*numpy::as_array(packed.ptr()), expected);
  }
  auto bytes = static_cast<std::size_t>(byte_size(array.dtype->scalar()));
  for (const std::int64_t extent : array.shape()) bytes *= static_cast<std::size_t>(extent);
  return std::memcmp(array.data, expected.data, bytes) == 0;
}

bool are_same_items(PyObject* sequence, PyObject* expected) {
  // The size is read each time, since a comparison may run Python code.
  for (Py_ssize_t k = 0; Py_SIZE(sequence) == Py_SIZE(expected); ++k) {
    if (k == Py_SIZE(expected)) return true;
    PyObject* const item = PySequence_Fast_GET_ITEM(sequence, k);
    PyObject* const other = PySequence_Fast_GET_ITEM(expected, k);
    if (item != other && !is_same_value(nb::borrow(item).ptr(), other)) break;
  }
  return false;
}

/// Whether a kernel cannot tell them apart: unlike with `==`, 1 is not 1.0, 0.0 is not -0.0, and a
/// NaN is itself.
bool is_same_value(PyObject* value, PyObject* expected) {
  if (value == expected) return true;
  if (Py_TYPE(value) != Py_TYPE(expected)) return false;
  if (PyFloat_Check(value) || PyObject_TypeCheck(value, numpy::types.floating) != 0) {
    return std::bit_cast<Bits>(PyFloat_AsDouble(value)) ==
           std::bit_cast<Bits>(PyFloat_AsDouble(expected));
  }
  if (PyList_CheckExact(value) || PyTuple_CheckExact(value)) return are_same_items(value, expected);
  if (const numpy::Array* array = numpy::as_array(value)) {
    return is_same_array(*array, *numpy::as_array(expected));
  }
  const int is_equal = PyObject_RichCompareBool(value, expected, Py_EQ);
  if (is_equal < 0) throw nb::python_error();
  return is_equal == 1;
}

PyObject* item_of(PyObject* owner, PyObject* key) {
  if ((PyList_CheckExact(owner) || PyTuple_CheckExact(owner)) && PyLong_CheckExact(key)) {
    const Py_ssize_t index = PyLong_AsSsize_t(key);
    if (index >= 0 && index < Py_SIZE(owner)) {
      return Py_NewRef(PySequence_Fast_GET_ITEM(owner, index));
    }
    PyErr_Clear();
  }
  return PyObject_GetItem(owner, key);
}

PyObject* bind_method(PyObject* self, PyObject* instance, PyObject*) {
  const bool is_unbound = instance == nullptr || instance == Py_None;
  return is_unbound ? Py_NewRef(self) : PyMethod_New(self, instance);
}

/// A base class that binds as a function does, so that a step can read a method without Python.
nb::object make_method_type() {
  PyType_Slot slots[] = {{Py_tp_descr_get, reinterpret_cast<void*>(bind_method)}, {}};
  PyType_Spec spec{"liangyi._core.Method", sizeof(PyObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  return checked(PyType_FromSpec(&spec));
}

}  // namespace

Captures::Captures(nb::handle record) {
  // The number of a step or of an argument, or a tuple of one constant.
  const auto operand_of = [&](nb::handle description, bool is_anchored) -> Operand {
    if (nb::isinstance<nb::int_>(description)) return {.step = nb::cast<std::size_t>(description)};
    const nb::object constant = description[0];
    if (!is_anchored) held_.append(constant);
    return {.constant = constant.ptr()};
  };
  for (const nb::handle each : record.attr("steps")) {
    Step step{nb::cast<Read>(each[0]), nb::cast<Check>(each[1]), 0, operands_.size(), {}};
    const bool has_anchor =
        step.read == Read::global || step.read == Read::cell || step.read == Read::anchored;
    for (const nb::handle operand : each[2]) {
      operands_.push_back(operand_of(operand, has_anchor && step.operand_count == 0));
      ++step.operand_count;
    }
    step.expected = operand_of(each[3], step.check != Check::value);
    steps_.push_back(step);
  }
  for (const nb::handle each : record.attr("scalars")) {
    scalars_.push_back(
        {nb::cast<std::size_t>(each[0]), nb::cast<int>(each[1]), nb::cast<Scalar>(each[2])});
  }
  for (const nb::handle step : record.attr("fields")) {
    fields_.push_back(nb::cast<std::size_t>(step));
  }
  for (const nb::handle step : record.attr("members")) {
    members_.push_back(nb::cast<std::size_t>(step));
  }
}

/// A new reference; or null, with or without an exception.
[[gnu::always_inline]] inline PyObject* Captures::take(const Step& step,
                                                       std::span<PyObject* const> arguments,
                                                       Captured& captured) const {
  const auto operand = [&](std::size_t k) {
    const Operand& which = operands_[step.first_operand + k];
    return which.constant != nullptr ? which.constant : captured.values_[which.step];
  };
  switch (step.read) {
    case Read::argument: return Py_NewRef(arguments[operands_[step.first_operand].step]);
    case Read::global: {
      PyObject* const found = step.hint.item(operand(0), operand(1));
      if (step.check == Check::absent) return found == nullptr ? Py_NewRef(Py_None) : nullptr;
      return Py_XNewRef(found);
    }
    case Read::cell: return Py_XNewRef(PyCell_GET(operand(0)));
    case Read::anchored:
    case Read::itself: return Py_NewRef(operand(0));
    case Read::attribute: return step.hint.attribute(operand(0), operand(1));
    case Read::item: return item_of(operand(0), operand(1));
    case Read::call: break;
  }
  std::pmr::vector<PyObject*> given(step.operand_count - 1, &captured.memory_);
  for (std::size_t k = 0; k < given.size(); ++k) given[k] = operand(k + 1);
  return PyObject_Vectorcall(operand(0), given.data(), given.size(), nullptr);
}

inline bool Captures::passes(const Step& step, PyObject* value, const Captured& captured) const {
  PyObject* const expected = step.expected.constant;
  switch (step.check) {
    case Check::absent: return true;
    case Check::identity: return value == expected;
    case Check::type: return reinterpret_cast<PyObject*>(Py_TYPE(value)) == expected;
    case Check::value: return value == expected || is_same_value(value, expected);
    case Check::same_as: return value == captured.values_[step.expected.step];
    case Check::method: break;
  }
  return PyMethod_Check(value) && PyMethod_GET_FUNCTION(value) == expected &&
         PyMethod_GET_SELF(value) == captured.values_[operands_[step.first_operand].step];
}

inline void Captures::prepare(Captured& captured) const {
  captured.clear();
  std::pmr::polymorphic_allocator<> memory(&captured.memory_);
  captured.values_ = memory.allocate_object<PyObject*>(steps_.size() + fields_.size());
  captured.fields = {captured.values_ + steps_.size(), fields_.size()};
  using Pair = std::pair<int, Bits>;
  const std::size_t count = scalars_.size();
  captured.scalars = {count == 0 ? nullptr : memory.allocate_object<Pair>(count), count};
}

inline bool Captures::gather(Captured& captured) const {
  for (std::size_t k = 0; const std::size_t step : fields_) {
    captured.fields[k++] = captured.values_[step];
  }
  for (std::size_t k = 0; const auto& [step, slot, type] : scalars_) {
    const auto bits = scalar_from_python(captured.values_[step], type, Destination::element);
    if (!bits) return false;
    std::construct_at(&captured.scalars[k++], slot, *bits);
  }
  return true;
}

// Whatever goes wrong here goes wrong in the next translation too, which knows the user's line.
bool Captures::read(std::span<PyObject* const> arguments, Captured& captured) const {
  prepare(captured);
  try {
    for (const Step& step : steps_) {
      if (has_ended_) return false;
      PyObject* const value = calling_python([&] { return take(step, arguments, captured); });
      if (value == nullptr) {
        if (PyErr_Occurred() != nullptr) throw nb::python_error();
        return false;
      }
      captured.values_[captured.count_++] = value;
      if (has_ended_ || !passes(step, value, captured)) return false;
    }
    return gather(captured);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return false;
  } catch (const std::overflow_error&) {
    return false;
  }
}

void Captures::adopt(nb::handle values, Captured& captured) const {
  prepare(captured);
  for (const nb::handle value : values) captured.values_[captured.count_++] = value.inc_ref().ptr();
  const bool all_fit = gather(captured);
  LY_ASSERT(all_fit);
}

int Captures::traverse(visitproc visit, void* arg) const {
  Py_VISIT(held_.ptr());
  return 0;
}

void bind_captures(nb::module_& module) {
  module.attr("Method") = make_method_type();
  using Read = Captures::Read;
  using Check = Captures::Check;
  nb::enum_<Read>(module, "CaptureRead")
      .value("argument", Read::argument)
      .value("global_", Read::global)
      .value("cell", Read::cell)
      .value("anchored", Read::anchored)
      .value("itself", Read::itself)
      .value("attribute", Read::attribute)
      .value("item", Read::item)
      .value("call", Read::call);
  nb::enum_<Check>(module, "CaptureCheck")
      .value("absent", Check::absent)
      .value("identity", Check::identity)
      .value("type", Check::type)
      .value("equal", Check::value)
      .value("same_as", Check::same_as)
      .value("method", Check::method);
  module.def(
      "is_same_value",
      [](nb::handle value, nb::handle expected) {
        return is_same_value(value.ptr(), expected.ptr());
      },
      nb::arg().none(), nb::arg().none());
}

}  // namespace ly::bindings
