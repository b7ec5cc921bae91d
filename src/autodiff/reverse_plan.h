#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "autodiff/activity.h"
#include "autodiff/hazards.h"
#include "ir/rewriter.h"

namespace ly::autodiff {

/// The instructions that must run again, and the carried values that must be known.
using Needs = ir::ValueMap<bool>;

/// What reverse mode will have to do for a prepared kernel.
class ReversePlan {
 public:
  /// Throws for an update that destroys what its own gradient needs. `is_traced` says which reads,
  /// should they be needed, come from a trace.
  ReversePlan(const ir::Kernel& kernel, const Problem& problem,
              std::function<bool(ir::Value)> is_traced = {});

  const Activity active;

  /// Whether an instruction, or any in its regions, takes part in the gradient.
  bool has_work(ir::Value v) const { return has_work_[v]; }
  /// Whether a loop must run again for its number of iterations to be known.
  bool must_count(ir::Value v) const;
  /// Whether an array is never read, and has each element either stored once or only added to.
  bool is_plain_output(std::int64_t array) const { return !entangled_.contains(array); }
  /// Whether the iterations of a loop may be undone first to last, which suits memory and vector
  /// code.
  bool order_is_free(ir::Value loop) const;

  /// The tests under which the iterations of a counted loop pass no gradient to one another through
  /// memory, or nothing if they may do so anyway.
  std::optional<std::set<analysis::Test>> independence(ir::Value loop) const;
  /// Whether every iteration of the parallel loop around a store, if any, has the same element.
  bool is_contended(ir::Value store) const;

  /// The active reads in a serial loop that give one value in all its iterations.
  ir::Values fixed_reads(ir::Value loop) const;

  /// Whether the partial derivative for operand `k` may be infinite or NaN.
  bool may_be_steep(ir::Value v, std::size_t k) const;

  /// The variables that no loop shares, each with the innermost construct that holds all its uses.
  const std::map<ir::Value, ir::Value>& long_variables() const { return long_variables_; }

  /// What undoing the body of a loop needs from within it, or for no loop the whole kernel. Throws
  /// if something cannot run again.
  Needs needs(ir::Value loop = {}) const;

 private:
  bool find_work(const ir::Block& block);
  ir::Values read_by_undoing(ir::Value v) const;
  bool stores_once(ir::Value store) const;
  void find_entangled_arrays();
  void find_long_variables();
  void find_unbounded_values();
  bool is_traced(ir::Value v) const { return is_traced_ && is_traced_(v); }
  bool is_sum(const ir::Block& body, ir::Value param, ir::Value yielded) const;
  void require_repeatable(ir::Value v) const;

  const ir::Kernel& k_;
  ir::ValueMap<std::uint32_t> uses_;
  std::function<bool(ir::Value)> is_traced_;
  mutable Hazards hazards_;
  ir::ValueMap<bool> has_work_;
  ir::ValueMap<bool> is_unbounded_;
  std::map<ir::Value, ir::Value> long_variables_;
  std::set<std::int64_t> entangled_;
};

/// A warning for each needed read whose element the kernel is seen to write afterwards.
std::vector<Note> find_overwrites(const ReversePlan& plan, const Needs& needs);

/// Copies only what is needed, and so nothing that changes memory. Any other value is undefined.
class Replayer : public ir::Rewriter {
 public:
  Replayer(const ir::Kernel& kernel, const Needs* needs) : Rewriter(kernel), needs_(needs) {}

 protected:
  void rewrite(ir::Value v) override;
  void rewrite_function(std::size_t index) override;
  bool is_needed(ir::Value v) const { return needs_ == nullptr || (*needs_)[v]; }

  const Needs* needs_;  ///< Null to copy everything.
};

}  // namespace ly::autodiff
