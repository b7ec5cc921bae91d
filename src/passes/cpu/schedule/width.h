#pragma once

#include "analysis/lockstep.h"
#include "analysis/loop_summary.h"
#include "support/machine.h"

namespace ly::passes {

/// Of the type of float that a block mostly computes with.
int lanes_in_register(const ir::Kernel& kernel, const ir::Block& block,
                      const MachineModel& machine);

/// How many lanes a loop should run along `index`. Each value then takes several registers, whose
/// instructions fill the time that a chain of dependent ones would spend waiting. Against that
/// stand the registers that there are, lanes that idle, and the time to compile.
int lanes_for(analysis::LoopSummary& loop, const analysis::LockstepPlan& plan, ir::Value index,
              const MachineModel& machine);

}  // namespace ly::passes
