#pragma once

#include "ir/builder.h"

namespace ly::ir {

/// A simpler value equal to a well-typed pure instruction, or nothing. May reorder its operands.
Value fold(Builder& b, Inst& inst);

/// Whether the other order of two operands gives the same value and the same derivatives.
bool may_swap_operands(const Inst& inst);

}  // namespace ly::ir
