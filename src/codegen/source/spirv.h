#pragma once

#include <string>

namespace ly::codegen {

/// Compiles a GLSL compute shader for Vulkan 1.2, in which `min` and `max` ignore NaN. Calls may
/// overlap.
std::string compile_to_spirv(const std::string& glsl);

}  // namespace ly::codegen
