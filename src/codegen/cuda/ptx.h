#pragma once

#include <string>

#include "codegen/grid.h"

namespace ly::codegen {

/// Translates a kernel that `lower_for_grid` has lowered to PTX, which the driver assembles.
std::string emit_ptx(const ir::Kernel& kernel, const GridInfo& grid, const GridOptions& options);

}  // namespace ly::codegen
