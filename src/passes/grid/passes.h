#pragma once

// The passes that only GPUs need, each in a file of its name. grid_pipeline.cpp gives their order.

#include <set>
#include <vector>

#include "ir/kernel.h"
#include "support/grid_abi.h"

namespace ly::passes {

/// The slots of the array arguments whose old contents cannot matter. Takes shallow IR.
std::set<int> overwritten_slots(const ir::Kernel& kernel);

/// Turns each parallel loop into a `grid` whose threads stride over it, and gives the shape of each
/// task's launch, by the task's number. Needs: offloaded. Leaves variables to promote.
std::vector<GridTask> map_to_grid(ir::Kernel& kernel, const GridTarget& target);

/// Replaces each `active_lanes` by the lanes that reach it. Needs: mapped to the grid.
void track_lanes(ir::Kernel& kernel, const std::vector<GridTask>& tasks, int warp_size);

/// Turns `print` and `fail` into records in a buffer, and returns its slot, or -1 if there are
/// none. The next slot is for the kernel's tag. Needs: addresses not yet lowered.
int lower_reports(ir::Kernel& kernel);

}  // namespace ly::passes
