#pragma once

#include <functional>
#include <string_view>

#include "ir/kernel.h"
#include "passes/target.h"

namespace ly::passes {

/// Sees the kernel after each pass, by the pass's name, and at the end of each stage.
using Observer = std::function<void(std::string_view step, const ir::Kernel& kernel)>;

/// Takes frontend IR to the deep IR that the CPU code generator reads.
void lower_for_cpu(ir::Kernel& kernel, const Target& target, const Observer& observe);

}  // namespace ly::passes
