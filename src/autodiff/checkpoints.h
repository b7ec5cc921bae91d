#pragma once

#include <functional>

#include "ir/builder.h"

namespace ly::autodiff {

/// A loop, as far as running it backwards is concerned. Iterations are numbered from 0.
struct Recurrence {
  ir::Value iterations;  ///< An i32 or i64 that is not negative.
  ir::Values initial;    ///< The state before the first iteration.
  ir::Values variables;  ///< Whose contents are part of the state too.
  /// Emits an iteration, and returns the state after it.
  std::function<ir::Values(ir::Value iteration, const ir::Values& state)> advance;
  /// Emits what is to be done for an iteration, given the state before it.
  std::function<void(ir::Value iteration, const ir::Values& state)> undo;
};

/// Emits a loop that calls `body(index)` for each cell of a variable.
void for_each_cell(ir::Builder& b, ir::Value variable, const std::function<void(ir::Value)>& body);

/// Emits code that undoes each iteration, last to first, in a fixed amount of memory. It keeps some
/// states in variables and computes the others again. Each function is called at most once.
void undo_iterations(ir::Builder& b, const Recurrence& loop);

}  // namespace ly::autodiff
