#pragma once

// The checks of `check_nan` and `check_races`, which are plain IR. They are added once the compiler
// has decided which loops reduce or run in order, and so change no such decision.

#include <memory>

#include "debug/notes.h"

namespace ly::debug {

class Shadows;

/// Leaves shallow IR with the checks that the notes ask for. Returns what a launch must go through
/// for those of races, or null if none is needed.
std::shared_ptr<Shadows> add_checks(ir::Kernel& kernel, const Notes& notes, bool on_cpu);

// Its steps, which take shallow IR with marks.

/// Makes the sums of atomics visible to `check_nan`, or else tests them after their loop.
void check_sums(ir::Kernel& kernel, const Notes& notes);
/// Fails at the operation that makes a NaN, or overflows, unless nothing uses its value.
void check_nan(ir::Kernel& kernel, const Notes& notes);
/// Has the accesses that are not proved to be free of races keep a record of each element.
std::shared_ptr<Shadows> check_races(ir::Kernel& kernel, const Notes& notes);

}  // namespace ly::debug
