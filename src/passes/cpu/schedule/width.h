#pragma once

#include "analysis/lockstep.h"
#include "analysis/loop_summary.h"

namespace ly::analysis {

constexpr int kMostLanes = 64;

/// How many lanes a loop should run along `index`. Each value then takes several registers, whose
/// instructions fill the time that a chain of dependent ones would spend waiting. Against that
/// stand the registers that there are, lanes that idle, and the time to compile.
int lanes_for(LoopSummary& loop, const LockstepPlan& plan, ir::Value index, int vector_bits);

}  // namespace ly::analysis
