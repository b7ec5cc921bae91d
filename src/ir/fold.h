#pragma once

#include "ir/builder.h"

namespace ly::ir {

/// A simpler value equal to a well-typed pure instruction, or nothing. May reorder its operands.
Value fold(Builder& b, Inst& inst);

}  // namespace ly::ir
