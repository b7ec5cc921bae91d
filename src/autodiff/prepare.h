#pragma once

#include "autodiff/autodiff.h"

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
  return inst.op == ir::Op::copysign && inst.args[0] == inst.args[1];
}

inline bool is_variable_access(const ir::Inst& inst) {
  return inst.op == ir::Op::get || inst.op == ir::Op::set || inst.op == ir::Op::update;
}

}  // namespace ly::autodiff
