#pragma once

// The cost model's choice of lanes along `for` loops.

#include <map>

#include "passes/cpu/schedule/lane_costs.h"

namespace ly::passes {

using LoopSchedules = std::map<ir::Value, LoopSchedule>;

LoopSchedules choose_serial_lanes(TaskAnalysis& task, const LaneCosts& costs);

/// Empty if the parallel loop makes better use of lanes along `index`, which is nothing if it is to
/// be scalar.
LoopSchedules choose_inner_lanes(TaskAnalysis& task, const LaneCosts& costs, ir::Value index);

}  // namespace ly::passes
