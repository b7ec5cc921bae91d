#include "bindings/value_argument.h"

#include <algorithm>
#include <bit>

#include "bindings/numpy_abi.h"
#include "bindings/python_errors.h"
#include "layout/tree.h"
#include "runtime/convert.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

/// The number in a NumPy scalar, or in an array or a tensor of no axes; or null.
nb::object unboxed(PyObject* value) {
  if (PyObject_TypeCheck(value, numpy::types.floating) != 0) return checked(PyNumber_Float(value));
  const nb::object rank = nb::getattr(value, "ndim", nb::handle());
  if (rank && rank.equal(nb::int_(0)) && nb::hasattr(value, "item")) {
    return nb::handle(value).attr("item")();
  }
  return !rank && PyIndex_Check(value) != 0 ? checked(PyNumber_Index(value)) : nb::object();
}

/// What `float()` or `int()` makes of any kind of number; or null.
nb::object converted(PyObject* value, Scalar type) {
  if (PyNumber_Check(value) == 0) return {};
  nb::object number = nb::steal(is_float(type) ? PyNumber_Float(value) : PyNumber_Long(value));
  if (!number) PyErr_Clear();
  return number;
}

bool read_array(const numpy::Array& array, std::span<const std::int64_t> shape, Scalar type,
                Bits* out) {
  const Scalar from = array.dtype->scalar();
  if (!std::ranges::equal(array.shape(), shape) || (is_float(from) && !is_float(type)))
    return false;
  const std::int64_t rows = shape.size() == 2 ? shape[0] : 1;
  std::fill_n(out, rows * shape.back(), 0);
  for (std::int64_t row = 0; row < rows; ++row) {
    runtime::convert({reinterpret_cast<std::byte*>(out + row * shape.back()), sizeof(Bits), type},
                     {array.data + row * array.strides()[0], array.strides().back(), from},
                     shape.back());
  }
  return true;
}

/// `value[k]`, or null if it has no such item. Tensors can be indexed, and are not sequences.
nb::object item_at(PyObject* value, Py_ssize_t k) {
  nb::object item = nb::steal(PyObject_GetItem(value, nb::int_(k).ptr()));
  if (item) return item;
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0 &&
      PyErr_ExceptionMatches(PyExc_LookupError) == 0) {
    throw nb::python_error();
  }
  PyErr_Clear();
  return {};
}

std::string describe(PyObject* value) {
  constexpr std::size_t kLongest = 60;
  std::string text = nb::repr(value).c_str();
  if (text.size() > kLongest) return std::string(type_name_of(value));
  return strf("{} ({})", text, type_name_of(value));
}

}  // namespace

std::optional<Bits> scalar_from_python(PyObject* value, Scalar type, Destination destination) {
  if (PyLong_Check(value) && !is_float(type)) {
    return bits_of_integer(type, std::bit_cast<std::int64_t>(PyLong_AsUnsignedLongLongMask(value)));
  }
  if (PyLong_Check(value) || PyFloat_Check(value)) {
    if (!is_float(type)) return std::nullopt;
    const double real = PyFloat_AsDouble(value);
    if (real == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    return bits_of_real(type, real);
  }
  const nb::object number =
      destination == Destination::element ? converted(value, type) : unboxed(value);
  if (!number || (!PyLong_Check(number.ptr()) && !PyFloat_Check(number.ptr()))) return std::nullopt;
  return scalar_from_python(number.ptr(), type, destination);
}

nb::object scalar_to_python(Bits bits, Scalar type) {
  if (is_float(type)) return checked(PyFloat_FromDouble(real_value(type, bits)));
  return checked(type == Scalar::u64 ? PyLong_FromUnsignedLongLong(bits)
                                     : PyLong_FromLongLong(integer_value(type, bits)));
}

bool matrix_from_python(PyObject* value, std::span<const std::int64_t> shape, Scalar type,
                        Destination destination, Bits* out) {
  if (shape.empty()) {
    const std::optional<Bits> bits = scalar_from_python(value, type, destination);
    *out = bits.value_or(0);
    return bits.has_value();
  }
  nb::object entries;
  if (!PyList_Check(value) && !PyTuple_Check(value) && numpy::as_array(value) == nullptr) {
    static PyObject* const name = PyUnicode_InternFromString("entries");
    entries = nb::getattr(value, name, nb::handle());
    if (entries) value = entries.ptr();
  }
  const numpy::Array* array = numpy::as_array(value);
  if (array != nullptr && array->dtype->scalar() != Scalar::none && !array->dtype->is_swapped() &&
      read_array(*array, shape, type, out)) {
    return true;
  }

  const Py_ssize_t length = PyObject_Size(value);  // It need not have one.
  PyErr_Clear();
  if (length >= 0 && length < shape[0]) return false;
  const std::int64_t step = shape.size() == 2 ? shape[1] : 1;
  for (Py_ssize_t k = 0; k < shape[0]; ++k) {
    const nb::object item = item_at(value, k);
    if (!item) return false;
    // A matrix of one column may be given flat.
    const auto read = [&](std::span<const std::int64_t> rest) {
      return matrix_from_python(item.ptr(), rest, type, destination, out + k * step);
    };
    if (!read(shape.subspan(1)) && !(shape.size() == 2 && step == 1 && read({}))) return false;
  }
  if (length > shape[0]) {
    const std::string text = strf("only the first {} of {} entries are used", shape[0], length);
    if (PyErr_WarnEx(PyExc_UserWarning, text.c_str(), 1) != 0) throw nb::python_error();
  }
  return true;
}

Bits* ValueLayout::pack(PyObject* value, Bits* out) const {
  if (element != Scalar::none) {
    if (matrix_from_python(value, shape, element, Destination::argument, out))
      return out + layout::product(shape);
  } else {
    static PyObject* const attribute_name = PyUnicode_InternFromString("__entries__");
    const nb::object entries =
        PyDict_Check(value) ? nb::borrow(value) : nb::getattr(value, attribute_name, nb::handle());
    const auto is_given = [&](const auto& member) {
      return PySequence_Contains(entries.ptr(), member.key.ptr()) == 1;
    };
    if (entries && nb::len(entries) == members.size() && std::ranges::all_of(members, is_given)) {
      for (const ValueLayout& member : members) {
        out = member.pack(checked(PyObject_GetItem(entries.ptr(), member.key.ptr())).ptr(), out);
      }
      return out;
    }
  }
  throw Error(ErrorKind::runtime_type,
              strf("the argument '{}' must be {}, but got {}", name, type_name, describe(value)));
}

}  // namespace ly::bindings
