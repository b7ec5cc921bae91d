#pragma once

#include <string>

#include "codegen/grid.h"
#include "ir/kernel.h"

namespace ly::codegen {

/// Writes each task of grid IR as a GLSL compute shader, shown as the stage "glsl", and returns
/// what the Vulkan or the OpenGL device loads. Throws `Error` for what the target cannot do.
std::string emit_shader(const ir::Kernel& kernel, const GridInfo& grid, const GridOptions& options);

}  // namespace ly::codegen
