#pragma once

#include "analysis/lockstep.h"

namespace ly::passes {

struct ThreadWidth {
  int iterations = 1;
  int head = 0;  ///< Those of a row that come before its first aligned group.
};

/// How many neighbouring iterations a thread should take, so that its accesses can be wide.
ThreadWidth width_of_threads(analysis::LoopSummary& loop, const analysis::LockstepPlan& plan);

}  // namespace ly::passes
