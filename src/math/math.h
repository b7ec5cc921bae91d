#pragma once

#include "ir/kernel.h"

namespace ly::math {

/// What a target's own floating point can do.
struct Hardware {
  bool has_fma = true;
  bool rounds_correctly = true;  ///< Its quotients and square roots do.
  /// The library operations that are left to it, unless this is null.
  bool (*is_native)(const ir::Inst&) = nullptr;
};

/// Replaces each `Library` operation by scalar arithmetic that vectorises, and corrects what the
/// hardware rounds badly. Rare, long paths become calls under an `Unlikely` if. Works on any stage;
/// runs before vectorising.
void expand_library(ir::Kernel& kernel, const Hardware& hardware);

/// Replaces each `random` by a hash of the launch's seed, the number of the parallel loop, the
/// iteration's indices and a count of its draws. The count is a new variable.
/// Needs: variables not yet promoted.
void expand_random(ir::Kernel& kernel);

}  // namespace ly::math
