#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/cpu/compile.h"

namespace ly::codegen {

/// The machine code from an address up to that of the next span.
struct CodeSpan {
  std::uintptr_t begin = 0;
  ir::Value instruction;  ///< Of deep IR. Nothing where no code is, or none that has a source.
};

/// For a part that was compiled whole with `maps_code`, and loaded so that its first task runs at
/// `entry`.
std::vector<CodeSpan> map_code(const std::string& object, const Part& part, RunFunction entry);

}  // namespace ly::codegen
