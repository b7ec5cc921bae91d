#pragma once

// Whether the iterations of a loop may run in lock step, as the lanes of a vector, and what must be
// tested or kept in order for that. It sums up the dependences between all of the loop's accesses.

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "analysis/dependence.h"
#include "analysis/loop_summary.h"

namespace ly::analysis {

/// Who else updates the element of an atomic.
enum class Contention : std::uint8_t {
  none,       ///< No other iteration.
  reduction,  ///< All iterations, at one address, with one operation and nothing else.
  scatter,    ///< Any iteration, with one operation and nothing else.
  unknown,
};

/// How a loop's iterations can run in lock step and still appear to run one after another.
struct LockstepPlan {
  ir::Tier tier = ir::Tier::independent;
  std::string reason;
  ir::Tier tier_of_memory = ir::Tier::independent;  ///< What it would be if nothing printed.
  /// Must all hold at launch. Otherwise the loop runs one iteration at a time.
  std::set<Test> tests;
  /// For each entry, lanes on which all of its values agree must take turns from there on.
  std::set<ir::Values> keys;
  /// Effects that wait for the end of the iteration, and are then committed a lane at a time.
  std::set<ir::Value> deferred;
  /// For each atomic. These hold even when the loop is left scalar, as long as `tests` are heeded.
  std::map<ir::Value, Contention> contention;
  /// Scatters whose lanes need not take turns: each has an element of its own, or all share one.
  std::set<ir::Value> conflict_free;
  /// The writes whose elements no other iteration writes, as long as `tests` are heeded.
  std::set<ir::Value> uncontended;
};

/// Takes the first tier that applies to each set of accesses that can meet; the loop gets the last.
/// `may_interleave` says that the iterations have no order anyway.
LockstepPlan plan_lockstep(LoopSummary& loop, bool may_interleave = false);

}  // namespace ly::analysis
