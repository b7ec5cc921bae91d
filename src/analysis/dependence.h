#pragma once

// The test of dependence between two accesses in one loop. A loop's iterations may be lanes, or run
// on different threads, as far as it finds none between them.

#include <cstdint>

#include "analysis/inequalities.h"
#include "analysis/loop_summary.h"

namespace ly::analysis {

/// Whether two accesses to one array can reach the same element.
struct Dependence {
  enum class Kind : std::uint8_t {
    never,
    same_iteration,  ///< Only within one iteration.
    unless_test,     ///< Not from two iterations, as long as `test` holds.
    possible,
  };

  Kind kind = Kind::possible;
  Test test;
  /// The test asks that two stretches which move with the loop lie apart, as with `a[i]` and
  /// `a[i + k]`. Unlike a test of two frames or of a row's length, it may well fail.
  bool test_may_fail = false;
};

Dependence dependence(LoopSummary& loop, const Site& first, const Site& second);

}  // namespace ly::analysis
