#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "autodiff/activity.h"
#include "ir/rewriter.h"

namespace ly::autodiff {

/// The instructions that must run again, and the carried values that must be known.
using Needs = ir::ValueMap<bool>;

/// What reverse mode will have to do for a prepared kernel.
class ReversePlan {
 public:
  /// Throws for an update that destroys what its own gradient needs.
  ReversePlan(const ir::Kernel& kernel, const Problem& problem);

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

  /// Whether the iterations of a parallel loop lean on running in order, as short ones do.
  bool leans_on_order(ir::Value loop) const;
  /// Whether every iteration of the parallel loop around a store, if any, has the same element.
  bool is_contended(ir::Value store) const;

  /// The active reads in a serial loop that give one value in all its iterations.
  ir::Values fixed_reads(ir::Value loop) const;

  /// What undoing the body of a loop needs from within it, or for no loop the whole kernel. With
  /// `in_place`, also the loops over active cells, and each construct around what is needed. Throws
  /// if something cannot run again.
  Needs needs(ir::Value loop = {}, bool in_place = false) const;

 private:
  bool find_work(const ir::Block& block);
  ir::Values read_by_undoing(ir::Value v) const;
  bool stores_once(ir::Value store) const;
  void find_entangled_arrays();
  bool may_be_written(const ir::Inst& read, const std::set<std::int64_t>& written) const;
  bool is_sum(const ir::Block& body, ir::Value param, ir::Value yielded) const;
  void require_repeatable(ir::Value v) const;

  const ir::Kernel& k_;
  ir::ValueMap<std::uint32_t> uses_;
  ir::ValueMap<bool> has_work_;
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
