#pragma once

#include <cstddef>
#include <vector>

#include "ir/kernel.h"

namespace ly::passes {

/// Which of a kernel's functions call which.
struct CallGraph {
  explicit CallGraph(const ir::Kernel& kernel);

  /// All functions, each after those that it calls, except around a cycle.
  std::vector<std::size_t> callees_first;
  std::vector<bool> recurses;
  std::vector<std::int64_t> call_sites;  ///< How many instructions call each.
};

}  // namespace ly::passes
