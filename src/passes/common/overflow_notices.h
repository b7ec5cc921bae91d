#pragma once

// In debug mode, each integer sum has a branch that prints a notice if it overflows. That uses the
// sum's operands, which must not cost a reduction its parallelism.

#include <optional>

#include "ir/kernel.h"

namespace ly::passes {

/// A copy with no such branch, whose values keep their numbers. Nothing if there is none.
std::optional<ir::Kernel> without_overflow_notices(const ir::Kernel& kernel);

/// In a long loop, the atomics that only add to a short array lose their notices. The array's total
/// is taken before and after in 64 bits instead, and must grow by that of the terms. An inner
/// loop's sum into a variable is tested after the loop likewise. Needs: reductions recognised.
void check_totals(ir::Kernel& kernel);

}  // namespace ly::passes
