#pragma once

// Kernels on fields of which this process holds only a part, indexed by coordinates in the whole.
//
// Such a kernel is translated as if one process ran it, and is then confined to this rank by the
// rule that the owner computes. `Demands` finds which ranks need each instruction, and `Confiner`
// leaves out what this rank does not need and tests the accesses that remain. `Steps` cuts the
// kernel wherever ranks may have to talk, and `Stager` lets a launch run any stretch of steps.

#include <functional>
#include <string>

#include "distribute/distribution.h"
#include "distribute/plan.h"
#include "frontend/emitter.h"

namespace ly::distribute {

/// Gives the kernel further parameters.
struct Parameters {
  /// Returns the first of their slots.
  std::function<int(int count)> add_scalars;
  /// Returns the number of the array.
  std::function<int(const std::string& name, Scalar element, int rank)> add_array;
};

/// Rewrites a kernel whose translation has ended into this rank's part of it. `markers` are reads
/// of variables, which become their counterparts in the new kernel, or nothing if they are gone.
Plan distribute(frontend::Emitter& e, Distribution distribution, const Parameters& parameters,
                ir::Values& markers);

}  // namespace ly::distribute
