#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/loop_summary.h"

namespace ly::passes {

/// Two loops whose iterations depend on others only at fixed distances, as in dynamic programming.
/// The rows can then be lanes, if each runs some columns behind the one before it.
struct Wavefront {
  /// From an iteration to a later one, in another row, that reaches the same element.
  struct Distance {
    std::int64_t rows;
    std::int64_t columns;
  };

  ir::Value columns;  ///< The inner loop.
  std::vector<Distance> distances{};

  /// How far a row must lag, if rows take `block` columns at a time.
  std::int64_t least_lag(int block) const;
};

/// `rows` is a `for`.
std::optional<Wavefront> find_wavefront(analysis::LoopSummary& rows);

/// Whether an innermost loop moves along memory that lanes cut across. Several of its iterations
/// can then share their accesses.
bool runs_across_lanes(analysis::LoopSummary& lanes, ir::Value lane_index, ir::Value loop);

}  // namespace ly::passes
