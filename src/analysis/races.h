#pragma once

// Iterations of a long parallel loop run on several threads, so a program that is right does not
// depend on how they interleave. Lock step is one more interleaving, but it makes a collision of
// neighbouring iterations certain where threads make it rare. These are the uses of an array in
// which that costs a program that does race no more than threads do.

#include <optional>
#include <vector>

#include "analysis/loop_summary.h"

namespace ly::analysis {

/// Nothing unless the accesses may interleave freely. Otherwise the values, if any, on which lanes
/// must differ for that.
std::optional<ir::Values> key_for_interleaving(LoopSummary& loop,
                                               const std::vector<const Site*>& sites);

}  // namespace ly::analysis
