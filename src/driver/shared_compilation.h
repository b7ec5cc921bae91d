#pragma once

#include <memory>
#include <string>

#include "codegen/cpu/compile.h"

namespace ly::driver {

/// As `codegen::compile_part`, from within a job. For a large part, further jobs help if any of the
/// `threads` are free.
std::string compile_with_help(std::shared_ptr<const ir::Kernel> kernel, const codegen::Part& part,
                              const codegen::CpuOptions& options, int threads);

}  // namespace ly::driver
