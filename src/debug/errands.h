#pragma once

// What the interpreter leaves to the compiler: library operations, and all that reaches sparse or
// quantised fields. Each becomes a kernel of one instruction, and so has the compiler's very bits.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ir/kernel.h"

namespace ly::debug {

/// Runs a kernel on the launch's slots, followed by `more`. Gives its results.
using Errand = std::function<void(std::span<const Bits> more, std::span<Bits> results)>;

bool needs_errand(const ir::Kernel& kernel, const ir::Inst& inst);

/// Takes the instruction's operands and gives its values.
ir::Kernel errand_for(const ir::Kernel& kernel, const ir::Inst& inst);

/// For a loop over active cells. `active_cells` runs it.
ir::Kernel errand_for_cells(const ir::Kernel& kernel, const ir::Inst& loop);
/// The parameters of each iteration, in order.
std::vector<std::vector<std::int64_t>> active_cells(const Errand& errand, std::size_t axes);

}  // namespace ly::debug
