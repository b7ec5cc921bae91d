#pragma once

// The two halves of `lower_layouts`.

#include "ir/kernel.h"
#include "ir/views.h"

namespace ly::passes::sparse {

void lower_bit_fields(ir::Kernel& kernel);
void lower_active_loops(ir::Kernel& kernel, bool on_cpu);

/// Whether an instruction deactivates a cell or empties a list.
inline bool deactivates(const ir::Kernel& kernel, const ir::Inst& inst) {
  return inst.op == ir::Op::store && kernel.array_of(inst).role == ir::Role::activity &&
         !kernel.is_integer(ir::ElementAccess{inst}.value(), 1);
}

}  // namespace ly::passes::sparse
