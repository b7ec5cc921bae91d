#pragma once

#include "autodiff/autodiff.h"
#include "ir/builder.h"
#include "ir/views.h"

namespace ly::autodiff {

/// Follows `prepare`, and leaves two kinds of variable. One belongs to a parallel loop: it is set
/// before the loop, changed in it and read after it. The other is long and has run-time indices,
/// and is only read and set.
void prepare_reverse(ir::Kernel& kernel);

/// Follows `prepare_reverse`, so that an element that an iteration writes, reads and writes again
/// is not needed from memory. Code that does the kernel's work cannot use it.
void drop_known_reads(ir::Kernel& kernel);

/// `ti.stop_grad` becomes `copysign(x, x)`, which is `x` but which no pass sees through.
inline ir::Value without_gradient(ir::Builder& b, ir::Value x) {
  return b.binary(ir::Op::copysign, x, x);
}

inline bool stops_gradient(const ir::Inst& inst) {
  return inst.op == ir::Op::copysign && ir::Binary{inst}.lhs() == ir::Binary{inst}.rhs();
}

}  // namespace ly::autodiff
