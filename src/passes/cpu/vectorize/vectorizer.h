#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "analysis/positions.h"
#include "analysis/shapes.h"
#include "ir/rewriter.h"
#include "support/machine.h"

namespace ly::passes {

/// Turns `lanes` loops into vector code. A varying value maps to a vector; a uniform or linear one
/// maps to a scalar, which is its lane 0.
///
/// `mask_` says which lanes are active. Code that is not pure runs only when some lane is.
class Vectorizer : public ir::Rewriter {
 public:
  Vectorizer(const ir::Kernel& kernel, const MachineModel& machine);

  /// In place of `run`.
  ir::Kernel run_with_vector_calls();

 private:
  using Value = ir::Value;
  using Values = ir::Values;

  // values.cpp
  void rewrite(Value v) override;
  void widen(Value v);
  void widen_operation(Value v);
  ir::Type vector_of(Scalar scalar) const { return {scalar, lanes_}; }
  Value splat(Value scalar);
  Value iota(Scalar type, std::int64_t stride);
  /// An old value as a vector.
  Value wide(Value v);
  /// An old value in the form that the old value `like` has.
  Value shaped_as(Value like, Value v);
  Value any(Value mask);
  /// Whether an old value holds in a lane of `mask_`.
  Value in_some_lane(Value condition);
  /// `chosen` in the lanes of `mask`, and `rest` in the others.
  Value blend(Value mask, Value chosen, Value rest);
  bool keeps_outside(Value mask, Value chosen, Value rest, int depth = 0) const;
  Value rotate(Value vector, int by);
  void fail_in_first_lane(Value v);
  /// Runs an instruction as scalar code for each active lane in turn.
  void per_lane(Value v);
  /// The same for a block. Gives a vector for each old value that is `wanted`.
  Values in_each_lane(const ir::Block& block, const Values& wanted);

  // control.cpp
  void widen_lanes(const ir::Inst& loop);
  void emit_groups(const ir::Inst& loop, Value begin, Value end, Value step, bool masked);
  void run_under(Value mask, const ir::Block& block);
  Values run_arm(Value mask, const ir::Inst& branch, bool holds);
  Values run_rare_arm(const ir::Inst& branch);
  void widen_if(const ir::Inst& branch);
  void widen_loop(Value v);
  Values widen_divergent_loop(const ir::Inst& loop, Value entering);
  void widen_exclusive(const ir::Inst& exclusive);

  // calls.cpp
  struct VectorFunction {
    std::size_t source;
    int lanes;
    std::size_t task;  // The first that calls it.
  };
  void widen_call(Value v);
  void define_vector_function(std::size_t position);
  std::set<Value> vector_calls_;
  std::vector<VectorFunction> vector_functions_;  // They follow the old kernel's functions.

  // memory.cpp
  void widen_access(Value v);
  Values emit_access(const ir::Inst& access, Value offset, std::int64_t stride,
                     std::uint8_t flags = 0);
  Values read_in_runs(const ir::Inst& read, std::int64_t stride);
  bool widen_non_temporal_write(const ir::Inst& write);
  bool widen_counter(Value v);
  bool widen_conflict_free_update(const ir::Inst& update);
  bool widen_common_update(Value v);
  void widen_variable_access(Value v);
  void widen_accumulate(const ir::Inst& inst);
  void widen_enqueue(Value v);
  void note(ir::Remark::Kind kind, const ir::Inst& inst);

  const MachineModel& machine_;
  analysis::Shapes shapes_;
  analysis::Positions positions_;
  ir::ValueMap<std::uint32_t> uses_;
  std::size_t task_ = 0;
  int lanes_ = 1;
  Value bypasses_caches_;  // Whether the loop's `NonTemporal` writes should.
  analysis::Span masked_;  // The block that `mask_` is for.
  Value mask_;             // Nothing while scalar code is emitted.
  std::map<Value, std::pair<Value, Value>> arms_;  // What each new result of an `if` may be.
  std::set<Value> columns_;                        // Of queues, which all lanes share.
  std::map<Value, Value> variables_;  // The vector for each old variable or accumulator.
};

}  // namespace ly::passes
