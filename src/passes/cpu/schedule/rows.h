#pragma once

#include <functional>
#include <optional>
#include <set>

#include "passes/cpu/schedule/non_temporal.h"
#include "passes/cpu/schedule/task_analysis.h"

namespace ly::passes {

/// Emits the innermost axis of a scheduled loop, in all its versions: with lanes, unrolled, peeled
/// up to a cache line, and for when a test of independence fails. One run of that axis is a row.
class Rows {
 public:
  /// Emits an iteration, for an index. It is called once for each copy of the body.
  using EmitIteration = std::function<void(ir::Value index, bool in_lanes)>;

  /// Emits the tests, which all rows share. `iterations`, an i64, counts those of the whole task.
  Rows(ir::Builder& b, MapValue map, TaskAnalysis& task, ir::Value loop,
       const LoopSchedule& schedule, ir::Value iterations);

  bool is_non_temporal(ir::Value store) const { return stores_ && stores_->covers(store); }

  /// While a wavefront's lanes are emitted, the number of the lane. Otherwise nothing.
  ir::Value lane_in_wavefront() const { return lane_; }

  void emit(ir::Value begin, ir::Value end, const EmitIteration& emit_iteration);

 private:
  struct Row {
    ir::Value begin;
    ir::Value end;
    const EmitIteration& emit_iteration;
  };

  /// The map, but for one value.
  MapValue map_with(ir::Value from, ir::Value to) const;
  /// An i64.
  ir::Value length_of(const Row& row, ir::Value from);
  /// At most `count`, an i64, iterations on.
  ir::Value advanced(const Row& row, ir::Value from, ir::Value count);
  void emit_vector(const Row& row);
  void emit_wavefront(const Row& row);
  void emit_scalar(const Row& row, int unroll);
  void emit_lanes(const Row& row, ir::Value in_lockstep);
  void emit_with_fallback(const Row& row, ir::Value in_lockstep);
  void emit_in_stretches(const Row& row, ir::Value peeled);

  ir::Builder& b_;
  MapValue map_;
  ir::Value loop_;
  ir::Value index_;
  const LoopSchedule& schedule_;
  bool may_peel_;
  ir::Value tests_hold_;
  ir::Value lane_;
  const std::set<analysis::Test>* group_tests_ = nullptr;
  std::optional<NonTemporalStores> stores_;
  ir::Value bypasses_caches_;
};

}  // namespace ly::passes
