#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "analysis/lockstep.h"
#include "ir/rewriter.h"

namespace ly::passes {

/// A rewriter that makes the effects of lanes happen in the order of their iterations, wherever a
/// `LockstepPlan` says that the order could be seen.
class LaneOrderer : public ir::Rewriter {
 protected:
  explicit LaneOrderer(const ir::Kernel& kernel) : Rewriter(kernel), facts_(kernel) {}

  /// Rewrites a loop's body, with the plan's keys and deferred effects.
  void rewrite_in_lanes(const ir::Block& body, const analysis::LockstepPlan& plan);
  /// If an effect must wait for the end of the iteration, keeps its operands until then.
  bool defer(ir::Value effect);
  /// The last word on a deferred effect of the old kernel, before `effect` is emitted for it.
  virtual ir::Inst commit(ir::Value source, ir::Inst effect) = 0;
  /// Has the lanes take turns at an update, at the end of the open block.
  void scatter(ir::Inst update) { scatters_.back().push_back(std::move(update)); }

  ir::Values rewrite_body(const ir::Block& block) override;

  analysis::Facts facts_;

 private:
  struct Deferred {
    ir::Value effect;
    ir::Value is_due;
    ir::Values operands;  // Variables.
  };

  void in_order(const std::function<void()>& emit);
  void commit_deferred();
  ir::Values emit_rest(const ir::Block& block, std::span<const ir::Value> rest);

  std::multimap<std::uint32_t, const ir::Values*> keys_;  // By position.
  std::map<std::uint32_t, Deferred> deferred_;            // By position.
  std::vector<std::vector<ir::Inst>> scatters_;           // Awaiting the end of each open block.
};

}  // namespace ly::passes
