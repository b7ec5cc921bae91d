#pragma once

// Finds dependences between the iterations of a parallel loop that are certain, where
// analysis/dependence.h finds those that are possible. The first decide a loop's answer, and the
// second only its speed.

#include "analysis/loop_summary.h"

namespace ly::analysis {

struct Recurrence {
  unsigned axes = 0;   ///< A bit for each along which iterations must keep their order.
  bool moves = false;  ///< Some of it is between neighbours, and not through one shared element.
  ir::Values writes;
};

/// A quick test, which spares most loops the rest: is each written array only updated by atomics,
/// or always indexed by all of the loop's indices?
bool is_plainly_independent(const ir::Kernel& kernel, const ir::Inst& loop);

/// Leaves out what means "in any order": a relaxation, which reads neighbours on both sides of what
/// it writes, and stores of one value.
Recurrence recurrence_in(LoopSummary& loop);

}  // namespace ly::analysis
