#include "bindings/value_argument.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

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

[[noreturn]] void refuse_range(PyObject* number, Scalar type) {
  constexpr std::size_t kMostBitsShown = 256;
  const bool is_huge =
      PyLong_Check(number) &&
      nb::cast<std::size_t>(nb::handle(number).attr("bit_length")()) > kMostBitsShown;
  const std::string text = is_huge ? "a huge integer" : nb::str(nb::handle(number)).c_str();
  if (is_float(type)) {
    throw std::overflow_error(
        strf("{} does not fit in {}; use a wider type, or math.inf", text, name_of(type)));
  }
  const Bits mask = bits_of_integer(type, -1);
  const Bits most = is_signed_integer(type) ? mask / 2 : mask;
  const std::int64_t least = is_signed_integer(type) ? integer_value(type, most + 1) : 0;
  const std::string wrapped = is_signed_integer(type) ? strf("(n + 2**{0}) % 2**{1} - 2**{0}",
                                                             bit_width(type) - 1, bit_width(type))
                                                      : strf("n % 2**{}", bit_width(type));
  throw std::overflow_error(
      strf("{} does not fit in {}, which holds {} to {}; use a wider type, or wrap it with {}",
           text, name_of(type), least, most, wrapped));
}

Bits integer_bits(PyObject* number, Scalar type) {
  int overflow = 0;
  const std::int64_t integer = PyLong_AsLongLongAndOverflow(number, &overflow);
  const Bits bits = bits_of_integer(type, integer);
  if (type == Scalar::u1) return bits;
  if (overflow == 0 && integer_value(type, bits) == integer &&
      (integer >= 0 || is_signed_integer(type))) {
    return bits;
  }
  if (overflow > 0 && type == Scalar::u64) {
    const Bits large = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred() == nullptr) return large;
    PyErr_Clear();
  }
  refuse_range(number, type);
}

Bits real_bits(PyObject* number, Scalar type, Destination destination) {
  constexpr double kSafeInAnyType = 65504;
  const double real = PyFloat_AsDouble(number);
  if (real == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    refuse_range(number, type);
  }
  const Bits bits = bits_of_real(type, real);
  if (std::abs(real) > kSafeInAnyType && destination == Destination::argument &&
      std::isfinite(real) && std::isinf(real_value(type, bits))) {
    refuse_range(number, type);
  }
  return bits;
}

/// Whether an entry that was converted may have been out of range.
bool is_doubtful(Bits converted, Scalar type, Bits original, Scalar from) {
  if (is_float(type)) return std::isinf(real_value(type, converted));
  const std::int64_t integer = integer_value(from, original);
  return integer_value(type, converted) != integer ||
         (integer < 0 && is_signed_integer(type) != is_signed_integer(from));
}

/// Leaves whatever may not fit to be read entry by entry.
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
    for (std::int64_t k = 0; from != type && k < shape.back(); ++k) {
      Bits original = 0;
      std::memcpy(&original, array.data + row * array.strides()[0] + k * array.strides().back(),
                  static_cast<std::size_t>(byte_size(from)));
      if (is_doubtful(out[row * shape.back() + k], type, original, from)) return false;
    }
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

/// The members of a number as a complex one, or null.
nb::object parts_of_number(PyObject* value) {
  const Py_complex number = PyComplex_AsCComplex(value);
  if (PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    return {};
  }
  return checked(Py_BuildValue("{sdsd}", "real", number.real, "imag", number.imag));
}

std::string describe(PyObject* value) {
  constexpr std::size_t kLongest = 60;
  std::string text = nb::repr(value).c_str();
  if (text.size() > kLongest) return std::string(type_name_of(value));
  return strf("{} ({})", text, type_name_of(value));
}

}  // namespace

std::optional<Bits> scalar_from_python(PyObject* value, Scalar type, Destination destination) {
  if (PyLong_Check(value) && !is_float(type)) return integer_bits(value, type);
  if (PyLong_Check(value) || PyFloat_Check(value)) {
    return is_float(type) ? std::optional(real_bits(value, type, destination)) : std::nullopt;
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
    try {
      if (matrix_from_python(value, shape, element, Destination::argument, out)) {
        return out + layout::product(shape);
      }
    } catch (const std::overflow_error& error) {
      throw std::overflow_error(strf("the argument '{}' is out of range: {}", name, error.what()));
    }
  } else {
    static PyObject* const attribute_name = PyUnicode_InternFromString("__entries__");
    nb::object entries =
        PyDict_Check(value) ? nb::borrow(value) : nb::getattr(value, attribute_name, nb::handle());
    if (!entries && PyNumber_Check(value) != 0) entries = parts_of_number(value);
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
  const char* repair = "";
  if (nb::hasattr(value, "snode")) {
    repair = "; pass an element, as x[i] or total[None], or annotate a field with ti.template()";
  } else if (nb::hasattr(value, "shape")) {
    repair = "; pass an element, or annotate an array with ti.types.ndarray()";
  } else if (PyFloat_Check(value) && type_name.starts_with('i') && members.empty()) {
    repair = "; pass int(...), or annotate it with float";
  }
  throw Error(ErrorKind::runtime_type, strf("the argument '{}' must be {}, but got {}{}", name,
                                            type_name, describe(value), repair));
}

}  // namespace ly::bindings
