#pragma once

// The compiler's side of running tasks band by band; runtime/band_plan.h has the other.

#include <cstdint>
#include <string>

#include "ir/builder.h"
#include "passes/cpu/bands/tracks.h"
#include "passes/cpu/schedule/task_analysis.h"

namespace ly::passes {

/// Why a task's units may not wait, or run out of order between those of other tasks. Empty if
/// they may.
std::string why_unbanded(TaskAnalysis& task, const TaskSchedule& schedule, LaunchValues& launch);

/// See `TaskInfo::bytes_per_iteration`.
std::int64_t bytes_per_iteration(TaskAnalysis& task);

/// Emits the words of the task's `SweepRecord` and `TouchRecord`s, through a builder of the kernel
/// that was analysed. Needs: no reason to be unbanded.
ir::Values emit_sweep(TaskAnalysis& task, const TaskSchedule& schedule, LaunchValues& launch,
                      ir::Builder& b);

}  // namespace ly::passes
