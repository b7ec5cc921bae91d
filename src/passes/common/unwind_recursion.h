#pragma once

#include "ir/kernel.h"

namespace ly::passes {

/// Replaces every call by a loop with a stack in long variables, for shaders and derivatives, which
/// have no calls. One that nests too deep for that stack fails. Needs: shallow IR.
void unwind_recursion(ir::Kernel& kernel);

/// Whether it is that failure.
bool reports_full_stack(const ir::Kernel& kernel, const ir::Inst& inst);

}  // namespace ly::passes
