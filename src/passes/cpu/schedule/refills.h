#pragma once

// Where iterations part ways, as at a loop that each leaves at its own time, lanes fall idle. To
// refill them, the body is cut into stages at that construct. A batch of iterations goes through
// one stage after another, and waits between them in queues.

#include <cstdint>
#include <map>
#include <set>

#include "analysis/loop_summary.h"

namespace ly::passes {

/// What an iteration still needs at the start of a stage.
struct Stop {
  ir::Values columns;  ///< It takes these through the queue.
  ir::Values remade;   ///< These are the same for a whole stage, and are computed again, in order.
};

/// The stages of a parallel loop whose lanes run along `index`.
class Refills {
 public:
  Refills(analysis::LoopSummary& loop, ir::Value index);

  /// Whether a value is the same for all iterations of a row that are in one stage.
  bool is_shared(ir::Value v) const { return !differing_.contains(v); }
  /// Whether no variable lives across a construct's edge. Each lane has its own.
  bool may_cut(ir::Value construct) const;

  /// Finds the stops, for constructs that include all those around them.
  void cut_at(const std::set<ir::Value>& constructs);
  const Stop& before(const ir::Block& region) const { return entries_.at(&region); }
  const Stop& after(ir::Value construct) const { return exits_.at(construct); }
  /// Of one row of each queue.
  std::int64_t bytes() const { return bytes_; }

 private:
  using Needs = std::set<ir::Value>;

  Needs find_stops(const ir::Block& block, Needs later, const std::set<ir::Value>& constructs);
  Stop stop_for(const Needs& needs);
  void note_use(ir::Value v, Needs& needs) const;
  void note_uses(ir::Value v, Needs& needs) const;

  analysis::LoopSummary& loop_;
  const ir::Kernel& k_;
  std::set<ir::Value> differing_;
  std::set<ir::Value> variables_;
  std::map<const ir::Block*, Stop> entries_;
  std::map<ir::Value, Stop> exits_;
  std::int64_t bytes_ = 0;
};

}  // namespace ly::passes
