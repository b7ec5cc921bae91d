#pragma once

#include "ir/kernel.h"

namespace ly::passes {

/// Sorts each list of active cells once it is built, so that a loop's order follows from which
/// cells are active, and not from the order in which they got their blocks. Needs: layouts lowered.
void sort_lists(ir::Kernel& kernel);

}  // namespace ly::passes
