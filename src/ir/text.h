#pragma once

#include <string>
#include <string_view>

#include "ir/kernel.h"

namespace ly::ir {

struct PrintOptions {
  bool lines = true;  ///< End each instruction with `!` and its source line.
};

/// The kernel as text that `parse` reads back. Values are numbered in order of appearance, so equal
/// kernels print alike. Of source locations, only line numbers are kept.
std::string print(const Kernel& kernel, PrintOptions options = {});

/// Reads a kernel exactly as it is written, with no folding, and verifies it. Throws `Error`.
Kernel parse(std::string_view text);

}  // namespace ly::ir
