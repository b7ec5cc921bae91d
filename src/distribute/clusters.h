#pragma once

#include <map>
#include <vector>

#include "distribute/forms.h"
#include "distribute/plan.h"

namespace ly::distribute {

/// An access to a cell that data decide. It runs together with others at fixed distances, as the
/// nodes around a particle do, so one test of their common base serves them all.
struct Clustered {
  struct Axis {
    ir::Value base;
    std::int64_t offset = 0;
    Range offsets;  ///< Of the whole cluster.
  };

  std::vector<Axis> axes;
};

/// Among loads and atomics.
std::map<ir::Value, Clustered> find_clusters(const Outline& outline, Forms& forms);

}  // namespace ly::distribute
