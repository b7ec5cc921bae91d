#pragma once

#include <string>
#include <vector>

#include "export/export.h"
#include "export/runtime/liangyi_tables.h"
#include "support/kernel_abi.h"

namespace ly::exporting {

struct Variant {
  int allows = 0;      ///< Of `LY_WIDE`, `LY_STRIDED` and `LY_OVERLAPPING`.
  std::string prefix;  ///< Of the symbols of its tasks.
  KernelInfo info{};
};

struct CompiledEntry {
  const Entry* entry = nullptr;
  std::vector<driver::ArrayParameter> arrays{};
  std::vector<int> packed_axes{};  ///< For each array, unless a variant allows `LY_STRIDED`.
  std::vector<Variant> variants{};
};

struct Compiled {
  std::vector<CompiledEntry> entries;
  std::string cpu;                    ///< Empty for source.
  std::vector<std::string> features;  ///< To test for, by the names of `__builtin_cpu_supports`.
};

std::string c_header(const Compiled& compiled, const Options& options);
/// Describes each kernel to the runtime, and defines the header's functions.
std::string c_tables(const Compiled& compiled, const Options& options);

}  // namespace ly::exporting
