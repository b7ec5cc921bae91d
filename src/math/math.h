#pragma once

#include "ir/kernel.h"

namespace ly::math {

/// Replaces each `Library` operation by scalar arithmetic that vectorises. Rare, long paths become
/// calls under an `Unlikely` if. Works on any stage; runs before vectorising.
void expand_library(ir::Kernel& kernel, bool has_fma);
/// The same, but leaves the instructions that `is_native` holds for, unless that is null.
void expand_library_except(ir::Kernel& kernel, bool has_fma, bool (*is_native)(const ir::Inst&));

/// Replaces each `random` by a hash of the launch's seed, the number of the parallel loop, the
/// iteration's indices and a count of its draws. The count is a new variable.
/// Needs: exits lowered, variables not yet promoted, and only recursive functions left as calls.
void expand_random(ir::Kernel& kernel);

}  // namespace ly::math
