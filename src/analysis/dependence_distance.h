#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/loop_summary.h"

namespace ly::analysis {

/// The most that a loop's `index` can differ between two iterations in which some of these accesses
/// to one array meet: 2 for `y[i - 1, j]` and `y[i + 1, k]`. Nothing if no axis bounds it.
std::optional<std::int64_t> max_dependence_distance(const LoopSummary& loop,
                                                    const std::vector<const Site*>& sites,
                                                    ir::Value index);

}  // namespace ly::analysis
