#pragma once

#include <map>

#include "analysis/polynomial.h"
#include "ir/kernel.h"

namespace ly::analysis {

/// The ends of the axes of checked arrays, as polynomials.
class Extents {
 public:
  /// Gives the kernel an `arg` for each run-time extent, so it must precede other analyses.
  explicit Extents(ir::Kernel& kernel);

  Polynomial last_index(const ir::Axis& axis) const;

 private:
  std::map<std::int64_t, ir::Value> by_slot_;
};

/// Whether any access has an index that is yet to be tested.
bool has_unchecked_access(const ir::Kernel& kernel);

}  // namespace ly::analysis
