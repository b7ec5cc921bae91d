#pragma once

// An inner loop that tests many entries and works on few, as a search for neighbours does. Its
// lanes only make the test, and queue what passes. The work is then done with no idle lanes.

#include <optional>

#include "analysis/loop_summary.h"

namespace ly::passes {

struct Sieve {
  ir::Value loop;
  ir::Value test;  ///< An `if`. One arm is the work, and the other is empty.
  bool holds = true;
  /// The outermost `for` whose end the work can wait for. It may be `loop`.
  ir::Value nest;
  ir::Values inputs;  ///< What the work needs from within the nest, apart from the state.

  // The state is what `loop` carries. Only the work reads or changes it.
  ir::Values initial;  ///< Before the nest.
  ir::Values next;     ///< After the work.
  ir::Values results;  ///< After the nest.

  /// Whether the work's effects, apart from the state, may happen in any order.
  bool commutes = false;
};

std::optional<Sieve> find_sieve(const analysis::Facts& facts, ir::Value task, ir::Value loop);

}  // namespace ly::passes
