#pragma once

#include "autodiff/autodiff.h"
#include "ir/views.h"

namespace ly::autodiff {

/// Lowers frontend IR to shallow IR whose random numbers are those of the kernel itself.
void prepare_forward(ir::Kernel& kernel, const Problem& problem);

/// The same, and leaves no variable that is overwritten. Each that remains belongs to one parallel
/// loop: it is set before the loop, changed in it and read after it.
void prepare_reverse(ir::Kernel& kernel, const Problem& problem);

/// Follows `prepare_reverse`, so that an element that an iteration writes, reads and writes again
/// is not needed from memory. It takes array arguments to be apart, which is not yet known: where
/// that matters an input has been overwritten, but code that does the kernel's work cannot use it.
void drop_known_reads(ir::Kernel& kernel);

/// `ti.stop_grad` becomes `copysign(x, x)`, which is `x` but which no pass sees through.
inline bool stops_gradient(const ir::Inst& inst) {
  return inst.op == ir::Op::copysign && ir::Binary{inst}.lhs() == ir::Binary{inst}.rhs();
}

}  // namespace ly::autodiff
