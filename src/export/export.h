#pragma once

// Kernels as files that a C program builds with. runtime/ has their runtime, which is C.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "driver/kernel_draft.h"

namespace ly::exporting {

/// What a call must find for one axis. Axes of one name must agree.
struct Extent {
  std::int64_t fixed = -1;
  std::string name;
};

/// A parameter or a result.
struct Parameter {
  std::string name;
  Scalar type = Scalar::none;
  int entries = 0;  ///< Of a vector or a matrix that is passed by value; 0 for a scalar.
  int slot = -1;    ///< The first, unless it is an array. A result counts among the results.
  std::vector<Extent> extents{};  ///< Of an array, without the axes of an element.

  bool is_array() const { return slot < 0; }
};

/// One C function.
struct Entry {
  std::string name;
  std::string documentation;
  driver::KernelDraft* draft = nullptr;
  std::vector<Parameter> parameters{};
  std::vector<Parameter> results{};
};

struct Options {
  std::string name;
  bool as_source = false;
  std::string cpu = "native";
  std::string system = "native";
  bool one_thread = false;
  bool fast_math = true;
};

/// The contents of each file, by its name: a header, the tables, the code and the runtime.
std::map<std::string, std::string> export_kernels(const std::vector<Entry>& entries,
                                                  const Options& options);

}  // namespace ly::exporting
