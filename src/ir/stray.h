#pragma once

#include <string>
#include <utility>

#include "ir/kernel.h"

namespace ly::ir {

inline Stray policy_for(const KernelTables& kernel, bool writes) {
  return writes ? kernel.stray_writes : kernel.stray_reads;
}

/// Whether the user hears of such an access.
inline bool is_reported(Stray policy) { return policy >= Stray::noticed; }

/// Completes a message that says which index is out of range, with what comes of that.
inline Message stray_message(Message start, std::string indexed, Stray policy, bool writes) {
  start.is_failure = true;
  start.is_notice = policy == Stray::noticed;
  start.checked = std::move(indexed);
  if (start.is_notice) start.pieces.push_back({", so the read gives 0"});
  if (writes) {
    start.pieces.push_back(
        {", so nothing was written there. To drop such writes in silence, give "
         "drop_out_of_bound_writes=True to ti.init"});
  }
  return start;
}

}  // namespace ly::ir
