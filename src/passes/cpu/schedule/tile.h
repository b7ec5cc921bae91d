#pragma once

#include <cstdint>
#include <set>

#include "analysis/loop_summary.h"

namespace ly::passes {

/// A nest in which many rows run the same inner loops over partly the same data, as in a product of
/// matrices. Those loops only read, so they can run ahead of the rest of their rows, for several
/// rows at once. Each row's values still pass through the iterations in their order.
struct Tile {
  ir::Value loop;  ///< Over the rows: the parallel loop, or a `for` in it.
  ir::Value row;   ///< Its index.

  ir::Values sums{};   ///< The inner loops, in the body of `loop`.
  ir::Values ahead{};  ///< Those and what they need of that body, in its order.

  std::set<ir::Value> per_row{};   ///< What may differ between rows.
  std::set<ir::Value> per_lane{};  ///< What is likely to differ between lanes.
  std::set<ir::Value> joint{};     ///< The `for`s and `if`s that all rows go through alike.
  /// What the sums read for each lane and not for each row. A panel holds it, in the order of use.
  std::set<ir::Value> packed{};

  const char* problem = nullptr;  ///< Why there are no sums, for the user.

  bool is_sum(ir::Value v) const;
};

/// `parallel` must have independent iterations, and has lanes along `lane`.
Tile find_tile(analysis::LoopSummary& parallel, ir::Value lane, ir::Value loop, ir::Value row);

/// An instruction's one value, or its results.
ir::Values defined_by(const ir::Kernel& kernel, ir::Value v);

bool has_loops(const ir::Kernel& kernel, const ir::Block& block);

/// Whether this is a `for` that counts by ones and is never left early.
bool is_plain_loop(const ir::Kernel& kernel, const ir::Inst& inst);

}  // namespace ly::passes
