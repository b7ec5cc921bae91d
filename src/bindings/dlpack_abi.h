#pragma once

// The structures of the DLPack standard, version 1.

#include <Python.h>

#include <cstddef>
#include <cstdint>

#include "support/scalar.h"

namespace ly::bindings::dlpack {

struct Tensor {
  std::byte* data;
  std::int32_t device_type;
  std::int32_t device_id;
  std::int32_t rank;
  std::uint8_t type_code;
  std::uint8_t bits;
  std::uint16_t lanes;
  const std::int64_t* shape;
  const std::int64_t* strides;  ///< In elements; null for row-major.
  std::uint64_t byte_offset;

  /// Ordinary memory, or memory that CUDA or ROCm has pinned.
  bool is_on_host() const { return device_type == 1 || device_type == 3 || device_type == 11; }

  /// A CUDA device's memory, or memory that CUDA manages.
  bool is_on_cuda() const { return device_type == 2 || device_type == 13; }

  bool is_complex() const { return type_code == 5 && lanes == 1 && (bits == 64 || bits == 128); }

  /// `none` for a type that kernels lack.
  Scalar scalar() const {
    enum : std::uint8_t { kInt = 0, kUnsigned = 1, kFloat = 2, kBool = 6 };
    if (lanes != 1 || (bits != 8 && bits != 16 && bits != 32 && bits != 64)) return Scalar::none;
    if (type_code == kInt || type_code == kUnsigned) return integer_type(bits, type_code == kInt);
    if (type_code == kBool && bits == 8) return Scalar::u1;
    if (type_code != kFloat || bits == 8) return Scalar::none;
    return bits == 16 ? Scalar::f16 : bits == 32 ? Scalar::f32 : Scalar::f64;
  }
};

struct VersionedTensor {
  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  Tensor tensor;

  /// Writes to a copy would be lost, so one counts as read-only.
  bool is_read_only_or_copied() const { return (flags & 3U) != 0; }
};

struct Contents {
  const Tensor* tensor = nullptr;  ///< Null unless it is a DLPack capsule of a known version.
  bool is_read_only = false;
};

/// Looks into a capsule without consuming it, so the capsule still owns the tensor.
inline Contents contents_of(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor") != 0) {
    return {static_cast<const Tensor*>(PyCapsule_GetPointer(capsule, "dltensor"))};
  }
  if (PyCapsule_IsValid(capsule, "dltensor_versioned") == 0) return {};
  const auto* versioned =
      static_cast<const VersionedTensor*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (versioned->major != 1) return {};
  return {&versioned->tensor, versioned->is_read_only_or_copied()};
}

}  // namespace ly::bindings::dlpack
