#pragma once

#include "analysis/lockstep.h"

namespace ly::passes {

/// Whether a parallel loop's results could depend on how its threads interleave, even when each
/// fixed part of it sums floats into a copy of its own.
bool depends_on_timing(const analysis::LoopSummary& loop, const analysis::LockstepPlan& plan);

}  // namespace ly::passes
