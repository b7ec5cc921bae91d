#pragma once

#include <optional>
#include <span>

#include "ir/op.h"

namespace ly::ir {

/// The value of a pure scalar operation: the definition of its meaning. `operand` is the type of
/// the last operand. Gives nothing for other operations, and where the result is undefined.
std::optional<Bits> evaluate(Op op, Scalar result, Scalar operand, std::span<const Bits> args);

}  // namespace ly::ir
