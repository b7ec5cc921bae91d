#pragma once

#include "ir/stray.h"
#include "ir/views.h"

namespace ly::analysis {

/// Whether an instruction, apart from its regions and what it calls, may make its launch raise an
/// error. Needs: accesses not yet guarded.
inline bool may_raise(const ir::Kernel& kernel, const ir::Inst& inst) {
  if (inst.op == ir::Op::fail)
    return !kernel.messages[static_cast<std::size_t>(inst.imm)].is_notice;
  return ir::axes_to_check(kernel, inst) != 0 &&
         ir::policy_for(kernel, ir::has(inst.op, ir::Writes)) == ir::Stray::raised;
}

}  // namespace ly::analysis
