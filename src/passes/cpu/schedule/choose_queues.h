#pragma once

// Where queues are expected to pay.

#include <set>

#include "passes/cpu/schedule/task_analysis.h"

namespace ly::passes {

/// Whether a `for` runs along a list and picks entries by a distance, as a search for neighbours
/// does. Other tests, such as `j != i`, tend to pass.
/// Where the test must gather, lanes around the loop do as well, if there can be any.
bool pays_to_sift(TaskAnalysis& task, ir::Value loop, bool may_have_outer_lanes);

/// The constructs of the parallel loop at which to refill lanes.
std::set<ir::Value> choose_refills(TaskAnalysis& task, const LoopSchedule& schedule);

}  // namespace ly::passes
