#pragma once

#include <string>
#include <vector>

#include "export/export.h"
#include "support/kernel_abi.h"

namespace ly::exporting {

/// What a call's arrays may need of a variant. liangyi_tables.h has the same bits.
enum Need : std::uint8_t { kWide = 1, kStrided = 2, kOverlapping = 4 };

struct Variant {
  int allows = 0;
  std::string prefix;  ///< Of the symbols of its tasks.
  KernelInfo info{};
};

struct CompiledEntry {
  const Entry* entry = nullptr;
  std::vector<driver::ArrayParameter> arrays{};
  std::vector<int> packed_axes{};  ///< For each array, unless a variant allows `kStrided`.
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
