#pragma once

// The cost model's choices for lanes that are rows, where each row is a recurrence.

#include "passes/cpu/schedule/lane_costs.h"

namespace ly::passes {

/// Gives lanes to the nests that are a `Wavefront`, and that would otherwise be scalar.
void choose_wavefronts(TaskAnalysis& task, const LaneCosts& costs, TaskSchedule& schedule);

/// Sets the `block` of a loop with lanes, and may lower their number for it.
void choose_block(TaskAnalysis& task, const LaneCosts& costs, ir::Value loop,
                  LoopSchedule& schedule);

}  // namespace ly::passes
