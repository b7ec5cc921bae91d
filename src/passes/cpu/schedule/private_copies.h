#pragma once

#include <map>

#include <vector>

#include "analysis/loop_summary.h"
#include "passes/cpu/schedule/schedule.h"
#include "passes/emit/polynomial_value.h"

namespace ly::passes {

/// The privatized updates of one parallel loop, as targets that the runtime gives each thread a
/// copy of.
class PrivateCopies {
 public:
  /// Adds the targets to `task`, with their slots and arrays to the kernel.
  PrivateCopies(const analysis::LoopSummary& loop, const TaskSchedule& schedule, ir::Builder& b,
                TaskInfo& task);

  /// The array that a scattering atomic should update.
  int array_for(ir::Value atomic) const { return targets_[target_of_.at(atomic)].copy; }

  /// The first byte and the end of each target. An axis with one index for the whole launch, such
  /// as the frame of `grid[f, i, j]`, adds only that slice.
  ir::Values footprints(ir::Builder& b, const MapValue& map) const;

 private:
  struct Target {
    int copy = 0;
    ir::Values fixed_indices;  // Nothing on an axis that the loop ranges over.
  };

  std::vector<Target> targets_;
  std::map<ir::Value, std::size_t> target_of_;
};

}  // namespace ly::passes
