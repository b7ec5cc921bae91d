#pragma once

#include <map>
#include <string>

#include "analysis/lockstep.h"
#include "analysis/loop_summary.h"

namespace ly::analysis {

struct VectorUnit {
  int bits = 256;
  int forced_lanes = 0;
};

/// A loop whose iterations are lanes, or a parallel loop whose iterations are not.
struct LoopChoice {
  LockstepPlan plan;
  int lanes = 1;
  std::size_t axis = 0;  ///< The index that runs across the lanes.
  std::string why_scalar;
  /// For a `for`: each instruction that folds a value into a carried one, and which one that is.
  std::map<ir::Value, std::size_t> reductions;
};

using LoopChoices = std::map<ir::Value, LoopChoice>;

/// Chooses where a task's lanes run: along an axis of its parallel loop, or along the independent
/// serial loops that are contiguous in memory. A parallel loop always gets an entry.
LoopChoices choose_lanes(Facts& facts, const ir::Block& task, VectorUnit unit);

}  // namespace ly::analysis
