#pragma once

#include <optional>

#include "passes/cpu/schedule/task_analysis.h"

namespace ly::passes {

/// The parallel loop's schedule if tiles pay. If they do not, although rows share what they read,
/// adds the reason to `notes`.
std::optional<LoopSchedule> choose_tile(TaskAnalysis& task, Notes& notes);

/// Makes axes of a parallel loop of the independent loops that are all of its body, wherever that
/// gives it tiles. A product of matrices is often written so.
void widen_nests_for_tiles(ir::Kernel& kernel, const Target& target);

}  // namespace ly::passes
