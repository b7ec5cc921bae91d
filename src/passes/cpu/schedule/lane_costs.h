#pragma once

// What the choices of lanes, for the parallel loop and for those within it, have in common.

#include <cstdint>

#include "passes/cpu/schedule/task_analysis.h"

namespace ly::passes {

/// The unit of what an access costs for each lane.
constexpr double kGather = 1;

/// A rival schedule takes the other side of the choice that the cost model is least sure of.
enum class Leaning : std::uint8_t { none, scalar, lanes };

class LaneCosts {
 public:
  LaneCosts(const TaskAnalysis& task, Leaning leaning) : task_(task), leaning_(leaning) {}

  double access_cost(const analysis::Site& site, ir::Value index,
                     analysis::LoopSummary& loop) const;
  /// Of the accesses inside `within`, with lanes along `index`.
  double memory_cost(analysis::LoopSummary& loop, ir::Value index, ir::Value within) const;

  /// The lanes that the user gave a loop, or all loops; 0 for none.
  int asked_of(ir::Value loop) const;
  bool has_own_lanes(ir::Value loop) const;
  int width(analysis::LoopSummary& loop, const analysis::LockstepPlan& plan, ir::Value index) const;

 private:
  const TaskAnalysis& task_;
  Leaning leaning_;
};

/// The lists that an iteration walks once. Those in other loops, such as a cell's, are so short
/// that scalar code spends its time on their ends.
ir::Values own_lists(analysis::LoopSummary& loop);

/// Whether an access follows such a list. Scalar code reads all of them as one stream.
bool is_own_stream(analysis::LoopSummary& loop, const analysis::Site& site);

}  // namespace ly::passes
