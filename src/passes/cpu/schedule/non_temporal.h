#pragma once

#include <cstdint>
#include <set>

#include "analysis/loop_summary.h"
#include "passes/emit/polynomial_value.h"

namespace ly::passes {

/// The stores of a loop that fill an array from end to end, when nothing in the task reads it.
/// Once the loop moves more than the caches hold, such a store is best sent straight to memory: an
/// ordinary one first fetches the line that it is about to overwrite.
class StreamedStores {
 public:
  /// `index` is the one that lanes run along.
  StreamedStores(analysis::LoopSummary loop, ir::Value index, const analysis::Effects& task);

  bool covers(ir::Value store) const { return stores_.contains(store); }

  /// Whether so many iterations, an i64, move well over `cache_bytes`.
  ir::Value outgrow(ir::Builder& b, ir::Value iterations, std::int64_t cache_bytes);

  /// How many iterations come before the first whose store starts a cache line, as an i64. `map`
  /// must give the first iteration's value of the index.
  ir::Value iterations_before_line(ir::Builder& b, const MapValue& map);

 private:
  bool fills(const analysis::Site& site);

  analysis::LoopSummary loop_;
  ir::Value index_;
  std::set<ir::Value> stores_;
};

}  // namespace ly::passes
