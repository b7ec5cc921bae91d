#pragma once

#include <map>

#include "distribute/forms.h"

namespace ly::distribute {

/// An outermost loop, each iteration of which reaches one particle.
struct ParticleLoop {
  int particles = 0;
  std::int64_t count = 0;  ///< On all ranks.
  Form id;
  /// The loop's index that is the id, if a rank may go through its own particles in its place.
  ir::Value index{};
};

using ParticleLoops = std::map<ir::Value, ParticleLoop>;

/// Decides which loops visit only what this rank has. Those that reach particles join them. One
/// over a field that assigns to other cells than its own leaves them, and becomes a loop over all
/// cells.
ParticleLoops sort_loops(ir::Kernel& kernel, Distribution& distribution);

}  // namespace ly::distribute
