#pragma once

// The few members of NumPy's C structures that a launch reads. They lie alike in NumPy 1 and 2, so
// the module needs no NumPy headers and is tied to no version.

#include <nanobind/nanobind.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "support/scalar.h"

namespace ly::bindings::numpy {

static_assert(sizeof(void*) == 8 && std::endian::native == std::endian::little);

struct Dtype {
  PyObject header;
  PyTypeObject* scalar_type;
  char kind;
  char code;
  char byte_order;
  char flags;
  int number;

  bool is_swapped() const { return byte_order == '>'; }
  /// Whether an element has members. Those of a complex number are its two parts.
  bool is_structured() const { return kind == 'V' || kind == 'c'; }

  /// `none` for a type that kernels lack.
  Scalar scalar() const {
    using enum Scalar;
    constexpr Scalar kLong = sizeof(long) == 8 ? i64 : i32;
    constexpr Scalar kUnsignedLong = sizeof(long) == 8 ? u64 : u32;
    static constexpr Scalar kByNumber[] = {u1,  i8,  u8,  i16, u16, i32, u32, kLong, kUnsignedLong,
                                           i64, u64, f32, f64};
    constexpr int kHalf = 23;
    if (number >= 0 && number < std::ssize(kByNumber)) return kByNumber[number];
    return number == kHalf ? f16 : none;
  }
};

struct Array {
  PyObject header;
  std::byte* data;
  int rank;
  const std::int64_t* extents;
  const std::int64_t* steps;
  PyObject* base;
  Dtype* dtype;
  unsigned flags;

  std::span<const std::int64_t> shape() const { return {extents, static_cast<std::size_t>(rank)}; }
  std::span<const std::int64_t> strides() const { return {steps, static_cast<std::size_t>(rank)}; }
  bool is_row_major() const { return (flags & 0x1U) != 0; }
  bool is_writable() const { return (flags & 0x400U) != 0; }
};

struct Types {
  PyTypeObject* ndarray;
  PyTypeObject* floating;
};

/// Set by `load_types`, when the module is imported.
inline Types types{};

inline void load_types() {
  const auto load = [numpy = nanobind::module_::import_("numpy")](const char* name) {
    return reinterpret_cast<PyTypeObject*>(nanobind::getattr(numpy, name).release().ptr());
  };
  types = {load("ndarray"), load("floating")};
}

/// Null unless the object is a NumPy array.
inline const Array* as_array(PyObject* object) {
  return PyObject_TypeCheck(object, types.ndarray) != 0 ? reinterpret_cast<Array*>(object)
                                                        : nullptr;
}

}  // namespace ly::bindings::numpy
