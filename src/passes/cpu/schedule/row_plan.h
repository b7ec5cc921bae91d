#pragma once

#include <optional>
#include <set>

#include "passes/cpu/schedule/lane_choice.h"
#include "passes/cpu/schedule/non_temporal.h"
#include "passes/cpu/schedule/row.h"
#include "passes/target.h"

namespace ly::passes {

/// Emits whether all of the tests hold.
ir::Value tests_hold(ir::Builder& b, const std::set<analysis::Test>& tests, const MapValue& map);

/// What the rows of a loop have in common: its tests, and whether it streams.
class RowPlan {
 public:
  /// Emits those. `task` and `iterations`, an i64, are of the whole task.
  RowPlan(ir::Builder& b, MapValue map, const analysis::LoopSummary& loop,
          const analysis::LoopChoice& choice, const analysis::Effects& task, ir::Value iterations,
          const Target& target);

  /// Whether a store should be marked `Streaming`.
  bool streams(ir::Value store) const { return streams_ && streams_->covers(store); }

  void emit(ir::Value begin, ir::Value end, const EmitIteration& emit_iteration);

 private:
  /// The map, but for one value.
  MapValue map_with(ir::Value from, ir::Value to) const;

  ir::Builder& b_;
  MapValue map_;
  ir::Value loop_;
  ir::Value index_;
  const analysis::LoopChoice& choice_;
  bool is_deterministic_;
  Row row_;
  std::optional<StreamedStores> streams_;
};

}  // namespace ly::passes
