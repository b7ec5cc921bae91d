#pragma once

// Programs release a lock or raise a flag with a plain store, and wait for one with a plain load.
// That orders their other accesses on x86. A processor with a weak memory order needs fences.

#include <set>

#include "ir/kernel.h"

namespace ly::analysis {

struct Signals {
  /// Plain reads in a loop that may wait for another thread. A fence that acquires goes after each.
  std::set<const ir::Inst*> received;
  /// Plain writes to what such a loop reads. A fence that releases goes before each.
  std::set<const ir::Inst*> sent;
};

/// Needs: deep IR.
Signals find_signals(const ir::Kernel& kernel);

}  // namespace ly::analysis
