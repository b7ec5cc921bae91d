#pragma once

#include "ir/kernel.h"

namespace ly::passes {

/// Turns a small local array that loops sort or search into values. Those loops are unrolled, and
/// an index that still depends on data chooses among the values. Needs: variables promoted.
void unroll_searches(ir::Kernel& kernel);

}  // namespace ly::passes
