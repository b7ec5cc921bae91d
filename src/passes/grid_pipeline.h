#pragma once

#include "passes/pipeline.h"
#include "support/grid_abi.h"

namespace ly::passes {

/// Takes frontend IR to the deep IR that a GPU's emitter reads: scalar code, in which task `k` is
/// the `k`th of the body. Throws `Error` for what the device lacks.
GridInfo lower_for_grid(ir::Kernel& kernel, const GridTarget& target, const Observer& observe);

}  // namespace ly::passes
