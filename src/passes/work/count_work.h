#pragma once

#include "ir/kernel.h"
#include "passes/work/plan.h"

namespace ly::passes {

/// Makes a kernel count how often its blocks run, beside all that it did, and returns how its bytes
/// and operations follow from the counts. Takes and leaves shallow IR.
WorkPlan count_work(ir::Kernel& kernel);

}  // namespace ly::passes
