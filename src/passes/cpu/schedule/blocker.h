#pragma once

#include "passes/cpu/schedule/tiler.h"

namespace ly::passes {

/// A rewriter for an inner loop along rows that are lanes. It takes a block of iterations at a time
/// and reads for all of them first, so that each lane's neighbouring elements move together.
class Blocker : public Tiler {
 protected:
  using Tiler::Tiler;

  void emit_in_blocks(ir::Value loop, int block);
  /// The same for a `Wavefront`. Each lane runs `schedule.lag` iterations behind the one before.
  void emit_with_lag(ir::Value loop, const LoopSchedule& schedule, ir::Value lane);

  /// Within a block, emits integer arithmetic with its constant last, which shows later passes
  /// which elements are neighbours. Returns false for all else.
  bool rewrite_in_block(ir::Value v);

 private:
  ir::Values emit_iteration(ir::Value loop, ir::Value index, const ir::Values& carried);
  ir::Values emit_loop(ir::Value begin, ir::Value end, int step, const ir::Values& carried,
                       const std::function<ir::Values(ir::Value, ir::Values)>& emit_body);
  ir::Values emit_block(ir::Value loop, ir::Value first, int block, ir::Values carried);
  void read_early(ir::Value loop, ir::Value index);

  bool is_in_block_ = false;
};

}  // namespace ly::passes
