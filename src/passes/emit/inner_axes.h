#pragma once

#include <map>

#include "ir/kernel.h"

namespace ly::passes {

/// Makes inner loops of some axes of parallel loops, which have a bit each. A loop that loses all
/// its axes keeps one iteration. One over active cells must lose all, and then tests each cell.
void move_axes_inside(ir::Kernel& kernel, const std::map<ir::Value, unsigned>& axes_by_loop);

}  // namespace ly::passes
