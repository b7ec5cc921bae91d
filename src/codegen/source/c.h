#pragma once

#include <string>
#include <vector>

#include "ir/kernel.h"

namespace ly::codegen {

struct CKernel {
  /// From `passes::lower_for_cpu` with one lane.
  const ir::Kernel* kernel = nullptr;
  /// Starts the name of each function. It must be empty or an identifier.
  std::string prefix;
};

struct COptions {
  bool has_fma = false;     ///< `fma` is an instruction, and not a slow routine.
  bool one_thread = false;  ///< Use no atomics, which are the only extension to C99.
  bool is_static = false;   ///< Keep the tasks' functions inside the translation unit.
};

/// One translation unit, in C99 and C++ alike, that follows support/kernel_abi.h. For task number
/// `k` of a kernel's body it defines `<prefix>run<k>` and, unless the task is serial,
/// `<prefix>measure<k>`. `Host` is `struct ly_host`. Build it without floating-point contraction or
/// fast maths.
std::string write_c(const std::vector<CKernel>& kernels, const COptions& options);

}  // namespace ly::codegen
