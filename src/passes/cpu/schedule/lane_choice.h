#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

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
  /// An outer axis of which several rows should take turns at each group of lanes, because they
  /// share cache lines.
  std::optional<std::size_t> strip_axis;
  /// For when the plan's tests fail: others, under which one group of lanes may still run together.
  /// In them the loop's own value stands for the group's first index.
  std::optional<std::set<Test>> group_tests;
  /// For a `for`: how each carried value is combined.
  std::vector<Combine> reductions;
};

using LoopChoices = std::map<ir::Value, LoopChoice>;

/// Chooses where a task's lanes run: along an axis of its parallel loop, or along the independent
/// serial loops that are contiguous in memory. A parallel loop always gets an entry.
LoopChoices choose_lanes(Facts& facts, const ir::Block& task, VectorUnit unit);

}  // namespace ly::analysis
