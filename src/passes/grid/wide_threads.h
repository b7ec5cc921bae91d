#pragma once

#include "analysis/lockstep.h"

namespace ly::passes {

/// How many neighbouring iterations a thread should take, so that each of its accesses moves up to
/// 16 aligned bytes. More than 1 only for a short, straight body whose iterations are independent.
int iterations_per_thread(const analysis::LoopSummary& loop, const analysis::LockstepPlan& plan);

}  // namespace ly::passes
