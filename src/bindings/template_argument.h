#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory_resource>
#include <string>
#include <vector>

namespace ly::bindings {

/// Words that are equal for two calls of a kernel exactly when they may share a specialisation.
struct SpecializationKey {
  explicit SpecializationKey(std::pmr::memory_resource& memory)
      : words(&memory), identities(&memory) {}

  std::pmr::vector<std::uint64_t> words;
  /// Objects whose addresses are among the words. A specialisation must not outlive any of them.
  std::pmr::vector<PyObject*> identities;

  void add_identity(PyObject* object);
  /// Keys a value by its type and equality, through the one object that stands for it in `known`.
  void add_value(PyObject* value, nanobind::handle known);
  /// Keys a template argument: a number or a string by type and value, a tuple by its items, and a
  /// field, a function or a `data_oriented` object by identity.
  void add_template(PyObject* value, const std::string& name, nanobind::handle known);
};

}  // namespace ly::bindings
