#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "analysis/loop_summary.h"

namespace ly::passes {

/// Where an index lies: from `low` to `high` past a weighted sum of anchors. An anchor is one of
/// the loop's own coordinates, or a value that the loop does not change.
struct Window {
  std::map<ir::Value, std::int64_t> anchors;
  std::int64_t low = 0;
  std::int64_t high = 0;

  bool operator==(const Window&) const = default;
};

/// The hints of `ti.assume_in_range` that a window rests on, each with where its value must lie.
using Assumptions = std::map<ir::Value, Window>;

/// Nothing if the index may be anywhere, or its window is too wide for a copy of it to pay.
std::optional<Window> window_of(analysis::LoopSummary& loop, ir::Value index,
                                Assumptions& assumptions);

/// The least window that holds both, under the same condition.
std::optional<Window> join(const Window& a, const Window& b);

}  // namespace ly::passes
