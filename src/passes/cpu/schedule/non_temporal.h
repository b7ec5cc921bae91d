#pragma once

#include <cstdint>
#include <set>

#include "analysis/loop_summary.h"
#include "passes/emit/polynomial_value.h"
#include "support/machine.h"

namespace ly::passes {

/// The stores of a loop that fill an array from end to end, when nothing in the task reads it.
/// Once the loop moves more than the caches hold, such a store is best sent straight to memory: an
/// ordinary one first fetches the line that it is about to overwrite.
class NonTemporalStores {
 public:
  /// Lanes run along `axis`.
  NonTemporalStores(analysis::LoopSummary& loop, std::size_t axis, const analysis::Effects& task,
                    const MachineModel& machine);

  bool covers(ir::Value store) const { return stores_.contains(store); }

  /// False if there are none, or if all of the loop's arrays are known to fit the caches.
  bool may_pay() const;
  /// Whether so many iterations, an i64, move well over what the caches hold.
  ir::Value outgrow_caches(ir::Builder& b, ir::Value iterations);

  /// How many iterations come before the first whose store starts a cache line, as an i64. `map`
  /// must give the first iteration's value of the index.
  ir::Value iterations_before_line(ir::Builder& b, const MapValue& map);

 private:
  bool fills(const analysis::Site& site);

  /// Up to here a part of the stored data is still cached when the next loop wants it.
  std::int64_t limit() const { return machine_.cache_bytes + machine_.cache_bytes / 2; }

  analysis::LoopSummary& loop_;
  const MachineModel& machine_;
  ir::Value index_;
  std::set<ir::Value> stores_;
};

}  // namespace ly::passes
